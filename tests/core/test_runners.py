"""Runners of one's own, fallback models, and reasoning."""

import openai
import pytest

from umwelten import (
    ConfigError,
    Interaction,
    ModelRunner,
    Price,
    ProviderError,
    Stimulus,
    TaskFailed,
    TokenUsage,
    ToolCall,
    model_runner,
)
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def shout(text: str) -> str:
    return text.upper()


class Parrot(ModelRunner):
    price = Price(prompt=1, completion=2, cache_read=0.1, reasoning=10)

    def __init__(self, troubles=()):
        self.troubles = list(troubles)

    async def stream(self, request):
        if self.troubles:
            raise self.troubles.pop()
        last = request.messages[-1]
        if last.role == "user":
            yield ToolCall(id="1", name=request.tools[0].name, arguments=f'{{"text": "{last.content}"}}')
        else:
            yield last.content
            yield TokenUsage(prompt_tokens=300, cached_tokens=100, completion_tokens=30, reasoning_tokens=10)


async def test_a_runner_of_ones_own_gets_tools_retries_and_costs():
    chat = Interaction(Parrot([ProviderError("busy", 503, {"Retry-After": "0"})]), Stimulus(tools=[shout]))

    reply = await chat.chat("hi")

    assert (reply.content, reply.metadata.provider, reply.metadata.model) == ("HI", "custom", "Parrot")
    estimated = reply.metadata.token_usage.prompt_tokens - 300
    assert reply.metadata.cost.prompt_micros == estimated + 200 + 10
    assert reply.metadata.cost.completion_micros == (reply.metadata.token_usage.completion_tokens - 10) * 2 + 100


async def test_a_bug_in_a_runner_fails_the_turn_with_its_name_and_the_session_goes_on():
    chat = Interaction(Parrot([KeyError("oops")]), Stimulus(tools=[shout]))

    with pytest.raises(TaskFailed, match=r"custom:Parrot raised KeyError\('oops'\)"):
        await chat.chat("hi")

    assert (await chat.chat("again")).content == "AGAIN"


async def test_a_runner_can_wrap_a_built_in_one(monkeypatch):
    class Counting(ModelRunner):
        requests = 0

        async def stream(self, request):
            self.requests += 1
            async for piece in model_runner("vllm:model").stream(request):
                yield piece

    with ScriptedModel([Reply("Hel", drop=True), "Hello"]).serve() as url:
        monkeypatch.setenv("VLLM_BASE_URL", url)
        reply = await Interaction(runner := Counting()).chat("Hi.")

    assert (reply.content, runner.requests) == ("Hello", 2)


@pytest.mark.parametrize(
    ("failure", "requests"),
    [
        (Reply(status=401), 1),
        (Reply("Hel", drop=True), 2),
        (Reply(status=429, retry_after=60), 1),
        (Reply("prompt is too long", status=400), 1),
    ],
)
async def test_a_fallback_takes_over_for_the_rest_of_the_turn_and_the_next_turn_tries_the_first_again(
    failure, requests
):
    first = ScriptedModel([*[failure] * requests, "Back."], name="first", price=Price(0, 0))
    second = ScriptedModel([Call("shout", {"text": "a"}), "Spare."], name="second", price=Price(1, 1))
    chat = Interaction(first, Stimulus(tools=[shout]), fallbacks=[second])

    events = [event async for event in chat.stream("Go.")]

    about = events[-1].response.metadata
    assert (events[-1].response.content, about.model, about.cost.total_micros) == ("Spare.", "second", 30)
    assert "Turning to scripted:second" in [event for event in events if event.kind == "retry"][-1].reason
    assert (await chat.chat("Again.")).content == "Back."


async def test_when_every_model_fails_the_last_cause_is_given_and_a_fallback_needs_its_key_at_once():
    failing = [ScriptedModel([Reply(name, status=400)], name=name) for name in ("one", "two")]

    with pytest.raises(TaskFailed, match="scripted:two answered HTTP 400"):
        await Interaction(failing[0], fallbacks=failing[1:]).chat("Go.")
    with pytest.raises(ConfigError, match="OPENROUTER_API_KEY"):
        await Interaction(ScriptedModel(["Hi."]), fallbacks=["openrouter:a/b"]).chat("Go.")


@pytest.mark.parametrize(
    ("pieces", "reasoning", "content"),
    [
        (list("\n<think>a < b</think>\n\nYes <think>"), "a < b", "Yes <think>"),
        (["<thin", "g> is a tag"], None, "<thing> is a tag"),
        (["<th"], None, "<th"),
        (["<think>never closed </th"], "never closed </th", ""),
    ],
)
async def test_reasoning_between_think_tags_is_set_apart(pieces, reasoning, content):
    chunks = [{"choices": [{"delta": {"content": piece}}]} for piece in pieces]
    model = ScriptedModel([Reply(chunks=[*chunks, {"choices": [{"finish_reason": "stop"}]}])])

    reply = await Interaction(model).chat("Go.")

    assert (reply.reasoning, reply.content) == (reasoning, content)
    assert [(each.type, each.text) for each in reply.reasoning_details] == ([("text", reasoning)] if reasoning else [])


async def test_a_call_that_was_cut_off_before_its_arguments_does_not_run_with_its_defaults():
    def purge(pattern: str = "*") -> str:
        return "purged"

    cut = {
        "choices": [{"delta": {"tool_calls": [{"id": "a", "function": {"name": "purge"}}]}, "finish_reason": "length"}]
    }
    model = ScriptedModel([Reply(chunks=[cut]), lambda request: request.results[0]])

    assert "output limit" in (await Interaction(model, Stimulus(tools=[purge])).chat("Go.")).content


def test_a_served_script_also_answers_a_client_that_does_not_stream():
    with ScriptedModel([Reply("Adding.", [Call("add", {"a": 1})])]).serve() as url:
        client = openai.OpenAI(base_url=url, api_key="none")
        reply = client.chat.completions.create(model="model", messages=[{"role": "user", "content": "Add."}])

    [choice] = reply.choices
    assert (choice.message.content, choice.finish_reason, reply.usage.total_tokens) == ("Adding.", "tool_calls", 15)
    assert choice.message.tool_calls[0].function.arguments == '{"a": 1}'
