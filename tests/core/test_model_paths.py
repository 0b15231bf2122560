"""The same tests for the direct path and the one through litellm, against a server on loopback."""

import contextlib
import threading
import time

import pytest

from tests.support.postgresql import free_port
from tests.support.stand_in import Response, events, stand_in
from tests.support.waiting import eventually
from umwelten import ConfigError, Interaction, Stimulus, TaskFailed, tool
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


@tool(effect="read")
def echo(text: str) -> str:
    return text


@pytest.fixture(params=["vllm", "openai"])
def chat_at(request, monkeypatch):
    def at(url):
        monkeypatch.setenv(f"{request.param.upper()}_BASE_URL", url)
        monkeypatch.setenv(f"{request.param.upper()}_API_KEY", "test-key-123")
        return Interaction(f"{request.param}:gpt-4o-mini", Stimulus(tools=[echo]))

    return at


@pytest.fixture
def talk(chat_at):
    """Gives a conversation with a scripted server, and that server's requests."""
    with contextlib.ExitStack() as stack:

        def start(script):
            model = ScriptedModel(script)
            return chat_at(stack.enter_context(model.serve())), model.requests

        yield start


def chunk(delta, finish=None, **more):
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}], **more}


def fragment(index, arguments, call_id=None):
    function = {"arguments": arguments} | ({"name": "echo"} if call_id else {})
    return chunk({"tool_calls": [{"index": index, "id": call_id, "type": "function", "function": function}]})


def calls(*fragments, finish="tool_calls"):
    return Reply(chunks=[*fragments, chunk({}, finish)])


def report(request):
    return " | ".join(request.results)


async def test_text_reasoning_and_a_tool_call_come_through(talk):
    chat, requests = talk([Reply("One moment.", [Call("echo", {"text": "é🦊"})], "I should echo."), report])

    reply = await chat.chat("Go.")

    assert (reply.content, reply.reasoning) == ("é🦊", "I should echo.")
    assert requests[1].messages[1]["content"] == "One moment."
    assert requests[0].body["stream_options"] == {"include_usage": True}


async def test_a_stream_that_drops_after_hel_is_replaced_by_its_retry(talk):
    chat, requests = talk([Reply("Hel", drop=True, seconds_per_chunk=0.1), "Hello"])
    shown = []

    async for event in chat.stream("Hi."):
        if event.kind == "retry":
            shown.append("<retry>")
        elif event.kind == "text":
            shown.append(f"{event.attempt}:{event.text}")

    assert event.response.content == "Hello"
    assert shown == ["1:Hel", "<retry>", "2:Hello"]
    assert [message.content for message in await chat.history()] == ["Hi.", "Hello"]
    assert len(requests) == 2


async def test_a_stream_that_closes_cleanly_without_finishing_is_retried_too(chat_at):
    replies = iter([events(chunk({"content": "Hel"})), events(chunk({"content": "Hello"}), chunk({}, "stop"))])
    with stand_in(lambda _: next(replies)) as (url, received):
        assert (await chat_at(url + "/v1").chat("Hi.")).content == "Hello"

    assert received[0].headers["authorization"] == "Bearer test-key-123"


async def test_two_calls_at_index_0_with_different_ids_are_two_calls(talk):
    chat, _ = talk(
        [calls(fragment(0, '{"text":', "a"), fragment(0, '"one"}'), fragment(0, '{"text":"two"}', "b")), report]
    )

    assert (await chat.chat("Go.")).content == "one | two"


async def test_interleaved_fragments_find_their_calls(talk):
    pieces = [fragment(0, '{"te', "a"), fragment(1, '{"text"', "b"), fragment(0, 'xt":"one"}'), fragment(1, ':"two"}')]
    chat, _ = talk([calls(*pieces), report])

    assert (await chat.chat("Go.")).content == "one | two"


async def test_cut_off_json_goes_back_as_a_tool_error_and_the_next_turn_works(talk):
    chat, requests = talk([calls(fragment(0, '{"text": "cut', "a"), finish="length"), report, "Fine."])

    assert "Invalid JSON" in (await chat.chat("Go.")).content
    assert (await chat.chat("Again.")).content == "Fine."
    assert requests[2].messages[1]["tool_calls"][0]["function"]["arguments"] == "{}"


async def test_an_id_that_a_model_uses_twice_is_sent_back_as_two(talk):
    chat, requests = talk([calls(fragment(0, f'{{"text":"{text}"}}', "call_0")) for text in "ab"] + [report])

    assert (await chat.chat("Go.")).content == "a | b"
    asked = [each["tool_calls"][0]["id"] for each in requests[2].messages if each.get("tool_calls")]
    assert asked == [each["tool_call_id"] for each in requests[2].messages if each["role"] == "tool"]
    assert len(set(asked)) == 2


async def test_usage_on_a_last_chunk_that_also_has_choices_is_the_providers(talk):
    figures = {"prompt_tokens": 1234, "completion_tokens": 56, "total_tokens": 1290}
    details = {"prompt_tokens_details": {"cached_tokens": 1000}, "completion_tokens_details": {"reasoning_tokens": 6}}
    chat, _ = talk([Reply(chunks=[chunk({"content": "Hi"}), chunk({"content": "!"}, "stop", usage=figures | details)])])

    reply = await chat.chat("Hi.")

    usage = reply.metadata.token_usage
    assert reply.content == "Hi!"
    assert (usage.prompt_tokens, usage.completion_tokens, usage.estimated) == (1234, 56, False)
    assert (usage.cached_tokens, usage.reasoning_tokens) == (1000, 6)
    if reply.metadata.provider == "openai":  # $0.15, $0.075 cached and $0.60 a million
        assert reply.metadata.cost.total_micros == round(234 * 0.15 + 1000 * 0.075 + 56 * 0.6)
    else:
        assert reply.metadata.cost is None


async def test_no_usage_at_all_is_marked_as_estimated(talk):
    chat, _ = talk([Reply("word " * 100, usage=None)])

    usage = (await chat.chat("Talk.")).metadata.token_usage

    assert usage.estimated
    assert 50 < usage.completion_tokens < 200
    assert usage.prompt_tokens > 0


async def test_always_429_with_three_attempts_allowed_makes_exactly_three_requests(talk, monkeypatch):
    monkeypatch.setenv("UMWELTEN_MODEL_ATTEMPTS", "3")
    chat, requests = talk(lambda _: Reply("slow down", status=429, retry_after=0.01))

    with pytest.raises(TaskFailed, match=r"HTTP 429: .*slow down \(3 attempts\)"):
        await chat.chat("Hi.")

    assert len(requests) == 3


@pytest.mark.parametrize(("status", "told"), [(401, "check [A-Z]+_API_KEY"), (400, "HTTP 400"), (404, "HTTP 404")])
async def test_a_refusal_makes_exactly_one_request(talk, status, told):
    chat, requests = talk(lambda _: Reply("no", status=status))

    with pytest.raises(TaskFailed, match=told):
        await chat.chat("Hi.")

    assert len(requests) == 1


async def test_the_retry_does_not_come_before_retry_after(talk):
    asked_at = []
    chat, _ = talk(
        lambda _: asked_at.append(time.monotonic()) or (Reply(status=503, retry_after=3), "Hi.")[len(asked_at) - 1]
    )

    await chat.chat("Hi.")

    assert asked_at[1] - asked_at[0] >= 3


async def test_a_turn_can_be_canceled_while_it_waits_to_retry(talk):
    chat, requests = talk([Reply(status=429, retry_after=600)])
    task = await chat.send("Hi.")
    async for event in task.events():
        if event.kind == "retry":
            break

    await task.cancel()
    await task.wait()

    assert ((await task.describe()).state, len(requests)) == ("canceled", 1)


async def test_an_unreachable_model_is_one_line_with_its_address(chat_at, monkeypatch):
    monkeypatch.setenv("UMWELTEN_MODEL_ATTEMPTS", "1")
    url = f"http://127.0.0.1:{free_port()}/v1"

    with pytest.raises(TaskFailed, match=f"at {url} gave no answer") as failure:
        await chat_at(url).chat("Hi.")

    assert "\n" not in str(failure.value)


async def test_a_model_that_goes_silent_is_given_up_on(talk, monkeypatch):
    monkeypatch.setenv("UMWELTEN_MODEL_TIMEOUT_SECONDS", "2")
    over = threading.Event()
    chat, requests = talk([lambda _: over.wait(60) and "Late.", "On time."])

    assert (await chat.chat("Hi.")).content == "On time."
    over.set()
    await eventually(lambda: len(requests) == 2)


async def test_events_with_crlf_comments_several_lines_and_no_last_blank_line_are_understood(monkeypatch):
    body = b': ping\r\n\r\nevent: x\r\ndata:{"choices":\r\n'
    body += b'data: [{"delta": {"content": "a\xe2\x80\xa8b"}}]}\r\n\r\ndata: [DONE]'
    with stand_in(lambda _: Response(body, headers={"content-type": "text/event-stream; charset=utf-8"})) as (url, _):
        monkeypatch.setenv("VLLM_BASE_URL", url)

        assert (await Interaction("vllm:model").chat("Hi.")).content == "a\u2028b"


async def test_a_server_that_ignores_streaming_is_understood(monkeypatch):
    whole = {"choices": [{"message": {"content": "All at once."}}], "usage": {"prompt_tokens": 3, "cost": 0.25}}
    with stand_in(lambda _: Response(whole)) as (url, _):
        monkeypatch.setenv("VLLM_BASE_URL", url)
        reply = await Interaction("vllm/some/model:7b").chat("Hi.")

    assert (reply.content, reply.metadata.model) == ("All at once.", "some/model:7b")
    assert reply.metadata.cost.total_cost == 0.25


async def test_a_missing_key_names_the_variable_and_the_message_is_kept():
    chat = Interaction("anthropic:claude-haiku-4-5")

    with pytest.raises(ConfigError, match="ANTHROPIC_API_KEY"):
        await chat.chat("Remember me.")

    assert [message.content for message in await chat.history()] == ["Remember me."]


def test_an_unknown_provider_lists_the_known_ones():
    with pytest.raises(ConfigError, match=r'"antropic" \(did you mean anthropic\?\).* ollama, openai, openrouter'):
        Interaction("antropic:claude")
