"""The `memory` runner."""

import json

import pytest

from tests.support.requests import extends
from tests.support.waiting import eventually
from umwelten import Budget, Habitat, Interaction, Stimulus
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def changes(*each):
    return json.dumps({"changes": [dict(zip(("action", "number", "type", "text"), one, strict=True)) for one in each]})


@pytest.fixture
def talk(tmp_path):
    def start(*script, user="sam", **options):
        model = ScriptedModel(script)
        return Interaction(model, Stimulus(runner_type="memory", memory_dir=tmp_path), user_id=user, **options), model

    return start


async def test_a_fact_is_kept_for_its_user_and_recalled_in_later_conversations(either_store, talk, tmp_path):
    chat, model = talk("Hi.", changes(("add", None, "professional", "Is a vet")), "Yes.", changes())
    later, later_model = talk("A vet.", changes())
    stranger, strangers_model = talk("No idea.", changes(), user="../sam")

    reply = await chat.chat("I am a vet.")
    await chat.chat("Right?")
    await later.chat("My job?")
    await stranger.chat("Sam's job?")

    assert (reply.content, reply.metadata.token_usage.total) == ("Hi.", 30)
    assert "## Professional\n\n- Is a vet\n" in (tmp_path / "sam.md").read_text()
    assert extends(model.requests[2], model.requests[0]), "what it has just been told is not recalled too"
    assert "- Is a vet" in later_model.requests[0].system
    assert "vet" not in str([request.body for request in strangers_model.requests])
    assert [message.content for message in chat.get_messages()] == ["I am a vet.", "Hi.", "Right?", "Yes."]


async def test_facts_are_updated_merged_and_deleted_around_what_a_person_wrote(talk, tmp_path):
    written = "# Me\r\n<!-- keep\r\nshort -->\r\n* Lives in Lyon\r\nLikes tea\r\n\r\n"
    written += "## Plan\r\n1. Run a race\r\n- Drinks tea\r\n"
    (tmp_path / "sam.md").write_bytes(written.encode("utf-16"))
    reply = changes(
        ("update", 1, "memory", "Lives in\nOslo"),
        ("delete", 3, "plan", ""),
        ("update", 4, "preference", "Likes tea"),
        ("add", None, "preference", "likes TEA."),
        ("add", None, "plan", "Learn to ski"),
        ("delete", 99, "plan", ""),
    )
    chat, model = talk("Good.", reply)

    await chat.chat("I moved.")

    assert "1. Lives in Lyon\n2. Likes tea\n3. Run a race\n4. Drinks tea" in model.requests[1].prompt
    assert (
        tmp_path / "sam.md"
    ).read_text() == "# Me\n<!-- keep\nshort -->\n- Lives in Oslo\nLikes tea\n\n## Plan\n- Learn to ski\n"


async def test_a_line_that_a_person_edits_meanwhile_is_not_overwritten(talk, tmp_path):
    (tmp_path / "sam.md").write_text("- Has a cat\n")

    def extract(_):
        (tmp_path / "sam.md").write_text("- Has two cats\n")
        return changes(("delete", 1, "memory", ""))

    await talk("Oh.", extract)[0].chat("Hi.")

    assert (tmp_path / "sam.md").read_text() == "- Has two cats\n"


async def test_after_a_compaction_the_conversations_own_facts_are_recalled(talk):
    chat, model = talk("Hi.", changes(("add", None, "health", "Is allergic to nuts")), "Yes.", changes())
    await chat.chat("Nuts make me ill.")

    await chat.compact_context("truncate")
    await chat.chat("Dinner?")

    assert "Is allergic to nuts" in model.requests[2].system


@pytest.mark.parametrize(
    ("extraction", "budget"), [("Sure!", None), (Reply(status=401), None), (changes(), Budget(steps=1))]
)
async def test_an_answer_stands_when_nothing_can_be_remembered(talk, tmp_path, caplog, extraction, budget):
    reply = await talk("Hi.", extraction, budget=budget)[0].chat("I am a vet.")

    assert (reply.content, reply.metadata.finish_reason) == ("Hi.", "stop")
    assert "Nothing was remembered" in caplog.text
    assert not (tmp_path / "sam.md").exists()


async def test_an_answer_stands_when_the_task_is_canceled_while_remembering(talk):
    chat, model = talk("Hi.", Reply("slow " * 1000, seconds_per_chunk=0.1))
    task = await chat.send("Hello.")
    await eventually(lambda: len(model.requests) == 2)

    await task.cancel()

    assert (await task.result()).content == "Hi."


async def test_a_habitat_keeps_facts_in_its_folder_out_of_reach_of_tools_and_their_results(tmp_path):
    (tmp_path / "STIMULUS.md").write_text("---\nrunnerType: memory\n---\n")
    peek = Call("read_file", {"path": ".umwelten/memory/kim.md"})
    model = ScriptedModel([peek, "Hi.", changes(("add", None, "plan", "Moves in May"))])
    chat = await (await Habitat.create(tmp_path, model=model)).create_interaction(user_id="sam")

    await chat.chat("I move in May.")

    assert "Moves in May" in (tmp_path / ".umwelten/memory/sam.md").read_text()
    assert "never touch" in model.requests[1].results[0]
    assert "never touch" not in model.requests[2].prompt


@pytest.mark.parametrize(
    "merge",
    [
        [("update", 1, "plan", "Is a vet in Lyon"), ("delete", 2, "plan", "")],
        [("delete", 1, "plan", ""), ("add", None, "plan", "Is a vet in Lyon"), ("delete", 2, "plan", "")],
    ],
)
async def test_two_facts_that_are_merged_leave_one(talk, tmp_path, merge):
    (tmp_path / "sam.md").write_text("- Is a vet\n- Is a vet in Lyon\n")

    await talk("Oh.", changes(*merge))[0].chat("Hi.")

    assert (tmp_path / "sam.md").read_text() == "- Is a vet in Lyon\n"


async def test_messages_that_were_added_before_the_turn_are_read_too(talk):
    chat, model = talk("Hi.", changes(), "Good.", changes())
    await chat.chat("Hello.")
    chat.add_message(role="user", content="I am Cy.")

    await chat.chat("I keep bees.")

    assert "<user>\nI am Cy. I keep bees.\n" in model.requests[3].prompt
