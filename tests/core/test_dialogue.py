"""Dialogue: its policies and its stops."""

import asyncio
import json

import pytest

from tests.support.temporal import histories, raw
from tests.support.waiting import eventually
from umwelten import Budget, Dialogue, Habitat, InputError, Moderator, Participant, Stimulus, tool
from umwelten.core.host import plain_host
from umwelten.core.store import dialogues
from umwelten.testing import Call, Reply, ScriptedModel

pytestmark = pytest.mark.usefixtures("engine")


def speaker(name, *script, **options):
    """By default it says its name and counts its turns."""

    def count(request):
        return f"{name}{len(model.requests)}"

    model = ScriptedModel(script or count, name=name)
    return Participant(name, model, **options)


def said(result):
    return [entry.text for entry in result.entries if entry.speaker]


async def test_participants_take_turns_and_each_hears_only_what_is_new(either_store):
    a, b, c = speaker("A", stimulus=Stimulus(role="cook")), speaker("B"), speaker("C")
    dialogue = Dialogue("SECRET soup", [a, b, c])

    streamed = [entry async for entry in dialogue.stream()]

    result = await dialogue.describe()
    assert (said(result), result.stop_reason) == (["A1", "B1", "C1", "A2", "B2", "C2", "A3", "B3"], "max_turns")
    assert (tuple(streamed), result.token_usage.total) == (result.entries, 8 * 15)
    heard = [each["content"] for each in a.model.requests[1].messages]
    assert heard[1:] == ["(Topic: SECRET soup)", "A1", "[B]: B1\n\n[C]: C1"]
    assert heard[0].startswith("Your role: cook.") and "You are A." in heard[0]
    assert a.stimulus.tools == {}
    row = await (await plain_host()).database.read(dialogues.of_session, dialogue.id)
    assert b"SECRET" not in b"".join(map(raw, await histories(row.id)))


async def test_a_model_leaves_by_tool_or_by_tag_and_the_rest_go_on():
    a = speaker("A", Reply("[A]: Bye.", [Call("bow_out", {"reason": "tired"})]), "")
    b = speaker("B", "I mention <done/> in passing.", "Me too. <done/>\n")

    result = await Dialogue("Go", [a, b]).run()

    assert list(map(str, result.entries))[1:] == [
        "[A]: Bye.",
        "(A has left: tired)",
        "[B]: I mention <done/> in passing.",
        "[B]: Me too.",
        "(B has left)",
    ]
    assert result.stop_reason == "all_done"
    assert "Nobody else has spoken" in b.model.requests[1].prompt


@pytest.mark.parametrize(
    ("options", "turns", "reason"),
    [
        ({"stop_when": "any_done"}, ["A1", "Bye."], "any_done"),
        ({"max_turns": 3}, ["A1", "Bye.", "A2"], "max_turns"),
        ({"policy": ["A", "A", "B", "B", "A"]}, ["A1", "A2", "Bye.", "A3"], "policy"),
        ({"until": lambda entries: entries[-1].text == "A2"}, ["A1", "Bye.", "A2"], "until"),
        ({"until": lambda entries: 1 / 0}, ["A1"], "error"),
        ({"budget": Budget(steps=2)}, ["A1", "Bye."], "budget"),
    ],
)
async def test_each_stop_is_stated(options, turns, reason):
    result = await Dialogue("Go", [speaker("A"), speaker("B", "Bye. <done/>")], **options).run()

    assert (said(result), result.stop_reason) == (turns, reason)


async def test_a_participant_that_fails_stops_it_and_is_named():
    result = await Dialogue("Go", [speaker("A"), speaker("B", Reply("bad key", status=401))]).run()

    assert (said(result), result.stop_reason) == (["A1"], "error")
    assert result.error.startswith("B: scripted:B answered HTTP 401")


@pytest.mark.parametrize("how", ["max_duration", "abort", "cancel"])
async def test_a_turn_under_way_is_cut_short_by_the_clock_or_an_abort(how):
    slow = speaker("B", Reply("word " * 5000, seconds_per_chunk=0.1))
    dialogue = Dialogue("Go", [slow, speaker("A")], max_duration=3 if how == "max_duration" else None)
    running = asyncio.create_task(dialogue.run())

    if how != "max_duration":
        await eventually(lambda: slow.model.requests)
        await dialogue.abort() if how == "abort" else running.cancel()

    await asyncio.wait([running])
    result = await dialogue.run()
    assert (said(result), result.stop_reason) == ([], how.replace("cancel", "abort"))


async def test_a_moderator_chooses_speakers_and_ends_it_and_one_that_cannot_leaves_it_to_the_round():
    def choose(name, end=False):
        return json.dumps({"next": name, "end": end})

    moderator = ScriptedModel([choose("B"), choose("B"), *[choose("Nobody")] * 3, choose("A", end=True)])

    result = await Dialogue("Go", [speaker("A"), speaker("B"), speaker("C")], policy=Moderator(moderator)).run()

    assert (said(result), result.stop_reason) == (["B1", "B2", "C1"], "policy")
    assert moderator.requests[1].prompt == "[B]: B1\n\n(Who speaks next: A or B or C?)"


async def test_outsiders_answer_by_function_or_by_say_and_events_reach_everybody():
    a, heard = speaker("A"), []
    remote = Participant("Remote", respond=lambda entries: heard.append(list(map(str, entries))) or "Beep.")
    dialogue = Dialogue("Go", [remote, Participant("Kim"), a], max_turns=5)
    running = asyncio.create_task(dialogue.run())

    assert not await dialogue.say("A", "Not mine to say.")
    await eventually(lambda: heard)
    await dialogue.post("A bell rings")
    await eventually(lambda: dialogue.say("Kim", "Hello."))
    await eventually(lambda: dialogue.say("Kim", None))

    assert said(await running) == ["Beep.", "Hello.", "A1", "Beep."]
    assert "(A bell rings)" in a.model.requests[0].prompt
    assert heard[1][-2:] == ["[Kim]: Hello.", "[A]: A1"]


async def test_a_history_window_limits_what_is_sent_and_approvals_reach_the_caller():
    @tool(needs_approval=True)
    def pay() -> str:
        return "paid"

    a, b = speaker("A"), speaker("B", Call("pay"), lambda r: r.results[0], "B2", stimulus=Stimulus(tools=[pay]))

    result = await Dialogue("Go", [a, b], max_turns=5, history_window=3, on_approval=lambda _: True).run()

    assert said(result) == ["A1", "paid", "A2", "B2", "A3"]
    assert [each["content"] for each in a.model.requests[2].messages[1:]] == ["[B]: paid", "A2", "[B]: B2"]


async def test_a_habitat_saves_it_as_a_dialogue_and_the_same_id_gives_the_same_one(tmp_path):
    habitat, both = await Habitat.create(tmp_path), [speaker("A"), speaker("B")]

    first = await habitat.create_dialogue("Go", both, id="d", max_turns=2).run()

    assert await habitat.create_dialogue("Go", both, id="d").run() == first
    with pytest.raises(InputError, match="already holds another conversation"):
        await habitat.create_dialogue("Other", both, id="d").run()
    assert json.loads((tmp_path / "sessions/d/meta.json").read_text())["type"] == "dialogue"
    assert '"[B]: B1"' in (tmp_path / "sessions/d/transcript.jsonl").read_text()


@pytest.mark.parametrize(
    ("names", "options", "cause"),
    [
        ("A", {}, "two or more"),
        ("AA", {}, "different names"),
        ("AB", {"policy": ["C"]}, "script names 'C'"),
        ("AB", {"policy": "random"}, "policy must be"),
        ("AB", {"max_turns": 0}, "above 0"),
        ("AB", {"maxTurns": 2}, "did you mean max_turns"),
    ],
)
async def test_a_dialogue_that_cannot_be_held_is_refused(names, options, cause):
    with pytest.raises(InputError, match=cause):
        Dialogue("Go", list(map(speaker, names)), **options)


async def test_an_async_until_runs_on_the_callers_loop():
    mine = asyncio.get_running_loop()

    async def until(_):
        return asyncio.get_running_loop() is mine

    assert (await Dialogue("Go", [speaker("A"), speaker("B")], until=until).run()).stop_reason == "until"
