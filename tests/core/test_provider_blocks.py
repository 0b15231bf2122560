"""Signed thinking goes back to the model that wrote it, unchanged, and to no other."""

import json

import pytest

from tests.support.formats import anthropic_stream
from tests.support.stand_in import events, stand_in
from tests.support.waiting import until
from umwelten import Interaction, Stimulus
from umwelten.testing import Reply, ScriptedModel

BLOCKS = [
    {"type": "thinking", "thinking": "First  ünï\ncode 🦊 ", "signature": "c2lnbmVk+/=="},
    {"type": "redacted_thinking", "data": "cmVkYWN0ZWQ+/=="},
    {"type": "thinking", "thinking": "Then this.", "signature": "c2Vjb25k"},
]
CALL = {"type": "tool_use", "id": "toolu_01", "name": "halt", "input": {}}


@pytest.mark.full
def test_thinking_blocks_survive_a_restart_in_order_and_another_model_gets_none(machine):
    def answer(request):
        first = len(request.json["messages"]) == 1
        return anthropic_stream(*BLOCKS, CALL) if first else anthropic_stream({"type": "text", "text": "Done."})

    url, received = machine.enter_context(stand_in(answer))
    machine.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "test-key"}
    machine.tool("halt", "import os\n\ndef handler() -> str:\n    os.kill(os.getpid(), 9)\n")
    other = machine.model(["Hello."])

    machine.run("habitat", "-m", "anthropic:claude-haiku-4-5", "--session", "s", "Go.", expect=-9)
    task = json.loads(machine.run("tasks", "wait", until(machine.tasks)[0]["id"], "--json").out)
    machine.run("habitat", "-m", "anthropic:claude-sonnet-4-6", "--session", "s", "And you?")
    machine.run("habitat", "--session", "s", "And you?")

    assert task["answer"] == "Done."
    assert received[1].json["messages"][1]["content"] == [*BLOCKS, CALL]
    assert received[2].json["messages"][1]["content"] == [CALL]
    assert not [word for word in ("c2lnbmVk", "cmVkYWN0", "Then this") if word in str(other.requests[0].body)]
    # Two calls at $1 in, $0.10 from the cache, $1.25 into it and $5 out, a million.
    assert (task["token_usage"]["prompt_tokens"], task["token_usage"]["cached_tokens"]) == (2600, 2000)
    assert task["cost"]["total_cost"] == 2 * (100 + 100 + 250 + 250) / 1e6


def halt() -> str:
    return "ok"


async def test_a_gemini_thought_signature_goes_back_to_gemini_alone(engine, monkeypatch):
    def answer(request):
        call = {"functionCall": {"name": "halt", "args": {}}, "thoughtSignature": "c2lnbmVk"}
        parts = [call] if len(request.json["contents"]) == 1 else [{"text": "Done."}]
        usage = {"promptTokenCount": 9, "candidatesTokenCount": 3, "totalTokenCount": 12}
        return events(
            {
                "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
                "usageMetadata": usage,
            }
        )

    with stand_in(answer) as (url, received):
        monkeypatch.setenv("GOOGLE_GENERATIVE_AI_BASE_URL", url)
        monkeypatch.setenv("GOOGLE_GENERATIVE_AI_API_KEY", "test-key")
        chat = Interaction("google:gemini-3-flash-preview", Stimulus(tools=[halt]))
        reply = await chat.chat("Go.")
    chat.model = other = ScriptedModel(["Hello."])
    await chat.chat("And you?")

    assert (reply.content, reply.metadata.token_usage.total) == ("Done.", 24)
    assert received[1].json["contents"][1]["parts"][0]["thoughtSignature"] == "c2lnbmVk"
    assert "c2lnbmVk" not in str(other.requests[0].body)


async def test_reasoning_details_on_the_direct_path_are_joined_and_sent_back(engine):
    def delta(**fields):
        return {"choices": [{"delta": fields}]}

    text = {"type": "reasoning.text", "index": 0}
    hidden = {"type": "reasoning.encrypted", "data": "aGlkZGVu", "index": 1}
    chunks = [
        delta(reasoning="Let ", reasoning_details=[text | {"text": "Let "}]),
        delta(reasoning="me", reasoning_details=[text | {"text": "me", "signature": None}]),
        delta(reasoning_details=[text | {"signature": "c2ln"}, hidden]),
        delta(tool_calls=[{"index": 0, "id": "a", "function": {"name": "halt", "arguments": ""}}]),
        {"choices": [{"delta": {}, "finish_reason": "tool_calls"}]},
    ]
    model = ScriptedModel([Reply(chunks=chunks), "Done."])

    await Interaction(model, Stimulus(tools=[halt])).chat("Go.")

    assert model.requests[1].messages[1]["reasoning_details"] == [
        text | {"text": "Let me", "signature": "c2ln"},
        hidden,
    ]
