"""Reflections read and cite the sessions, and Probes look at a conversation without changing it."""

import json
import threading

import pytest

from tests.history.writing import KEY, claude, result, use
from tests.support.scholar import scholar
from umwelten import Annotation, Baseline, InputError, Interaction, Knowledge, Stimulus, TaskFailed, fan_out, tool
from umwelten.testing import Call, Reply, ScriptedModel


async def test_a_reflection_cites_what_it_read_and_the_same_question_is_free(engine, home, project):
    claude(home, "one", f"Deploy with {KEY}", "Hello. The port is 8443.", cwd=project)
    claude(home, "two", "Which port?", cwd=project, days=2)
    model = ScriptedModel(lambda request: f"{scholar(request)} Made up [S1#99][S7#0]. Both (S1#1, S2#0), a[1:3].")
    knowledge = Knowledge(project, model=model)

    found = await knowledge.reflect("Tell me the port")

    assert found.answer == "Hello. The port is 8443.[^1]\nWhich port?[^2] Made up. Both[^1][^2], a[1:3]."
    assert [(it.session_id, it.message, it.quote) for it in found.citations] == [
        ("claude-code:one", 1, "The port is 8443."),
        ("claude-code:two", 0, "Which port?"),
    ]
    assert (found.unfounded, found.pieces, found.token_usage.total) == (2, 1, 15)
    assert KEY not in model.requests[0].prompt
    assert ((await knowledge.reflect("Tell me the port")).token_usage.total, len(model.requests)) == (0, 1)
    assert (await knowledge.reflect("Tell me the port", force=True)).token_usage.total == 15


@pytest.mark.parametrize("window", [3000, None], ids=["known", "found out"])
async def test_sessions_beyond_the_window_are_read_whole_in_pieces(engine, home, project, window):
    filler = [f"Message number{number}. " + "Nothing here. " * 30 for number in range(60)]
    long = " ".join("the second needle" if number == 2500 else f"pad{number}" for number in range(5000))
    claude(
        home,
        "big",
        "the first needle",
        *filler,
        long,
        [result("a", "x " * 4000 + "a hidden needle" + " x" * 4000)],
        [use("Read", "b")],
        cwd=project,
    )
    read = []

    def limited(request):
        if len(request.system + request.prompt) > 3000 * 4:
            return Reply("This model's maximum context length is exceeded", status=400)
        read.append(request.prompt)
        return scholar(request)

    knowledge = Knowledge(project, model=ScriptedModel(limited, name=f"of-{window}", context_window=window))
    found = await knowledge.reflect("Where is the needle")

    assert ([each.message for each in found.citations], found.shortened) == ([0, 61], 1)
    assert found.pieces > 10
    assert [number for number in range(60) if f"number{number}." not in "".join(read)] == []
    if window:
        assert (await knowledge.estimate_reflection()).calls == len(read)
        assert [it.message for it in (await knowledge.reflect("Where is the needle", whole=True)).citations] == [
            0,
            61,
            62,
        ]


async def test_a_failed_or_empty_answer_is_an_error_and_is_asked_for_again(engine, home, project):
    knowledge = Knowledge(project, model=ScriptedModel([Reply("no", status=400), " ", "Yes [S1#0]."]))
    with pytest.raises(InputError, match="no sessions to read in"):
        await knowledge.reflect("Well?")
    claude(home, "one", "A question that fails.", cwd=project)

    for cause in ("HTTP 400", "empty answer"):
        with pytest.raises(TaskFailed, match=cause):
            await knowledge.reflect("Well?")
    assert (await knowledge.reflect("Well?")).answer == "Yes[^1]."


def test_an_exploration_is_saved_added_to_and_read_with_members_that_are_gone(home, project):
    claude(home, "one", "lynx"), claude(home, "two", "lynx"), claude(home, "three", "puma")
    knowledge = Knowledge(project)
    file = knowledge.save_exploration("Cats: big/small", knowledge.history.search("lynx")).path
    edited = json.loads(file.read_text())
    edited["members"].append({"kind": "reference", "sourceSessionId": "codex:gone", "source": "codex"})
    file.write_text(json.dumps(edited | {"note": "mine"}))

    saved = knowledge.save_exploration("cats: BIG/small", ["three", "one"])

    assert (file.name, json.loads(file.read_text())["note"], edited["version"]) == ("cats-big-small.json", "mine", 1)
    assert ({each.native_id for each in saved.sessions}, saved.missing) == ({"one", "two", "three"}, ("codex:gone",))
    assert knowledge.save_exploration("Cats big small", "one").path != file
    assert knowledge.exploration(edited["id"]) == saved


async def test_probes_run_at_once_on_the_turns_own_prefix_and_one_failure_is_its_own(engine):
    ran, together = [], threading.Barrier(5)

    @tool
    def deploy() -> str:
        ran.append(True)
        return "deployed"

    def script(request):
        if "about our conversation" not in request.prompt:
            return "It is out." if request.results or request.prompt != "Ship it." else Call("deploy")
        if request.results:
            return request.results[0]
        together.wait(30)
        if "title" in request.prompt:
            return Reply("no", status=400)
        return Call("deploy") if "for done?" in request.prompt else request.prompt.split("\n")[1][:25]

    chat = Interaction(model := ScriptedModel(script), Stimulus(role="releaser", tools=[deploy]))
    await chat.chat("Ship it.")
    turn, before = model.requests[-1], await chat.history()

    found = {each.name: each for each in await fan_out(chat)}

    assert list(found) == ["title", "intent", "done", "open-loops", "through-line-and-facts", "truncate"]
    assert [name for name, each in found.items() if each.error] == ["title"]
    assert (found["done"].text, ran) == ("Error: No tool can be run now. Answer from what you have.", [True])
    for request in model.requests[2:7]:
        assert request.body | {"messages": request.messages[: len(turn.messages)]} == turn.body
    assert [each.shared_prefix for each in found.values()] == [True] * 5 + [False]
    assert (found["intent"].token_usage.total, found["truncate"].token_usage.total) == (15, 0)
    assert await chat.history() == before

    await found["through-line-and-facts"].accept()
    await chat.chat("Next.")
    assert [each["content"] for each in model.requests[-1].messages[1:]] == ["Next."]
    assert found["through-line-and-facts"].text in model.requests[-1].system


async def test_a_probe_does_not_claim_a_prefix_that_it_does_not_share(engine):
    chat = Interaction(ScriptedModel(lambda _: '{"a": 1}'))
    with pytest.raises(InputError, match="no reply yet"):
        await fan_out(chat)
    chat.set_output_format({"type": "object"})
    await chat.chat("Go.")

    asked, unknown = await fan_out(chat, [Annotation("mood", "How is it going?"), Baseline("absent")])

    assert (asked.error, asked.shared_prefix) == (None, False)
    assert "no compaction strategy" in unknown.error
