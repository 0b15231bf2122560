"""Tools that need a person's yes."""

import asyncio
import threading

import pytest

from tests.support.temporal import is_idle
from tests.support.waiting import eventually, until
from umwelten import (
    ApprovalEvent,
    ApprovalRequired,
    Budget,
    BudgetExceeded,
    InputError,
    Interaction,
    Park,
    Stimulus,
    TaskCanceled,
    ToolContext,
    tool,
)
from umwelten.infra.temporal_client import connect
from umwelten.testing import Call, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def report(request):
    return " | ".join(request.results)


def pay(amount):
    return Call("pay", {"amount": amount})


@pytest.fixture
def paid():
    return []


@pytest.fixture
def talk(paid):
    @tool(needs_approval=True)
    def pay(amount: int) -> str:
        paid.append(amount)
        return f"paid {amount}"

    def look() -> str:
        paid.append("looked")
        return "seen"

    return lambda *script, **options: Interaction(ScriptedModel(script), Stimulus(tools=[pay, look]), **options)


async def test_a_task_parks_with_no_activity_running_and_a_signal_does_not_approve_it(either_store, talk, paid):
    with pytest.raises(ApprovalRequired, match="approves or denies pay") as parked:
        await talk([pay(5), Call("look")], report).chat("Go.")
    task, [approval] = parked.value.task, parked.value.approvals
    workflow = (await connect()).get_workflow_handle(task.id)
    await workflow.signal("look")

    await eventually(lambda: paid and is_idle(task.id))
    assert (approval.tool, approval.arguments, paid) == ("pay", {"amount": 5}, ["looked"])
    assert (await task.describe()).state == "input-required"

    assert await task.approve(approval, by="kim") == (approval,)

    assert (await task.result()).content == "paid 5 | seen"
    assert paid == ["looked", 5]
    assert [(step.approved, step.decided_by) for step in (await task.describe()).steps][1:3] == [
        (True, "kim"),
        (None, None),
    ]


async def test_a_decision_covers_one_call_and_not_its_siblings_or_its_repetition(talk, paid):
    task = await talk([pay(1), pay(2)], pay(1), report).send("Go.")
    one, two = await task.wait_for_approvals()

    assert await task.approve(one.model_copy(update={"arguments": {"amount": 0}})) == ()
    await task.approve(one)
    await eventually(lambda: paid)
    assert await task.wait_for_approvals() == (two,)
    await task.deny(two, reason="Too much.")
    [again] = await task.wait_for_approvals()
    assert (await task.approve(one), await task.approve(two.step)) == ((), ())
    await task.deny(again)

    assert (await task.result()).content.startswith(
        "paid 1 | Error: This call was not run: it needs a person's yes, and they did not approve it. Too much."
    )
    assert paid == [1]


async def test_of_many_decisions_at_once_one_stands(either_store, talk, paid):
    task = await talk(pay(1), report).send("Go.")
    await task.wait_for_approvals()

    decided = await asyncio.gather(*(decide() for decide in [task.approve, task.deny] * 4))

    await task.result()
    [winner] = [index for index, each in enumerate(decided) if each]
    assert paid == ([1] if winner % 2 == 0 else [])


async def test_what_is_shown_is_what_runs_even_with_a_key_given_twice(talk, paid):
    shown = []

    await talk(
        Call("pay", '{"amount": 1, "amount": 900}'), report, on_approval=lambda a: not shown.append(a.arguments)
    ).chat("Go.")

    assert (shown, paid) == ([{"amount": 900}], [900])


async def test_nobody_is_asked_about_arguments_that_could_not_run(talk):
    assert "pay was not run, because of its arguments" in (await talk(pay("lots"), report).chat("Go.")).content


@pytest.mark.parametrize(
    ("verdict", "outcome"),
    [(True, "paid 1"), (False, "did not approve"), ("Later.", "approve it. Later."), (1, "did not")],
)
async def test_only_true_from_a_callback_is_a_yes(talk, verdict, outcome):
    async def decide(_):
        return verdict

    assert outcome in "".join([text async for text in talk(pay(1), report, on_approval=decide).stream_text("Go.")])


async def test_a_stream_of_events_shows_the_call_and_waits(talk):
    chat, kinds = talk(pay(1), report), []

    async for event in chat.stream("Go."):
        kinds.append(getattr(event, "state", event.kind))
        if isinstance(event, ApprovalEvent):
            await (await chat.resume())[0].approve(event.approval)

    assert kinds[:6] == ["working", "tool_call", "approval", "input-required", "working", "tool_result"]


async def test_a_tool_can_ask_only_sometimes():
    sent = []

    def transfer(amount: int, context: ToolContext):
        if amount > 100 and not context.approved:
            return Park("over the limit")
        sent.append(amount)
        return "sent"

    model = ScriptedModel([[Call("transfer", {"amount": amount}) for amount in (5, 500)], report])
    task = await Interaction(model, Stimulus(tools=[transfer])).send("Go.")

    [approval] = await task.wait_for_approvals()
    await eventually(lambda: sent)
    await task.approve()

    assert (approval.reason, (await task.result()).content, sent) == ("over the limit", "sent | sent", [5, 500])


async def test_the_approvers_next_message_is_a_no_and_another_users_waits(either_store, talk, paid):
    chat = talk(pay(1), pay(1), "For the guest.", "Moving on.", user_id="sam")
    first = await chat.send("Go.")
    await first.wait_for_approvals()
    guest = await Interaction(chat.model, chat.stimulus, id=chat.id, user_id="guest").send("Hello?")
    assert (await first.describe()).state == "input-required"

    assert (await chat.chat("Forget it.")).content == "Moving on."

    assert (await guest.result()).content == "For the guest."
    assert "sent another message instead" in chat.model.requests[1].results[0]
    assert (chat.model.requests[1].body["tool_choice"], paid) == ("none", [])


async def test_steering_a_parked_task_denies_the_call_and_redirects_the_turn(talk, paid):
    task = await talk(pay(100), lambda request: pay(int(request.prompt)), report).send("Go.")
    await task.wait_for_approvals()

    await task.steer("10")

    assert [each.arguments for each in await task.wait_for_approvals()] == [{"amount": 10}]
    await task.approve()
    assert ((await task.result()).content, paid) == ("paid 10", [10])


async def test_a_parked_task_can_be_canceled_and_not_approved_after_that(talk, paid):
    chat = talk(pay(1), lambda request: request.messages[2]["content"])
    task = await chat.send("Go.")
    await task.wait_for_approvals()

    await task.cancel()

    assert await task.approve() == ()
    with pytest.raises(TaskCanceled):
        await task.result()
    assert "was not run" in (await chat.chat("Well?")).content
    assert paid == []


@pytest.mark.parametrize(("on_approval", "payments"), [(None, []), (lambda _: True, [1])])
async def test_a_message_that_is_already_waiting_is_a_no_too_unless_a_callback_decides(
    talk, paid, on_approval, payments
):
    def when_queued(_):
        until(queued.is_set)
        return pay(1)

    queued = threading.Event()
    chat = talk(when_queued, "First.", "Second.", on_approval=on_approval)
    first = asyncio.create_task(chat.chat("Go."))
    await eventually(lambda: chat.model.requests)
    second = await chat.send("Never mind.")
    queued.set()

    assert ((await first).content, (await second.result()).content, paid) == ("First.", "Second.", payments)


async def test_a_tools_conversation_that_was_left_parked_does_not_hang_the_next_call(talk, paid):
    inner = talk(pay(1), "Never mind.", "Fine.")

    async def consult() -> str:
        return (await inner.chat("Go.")).content

    reply = await Interaction(
        ScriptedModel([Call("consult"), Call("consult"), report]), Stimulus(tools=[consult])
    ).chat("Go.")

    assert reply.content.startswith("Error: Task ") and reply.content.endswith("| Fine.")
    assert paid == []


@pytest.mark.parametrize("number", ["NaN", "1e999"])
async def test_a_number_that_could_not_be_shown_is_refused(number):
    @tool(needs_approval=True)
    def pay(amount: float) -> str:
        return "paid"

    model = ScriptedModel([Call("pay", f'{{"amount": {number}}}'), report])

    assert "no NaN or infinity" in (await Interaction(model, Stimulus(tools=[pay])).chat("Go.")).content


async def test_a_tools_conversation_asks_the_callers_callback_and_a_yes_in_words_is_an_error(talk, paid):
    def consult() -> str:
        return talk(pay(1), report).chat_sync("Go.").content

    chat = Interaction(ScriptedModel([Call("consult"), report]), Stimulus(tools=[consult]), on_approval=lambda _: True)

    assert (await chat.chat("Go.")).content == "paid 1"
    with pytest.raises(InputError, match="only True is a yes"):
        await talk(pay(2), on_approval=lambda _: "yes").chat("Go.")
    assert paid == [1]


async def test_nobody_is_asked_about_a_call_that_there_is_no_budget_for(talk):
    with pytest.raises(BudgetExceeded):
        await talk(pay(1), budget=Budget(steps=1)).chat("Go.")


async def test_a_turn_that_was_only_sent_has_no_callback_to_wait_for(talk, paid):
    queued = threading.Event()
    chat = talk(lambda _: until(queued.is_set) and pay(1), "First.", "Second.", on_approval=lambda _: True)
    await chat.send("Go.")
    second = await chat.send("Never mind.")
    queued.set()

    assert ((await second.result()).content, paid) == ("Second.", [])
