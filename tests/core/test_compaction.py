"""Compaction changes what is sent, and not what is stored."""

import json
import re

import pytest

from tests.support.requests import assert_valid, extends
from tests.support.temporal import histories, summaries
from umwelten import (
    CompactionEvent,
    ContextOverflow,
    Interaction,
    Stimulus,
    Summarise,
    TaskFailed,
    compaction_strategy,
    tool,
)
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def is_summary(request):
    return "<conversation>" in request.prompt


def facts_in(text):
    return sorted(set(re.findall(r"fact\d+", text)))


def small_model(tokens, answer="Noted.", summarise=None, complaint="prompt is too long", **options):
    """It refuses what is over its window, and its summaries keep every `factN`."""

    def script(request):
        assert_valid(request.messages)
        if len(json.dumps([each["content"] for each in request.messages])) > tokens * 4:
            model.refused += 1
            return Reply(complaint, status=400)
        if is_summary(request):
            return summarise or " ".join(facts_in(request.prompt)) or "Nothing."
        return answer(request) if callable(answer) else answer

    model = ScriptedModel(script, **options)
    model.refused = 0
    return model


def fill(chat, count, size=400):
    for number in range(count):
        chat.add_message(role="user", content=f"fact{number} " + "x" * size)
        chat.add_message(role="assistant", content="Noted.")


async def test_the_default_strategy_sends_a_summary_and_folds_it_into_the_next(either_store):
    model = small_model(100_000)
    chat = Interaction(model, Stimulus(role="clerk"))
    fill(chat, 2)

    summary = await chat.compact_context()
    await chat.chat("fact7")
    await chat.compact_context()
    await Interaction(model, chat.stimulus, id=chat.id).chat("And?")

    assert "fact0 fact1" in summary.content
    assert summary.metadata.token_usage.total == 15
    assert [each["role"] for each in model.requests[-1].messages] == ["system", "user"]
    assert facts_in(model.requests[-1].system) == ["fact0", "fact1", "fact7"]
    assert "xxx" not in model.requests[2].prompt
    assert [each.role for each in chat.get_messages()].count("user") == 4


async def test_truncate_calls_no_model_and_what_was_not_answered_yet_stays():
    model = small_model(100_000)
    chat = Interaction(model)
    assert (await chat.compact_context()).content == ""
    fill(chat, 3)
    chat.add_message(role="user", content="Pending.")

    await chat.compact_context("truncate")
    await chat.generate_text()

    [request] = model.requests
    assert [each["content"] for each in request.messages] == [
        "[6 earlier messages of this conversation are left out.]",
        "Pending.",
    ]


@compaction_strategy("count")
async def count(segment):
    return f"{len(segment.messages)} messages went before."


@compaction_strategy("haiku")
def haiku(segment):
    return Summarise("Write a haiku.")


@compaction_strategy("broken")
def broken(segment):
    raise KeyError("oops")


async def test_a_strategy_of_ones_own_gives_text_or_has_the_model_write_it():
    model = small_model(100_000)
    chat = Interaction(model, compaction="count")
    fill(chat, 2)

    with pytest.raises(TaskFailed, match="strategy broken raised KeyError"):
        await chat.compact_context("broken")
    assert "4 messages went before." in (await chat.compact_context()).content
    await chat.chat("Hi.")
    await chat.compact_context("haiku")

    assert model.requests[-1].system == "Write a haiku."
    assert "4 messages went before." in model.requests[-1].prompt


async def test_with_a_known_window_nothing_is_refused_or_forgotten_and_the_prefix_holds_in_between():
    model = small_model(2000, context_window=2000)
    chat = Interaction(model)

    events = [event for number in range(30) async for event in chat.stream(f"fact{number} " + "x" * 600)]

    compactions = [event for event in events if isinstance(event, CompactionEvent)]
    replies = [request for request in model.requests if not is_summary(request)]
    assert (model.refused, len(facts_in(str(replies[-1].messages)))) == (0, 30)
    assert 2 <= len(compactions) <= 4
    assert sum(not extends(*pair) for pair in zip(replies[1:], replies, strict=False)) == len(compactions)


async def test_the_providers_count_is_believed_over_our_estimate():
    model = small_model(100_000, Reply("Noted.", usage=(950, 5)), context_window=1000)
    chat = Interaction(model)
    await chat.chat("fact1 " + "x" * 400)

    task = await chat.send("Next.")
    await task.result()

    assert [step.kind for step in (await task.describe()).steps] == ["compact", "model"]
    assert "compact scripted:model" in summaries((await histories(task.id))[0])


@pytest.mark.parametrize("complaint", ["prompt is too long", "This model's maximum context length is 1000 tokens."])
async def test_a_history_far_over_an_unknown_window_is_summarised_in_pieces_when_the_provider_says_so(complaint):
    model = small_model(1000, complaint=complaint)
    chat = Interaction(model)
    fill(chat, 40)

    assert (await chat.chat("And?")).content == "Noted."

    assert len(facts_in(str(model.requests[-1].messages))) == 40
    assert model.refused == 1 if "1000" in complaint else model.refused < 8


async def test_one_long_turn_is_compacted_in_the_middle_and_keeps_its_question():
    @tool(effect="read")
    def page() -> str:
        pages.append(f"fact{len(pages)} " + "x" * 1200)
        return pages[-1]

    pages = []
    model = small_model(
        2000, lambda request: [Call("page")] * 2 if len(pages) < 20 else request.prompt, context_window=2000
    )

    assert (await Interaction(model, Stimulus(tools=[page])).chat("Read it all.")).content == "Read it all."
    assert (model.refused, len(facts_in(str(model.requests[-1].messages)))) == (0, 20)


@pytest.mark.parametrize("window", [None, 1000])
@pytest.mark.parametrize("failure", [Reply("no", status=400), " "])
async def test_over_the_limit_with_a_failing_summariser_the_turn_ends_and_the_next_works(window, failure):
    chat = Interaction(small_model(1000, summarise=failure, context_window=window))
    fill(chat, 15)

    events = [event async for event in chat.stream("First.")]

    assert events[-1].response.content == (await chat.chat("Second.")).content == "Noted."
    assert next(event for event in events if isinstance(event, CompactionEvent)).problem
    chat.model = small_model(1000, context_window=1000)
    assert len(facts_in((await chat.compact_context()).content)) == 15, "what was left out is taken in later"


async def test_one_message_that_is_too_long_for_the_window_is_capped():
    model = small_model(1000)

    assert (await Interaction(model).chat("x" * 50_000 + " Well?")).content == "Noted."
    assert model.requests[-1].prompt.endswith("Well?")


async def test_what_compaction_cannot_mend_is_a_typed_error():
    chat = Interaction(small_model(1000), Stimulus(system_context="x" * 9000))
    off = Interaction(small_model(1000), compaction=None)
    fill(off, 15)

    for each in (chat, off):
        with pytest.raises(ContextOverflow, match="prompt is too long"):
            await each.chat("Hi.")

    await off.compact_context()
    assert (await off.chat("Now?")).content == "Noted."


@pytest.mark.parametrize("calls", [1, 6])
async def test_results_that_the_model_has_not_read_yet_are_never_compacted_away(calls):
    deployed = []

    def deploy() -> str:
        deployed.append(1)
        return "log " * 5000

    model = small_model(2000, lambda r: "Done." if r.results else [Call("deploy")] * calls, context_window=2000)
    chat = Interaction(model, Stimulus(tools=[deploy]), compaction="truncate")
    fill(chat, 13)

    assert (await chat.chat("Deploy.")).content == "Done."
    assert (len(deployed), model.refused, "left out" in model.requests[-1].system) == (calls, 0, True)


@pytest.mark.parametrize(
    "complaint",
    ["tools[0].function.description: string too long", "max_tokens is too large: maximum context length is 32768"],
)
async def test_a_complaint_that_is_not_about_the_history_leaves_it_alone(complaint):
    chat = Interaction(model := ScriptedModel([Reply(complaint, status=400)]), Stimulus(max_tokens=40_000))
    fill(chat, 10)

    with pytest.raises(TaskFailed):
        await chat.chat("Go.")

    assert (len(model.requests), [each for each in chat.get_messages() if each.compaction]) == (1, [])


async def test_a_broken_strategy_does_not_use_up_the_fallbacks():
    chat = Interaction(
        small_model(1000, context_window=1000), compaction="broken", fallbacks=[ScriptedModel([], name="spare")]
    )
    fill(chat, 15)

    assert (await chat.chat("Go.")).metadata.model == "model"
