"""Budgets are checked before each call, and hold for all that a Task starts."""

import asyncio
import json

import pytest

from umwelten import Budget, BudgetExceeded, InputError, Interaction, Price, Stimulus, TaskFailed, tool
from umwelten.infra.settings import settings
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")

A_CENT_A_HUNDRED = Price(prompt=100, completion=100)


@tool(effect="read")
def again() -> str:
    return "ok"


def honest(request, wanted=50, calls=()):
    """Bills what it was sent, and stops at `max_tokens`."""
    prompt = sum(len(each["content"] or "") for each in request.messages) // 4
    allowed = request.body.get("max_tokens", wanted)
    if allowed >= wanted:
        return Reply("Fine.", calls, usage=(prompt, wanted))
    usage = {"prompt_tokens": prompt, "completion_tokens": allowed}
    return Reply(chunks=[{"choices": [{"delta": {"content": "Fi"}, "finish_reason": "length"}], "usage": usage}])


@pytest.mark.parametrize(
    ("budget", "reason"),
    [
        (Budget(steps=5), "5 steps is used up"),
        (Budget(tokens=1000), "1,000 tokens is reached"),
        (Budget(dollars=0.1), r"\$0.10 is reached"),
    ],
)
async def test_a_turn_that_would_never_end_stays_within_its_budget_and_the_session_goes_on(
    either_store, budget, reason
):
    model = ScriptedModel(
        lambda r: "Hi." if r.prompt == "Hello." else honest(r, calls=[Call("again")]), price=A_CENT_A_HUNDRED
    )
    chat = Interaction(model, Stimulus(tools=[again]), budget=budget)

    with pytest.raises(BudgetExceeded, match=reason):
        await chat.chat("x" * 400)

    [task] = await chat.tasks()
    assert (task.state, task.finish_reason) == ("failed", "budget")
    if budget.steps:
        assert len(model.requests) + sum(each.content == "ok" for each in chat.get_messages()) == 5
    else:
        assert 800 < task.token_usage.total <= 1000
        assert task.cost.total_cost <= 0.1
    assert (await chat.chat("Hello.")).content == "Hi."


async def test_a_request_that_could_not_fit_is_never_made():
    model = ScriptedModel([])

    with pytest.raises(BudgetExceeded, match="takes about 1,000 more"):
        await Interaction(model).chat("x" * 4000, budget=Budget(tokens=500))

    assert model.requests == []


async def test_a_reply_is_capped_at_what_is_left_and_its_beginning_is_kept():
    chat = Interaction(ScriptedModel([lambda request: honest(request, wanted=5000)]))

    with pytest.raises(BudgetExceeded, match="cut off"):
        await chat.chat("x" * 400, budget=Budget(tokens=300))

    assert ((await chat.tasks())[0].token_usage.total, chat.get_messages()[-1].content) == (300, "Fi")


async def test_a_server_that_ignores_the_cap_is_hung_up_on():
    chat = Interaction(ScriptedModel(["word " * 100_000]))

    with pytest.raises(BudgetExceeded, match="cut off"):
        await chat.chat("Go.", budget=Budget(tokens=100))

    assert (await chat.tasks())[0].token_usage.total < 160


async def test_a_roomy_budget_changes_nothing_and_a_refused_cap_is_dropped():
    model = ScriptedModel(["One.", Reply("max_tokens is too large for the context length", status=400), "Two."])
    chat = Interaction(model)

    await chat.chat("Go.", budget=Budget(tokens=10**6))
    await chat.chat("Go.", budget=Budget(tokens=5000))

    assert ["max_tokens" in request.body for request in model.requests] == [False, True, False]


async def test_retries_and_compaction_count():
    failing = ScriptedModel(lambda _: Reply(status=503, retry_after=0.01))
    with pytest.raises(BudgetExceeded):
        await Interaction(failing).chat("Go.", budget=Budget(steps=2))
    assert len(failing.requests) == 2

    chat = Interaction(model := ScriptedModel(["Summary."], context_window=500), budget=Budget(steps=1))
    chat.add_message(role="user", content="x" * 1000)
    chat.add_message(role="assistant", content="x" * 1000)
    with pytest.raises(BudgetExceeded):
        await chat.chat("Go.")
    assert ["<conversation>" in request.prompt for request in model.requests] == [True]


async def test_conversations_that_a_tool_starts_at_once_share_its_budget(either_store):
    helper = ScriptedModel(lambda request: honest(request, wanted=200), price=A_CENT_A_HUNDRED)
    outcomes = []

    async def ask_many() -> str:
        chats = [Interaction(helper, Stimulus(max_tokens=200), budget=Budget(tokens=10**6)) for _ in range(12)]
        outcomes.extend(await asyncio.gather(*(chat.chat("x" * 40) for chat in chats), return_exceptions=True))
        spent.extend([(await chat.tasks())[0].cost.total_cost for chat in chats])
        return "asked"

    spent = []
    chat = Interaction(ScriptedModel([Call("ask_many")], price=Price(0, 0)), Stimulus(tools=[ask_many]))

    with pytest.raises(TaskFailed):
        await chat.chat("Go.", budget=Budget(dollars=0.1))

    assert sum(not isinstance(each, Exception) for each in outcomes) == 4
    assert all(isinstance(each, BudgetExceeded) for each in outcomes if isinstance(each, Exception))
    assert 0.09 < sum(spent) <= 0.1 + 1e-9


async def test_a_dollar_budget_needs_a_price_for_every_model_which_models_json_can_give(monkeypatch):
    priced = ScriptedModel(["Hi."], name="priced", price=A_CENT_A_HUNDRED)
    with ScriptedModel(["Hi."]).serve() as url:
        monkeypatch.setenv("VLLM_BASE_URL", url)
        chat = Interaction("vllm:mine", budget=Budget(dollars=1))
        for each in (chat, Interaction(priced, fallbacks=["vllm:mine"], budget=Budget(dollars=1))):
            with pytest.raises(InputError, match=r"price of vllm:mine is unknown.*models\.json"):
                await each.chat("Hello.")
        assert chat.get_messages() == []

        (file := settings().home / "models.json").write_text(json.dumps({"vllm:*": {"prompt": 2, "completion": 10}}))
        try:
            cost = (await chat.chat("Hello.")).metadata.cost
        finally:
            file.unlink()

    assert (cost.total_micros, cost.usage.total) == (70, 15)


@pytest.mark.parametrize("limits", [{"dollars": -1}, {"dollars": float("nan")}, {"tokens": 1.5}, {"steps": "3"}])
async def test_a_limit_that_is_no_amount_is_refused(limits):
    with pytest.raises(InputError, match=f"budget's {next(iter(limits))} must be"):
        Budget(**limits)


async def test_replies_of_unknown_length_cannot_overdraw_a_shared_budget_together():
    helper, used = ScriptedModel(lambda request: honest(request, wanted=40_000)), []

    async def ask_many() -> str:
        chats = [Interaction(helper) for _ in range(4)]
        await asyncio.gather(*(chat.chat("Go.") for chat in chats), return_exceptions=True)
        used.extend([(await chat.tasks())[0].token_usage.total for chat in chats])
        return "asked"

    with pytest.raises(BudgetExceeded):
        await Interaction(ScriptedModel([Call("ask_many")]), Stimulus(tools=[ask_many])).chat(
            "Go.", budget=Budget(tokens=50_000)
        )

    assert 49_000 < sum(used) <= 50_000


async def test_a_stream_that_opens_and_breaks_is_charged_its_prompt():
    model = ScriptedModel(lambda _: Reply(chunks=[{"choices": [{"delta": {"role": "assistant"}}]}]))

    with pytest.raises(BudgetExceeded):
        await Interaction(model).chat("x" * 4000, budget=Budget(tokens=1500))

    assert len(model.requests) == 1


async def test_a_long_reply_is_capped_even_if_the_models_own_limit_is_unknown():
    model = ScriptedModel([lambda request: honest(request, wanted=60_000)], price=Price(10, 50))

    with pytest.raises(BudgetExceeded, match=r"\$1.00 is reached, and the reply was cut off"):
        await Interaction(model, budget=Budget(dollars=1)).chat("Go.", budget=Budget(steps=5))

    assert model.requests[0].body["max_tokens"] == 19_999


async def test_a_message_that_was_too_large_is_left_out_only_of_later_turns_that_it_would_fail(either_store):
    chat = Interaction(ScriptedModel(lambda request: request.messages[0]["content"]), budget=Budget(tokens=2000))
    chat.add_message(role="user", content="x" * 10_000)
    with pytest.raises(BudgetExceeded):
        await chat.chat("Sum that up.")

    for _ in range(2):
        assert "too large for the budget" in (await chat.chat("Hi.")).content
    assert (await chat.chat("And now?", budget=Budget(tokens=9000))).content == "x" * 10_000
