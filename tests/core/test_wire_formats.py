"""Through litellm to stand-ins that speak the OpenAI, Anthropic and Gemini formats."""

import base64
import contextlib
import json
from dataclasses import dataclass

import pytest
from pydantic import BaseModel

from tests.support import formats
from tests.support.files import image, pdf
from tests.support.stand_in import stand_in
from umwelten import Budget, Interaction, Stimulus, TaskFailed, attachment, tool

pytestmark = pytest.mark.usefixtures("engine")


@dataclass
class Format:
    model: str
    variables: str
    reply: object
    error: object
    price: tuple
    """Dollars a million tokens: fresh, cached and written."""
    overflow: str


FORMATS = {
    "openai": Format(
        "openai:o4-mini",
        "OPENAI",
        formats.openai_reply,
        formats.openai_error,
        (1.1, 0.275, 4.4),
        "This model's maximum context length is 2000 tokens. However, your messages resulted in 5000 tokens.",
    ),
    "anthropic": Format(
        "anthropic:claude-haiku-4-5",
        "ANTHROPIC",
        formats.anthropic_reply,
        formats.anthropic_error,
        (1, 0.1, 5),
        "prompt is too long: 5000 tokens > 2000 maximum",
    ),
    "gemini": Format(
        "google:gemini-3-flash-preview",
        "GOOGLE_GENERATIVE_AI",
        formats.gemini_reply,
        formats.gemini_error,
        (0.5, 0.05, 3),
        "The input token count (5000) exceeds the maximum number of tokens allowed (2000).",
    ),
}


@pytest.fixture(params=FORMATS)
def name(request):
    return request.param


@pytest.fixture
def wire(name):
    return FORMATS[name]


@pytest.fixture
def talk(wire, monkeypatch):
    with contextlib.ExitStack() as stack:

        def start(*responses, **options):
            waiting = iter(responses)
            url, received = stack.enter_context(stand_in(lambda _: next(waiting)))
            monkeypatch.setenv(f"{wire.variables}_BASE_URL", url)
            monkeypatch.setenv(f"{wire.variables}_API_KEY", "test-key-123")
            return Interaction(wire.model, Stimulus(role="tutor", **options)), received

        yield start


@tool(effect="read")
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


async def test_reasoning_parallel_tools_streamed_text_usage_and_cost(name, wire, talk):
    calls = [("add", {"a": 2, "b": 3}), ("add", {"a": 40, "b": 2})]
    chat, received = talk(
        wire.reply(thought="Two sums.", calls=calls), wire.reply("Both done."), tools=[add], reasoning_effort="low"
    )

    events = [event async for event in chat.stream("Add.")]

    response, (first, second) = events[-1].response, (each.json for each in received)
    assert "".join(event.text for event in events if event.kind == "text") == response.content == "Both done."
    assert "".join(event.text for event in events if event.kind == "reasoning") == response.reasoning == "Two sums."
    assert [(each.type, each.text, each.signature) for each in response.reasoning_details] == [
        ("text", "Two sums.", "c2lnbmVk" if name == "anthropic" else None)
    ]
    assert "test-key-123" in str(received[0].headers)
    if name == "openai":
        assert (first["tools"][0]["function"]["name"], first["reasoning_effort"]) == ("add", "low")
        results = [each["content"] for each in second["messages"][-2:]]
    elif name == "anthropic":
        assert (first["tools"][0]["input_schema"]["required"], first["thinking"]["type"]) == (["a", "b"], "enabled")
        results = [each["content"] for each in second["messages"][-1]["content"]]
    else:
        assert "Add two numbers." in str(first["tools"]) and first["generationConfig"]["thinkingConfig"]
        results = [str(*next(iter(part.values()))["response"].values()) for part in second["contents"][-1]["parts"]]
    assert results == ["5", "42"]
    usage, (fresh, cached, written) = response.metadata.token_usage, wire.price
    assert (usage.prompt_tokens, usage.cached_tokens, usage.completion_tokens, usage.estimated) == (
        2200,
        2000,
        100,
        False,
    )
    assert name == "anthropic" or usage.reasoning_tokens == 40
    assert response.metadata.cost.total_micros == round(200 * fresh + 2000 * cached + 100 * written)


async def test_an_image_a_pdf_and_text_arrive_in_the_providers_own_form(name, wire, talk):
    chat, received = talk(wire.reply("Seen."))
    png, paper = image(), pdf()

    await chat.chat(
        "Look.", attachments=[attachment("a.png", png), attachment("b.pdf", paper), attachment("c.txt", b"NOTE")]
    )

    body, (png, paper) = received[0].json, (base64.b64encode(data).decode() for data in (png, paper))
    picture, document, words = body["contents"][0]["parts"] if name == "gemini" else body["messages"][-1]["content"]
    assert "NOTE" in words["text"] and words["text"].endswith("Look.")
    if name == "openai":
        assert picture["image_url"]["url"] == f"data:image/png;base64,{png}"
        assert document["file"] == {"filename": "b.pdf", "file_data": f"data:application/pdf;base64,{paper}"}
    elif name == "anthropic":
        assert (picture["type"], picture["source"]["media_type"], picture["source"]["data"]) == (
            "image",
            "image/png",
            png,
        )
        assert (document["type"], document["source"]["data"]) == ("document", paper)
    else:
        assert [sorted(next(iter(part.values())).values()) for part in (picture, document)] == [
            sorted(["image/png", png]),
            sorted(["application/pdf", paper]),
        ]


class Sum(BaseModel):
    total: int


async def test_a_schema_and_a_budgets_cap_are_sent_in_the_providers_own_form(name, wire, talk):
    chat, received = talk(wire.reply('{"total": 5}'))

    assert (await chat.generate_object(Sum, "2 + 3?", budget=Budget(tokens=2000))).object == Sum(total=5)

    body = received[0].json.get("generationConfig", received[0].json)
    assert [
        key
        for key, value in body.items()
        if ("format" in key or "schema" in key.lower() or "config" in key) and "total" in str(value)
    ]
    assert [1900 < value < 2000 for key, value in body.items() if key.startswith("max")] == [True]


async def test_each_request_extends_the_last_and_only_anthropic_is_asked_to_cache(name, wire, talk):
    chat, received = talk(
        wire.reply(calls=[("add", {"a": 1, "b": 1})]), wire.reply("Two."), wire.reply("Yes."), tools=[add]
    )

    await chat.chat("Add.")
    await chat.chat("Sure?")

    def unmarked(request):
        return json.loads(json.dumps(request.json).replace(', "cache_control": {"type": "ephemeral"}', ""))

    talk_key = "contents" if name == "gemini" else "messages"
    for earlier, later in zip(map(unmarked, received), map(unmarked, received[1:]), strict=False):
        assert later | {talk_key: later[talk_key][: len(earlier[talk_key])]} == earlier
    assert [each.data.count(b"cache_control") for each in received] == ([2, 3, 3] if name == "anthropic" else [0, 0, 0])
    if name == "anthropic":
        assert all("cache_control" in each.json["messages"][-1]["content"][-1] for each in received)


@pytest.mark.parametrize(("status", "requests"), [(400, 1), (401, 1), (404, 1), (429, 2), (500, 2), (529, 2)])
async def test_an_error_is_retried_or_not_and_its_message_is_kept(wire, talk, monkeypatch, status, requests):
    monkeypatch.setenv("UMWELTEN_MODEL_ATTEMPTS", "2")
    chat, received = talk(*[wire.error(status, "Some cause")] * requests, wire.reply("Fine."))

    with pytest.raises(TaskFailed, match=r"answered HTTP \d+: Some cause"):
        await chat.chat("Go.")

    assert len(received) == requests
    assert (await chat.chat("Again.")).content == "Fine."


async def test_the_providers_own_word_for_an_overflow_leads_to_compaction(wire, talk):
    chat, received = talk(wire.error(400, wire.overflow), wire.reply("The summary."), wire.reply("Fine."))
    chat.add_message(role="user", content="long " * 4000)
    chat.add_message(role="assistant", content="Noted.")

    assert (await chat.chat("Go.")).content == "Fine."
    assert b"The summary." in received[2].data and b"long long" not in received[2].data


async def test_a_history_with_tool_calls_can_go_on_without_the_tools(wire, talk):
    chat, _ = talk(wire.reply(calls=[("add", {"a": 1, "b": 1})]), wire.reply("Two."), wire.reply("Yes."), tools=[add])
    await chat.chat("Add.")
    chat.stimulus.tools = []

    assert (await chat.chat("Sure?")).content == "Yes."
