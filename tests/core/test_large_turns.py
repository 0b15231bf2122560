"""Sizes that break products which keep a conversation in Temporal, or send it whole."""

import re

import pytest

from tests.support.temporal import histories, raw
from umwelten import Interaction, Stimulus, tool
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")

HUGE = "".join(f"{number:09} " for number in range(300_000))


async def test_800_kb_of_conversation_and_100_tool_calls_of_5_kb_leave_a_small_history():
    def fetch() -> str:
        return "r" * 5000

    def script(request):
        if request.prompt != "Go.":
            return "a" * 100_000
        return Call("fetch") if len(request.results) < 100 else f"{len(str(request.messages))}"

    chat = Interaction(ScriptedModel(script), Stimulus(tools=[fetch]))
    for _ in range(4):
        await chat.chat("q" * 100_000)

    reply = await chat.chat("Go.")

    runs = await histories(reply.metadata.task_id)
    assert int(reply.content) > 1_300_000
    assert len(runs) == 2, "it continued as new"
    assert sum(len(raw(history)) for history in runs) < 2_000_000


def read_to_the_end(request):
    """Follows each note on where the text was cut, as a model would."""
    note = re.search(r"call read_more with message=(\d+) and offset=(\d+)", request.messages[-1]["content"])
    return Call("read_more", {"message": int(note[1]), "offset": int(note[2])}) if note else Reply("Read.")


def pieces(request):
    return [each["content"].split("\n[Cut at")[0] for each in request.messages if each["role"] != "assistant"]


async def test_a_3_mb_tool_result_is_capped_and_the_model_can_read_all_of_it():
    @tool(effect="read")
    def dump() -> str:
        return HUGE

    model = ScriptedModel(lambda request: read_to_the_end(request) if request.results else Call("dump"))
    chat = Interaction(model, Stimulus(tools=[dump]))

    assert (await chat.chat("Go.")).content == "Read."

    assert [request.tools for request in model.requests[:2]] == [["dump"], ["dump", "read_more"]]
    assert max(map(len, model.requests[-1].results)) <= 50_000
    assert "".join(pieces(model.requests[-1])[1:]) == HUGE
    assert (await chat.history())[2].content == HUGE


async def test_a_3_mb_message_is_capped_with_its_end_kept_and_the_model_can_read_on():
    model = ScriptedModel([read_to_the_end, "Read."])
    chat = Interaction(model)

    assert (await chat.chat(f"{HUGE}What is this?")).content == "Read."

    assert len(model.requests[0].prompt) <= 200_000
    assert model.requests[0].prompt.endswith("What is this?")
    read = "".join(pieces(model.requests[1]))
    assert len(read) > 200_000
    assert HUGE.startswith(read)
    assert (await chat.history())[0].content == f"{HUGE}What is this?"
