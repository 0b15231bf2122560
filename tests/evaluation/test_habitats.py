"""Cases that use tools: a Stimulus with some, and a whole Habitat in scratch copies."""

import asyncio
import json
import os
import threading

from tests.evaluation.models import model, outcomes
from tests.support.habitats import calls, configure, obedient, put
from umwelten import Budget, Case, EvalSuite, Stimulus, tool
from umwelten.evaluation import includes, tool_calls
from umwelten.infra.settings import settings
from umwelten.sessions.places import habitats
from umwelten.testing import Call, Reply


def files_in(folder):
    return {each: each.read_bytes() for each in folder.rglob("*") if each.is_file() and "output" not in each.parts}


def leftovers():
    return [each.name for each in (settings().home / "scratch").iterdir() if each.name != "locks"]


async def test_tools_are_run_and_their_calls_scored_and_a_changed_scorer_runs_nothing_again(here):
    made, loop = [], asyncio.get_running_loop()

    async def weather(town: str, days: int = 1) -> str:
        made.append(asyncio.get_running_loop() is loop)
        return f"rain in {town}"

    asker = model(obedient)
    asked = calls(["weather", {"town": "Oslo", "days": 2}], ["weather", {"town": "Rome"}])
    oslo, rome = ({"name": "weather", "arguments": {"town": town}} for town in ("Oslo", "Rome"))
    suite = EvalSuite("tools", [Case(asked)], models=[asker], stimulus=Stimulus(tools=[weather]))

    for scorer, outcome in (
        ([tool_calls("weather", oslo, only=True), includes("rain in Rome")], "passed"),
        (tool_calls(rome, oslo, in_order=True), "failed"),
        (tool_calls(oslo, only=True), "failed"),
        (tool_calls(oslo, oslo), "failed"),
    ):
        suite.scorers = scorer
        [result] = (await suite.run()).results
        assert (result.outcome, result.tokens) == (outcome, 30), result.details

    assert (made, len(asker.requests), leftovers()) == ([True, True], 2, [])


async def test_each_case_has_its_own_copy_and_nothing_outside_it_changes(either_store, here):
    shop = put(here / "shop", {"README.md": "Teapots."})
    home = put(
        here / "home", {"STIMULUS.md": "You are Tilda.", "notes.md": "old", "evals/answers.csv": "4", "big/blob": "x"}
    )
    put(home, {"sessions/earlier/transcript.jsonl": "{}", ".env": "SHOP_TOKEN=a-long-secret-value"})
    (home / "linked").symlink_to(shop)
    configure(
        home,
        agents=[{"id": "shop", "projectPath": str(shop)}],
        fallbackModels=["vllm:spare"],
        approvals={"read_file": "ask"},
    )
    before = files_in(here)
    writes = [
        ["write_file", {"path": "notes.md", "content": "new"}],
        ["write_file", {"path": "linked/README.md", "content": "Cups."}],
    ]
    writes.append(["write_file", {"agentId": "shop", "path": "README.md", "content": "Mugs."}])
    cases = [
        Case(
            [calls(*writes), calls(["read_file", {"path": "notes.md"}])],
            id="writes",
            scorers=[includes("new"), lambda _, it: set(it.files.values()) == {"new", "Cups.", "Mugs."}],
        ),
        Case(calls(["read_file", {"path": "notes.md"}]), id="reads", scorers=includes("old")),
        Case(
            calls(["list_directory", {"path": "."}]),
            id="lists",
            scorers=lambda text: "notes.md" in text and "evals" not in text and "big" not in text,
        ),
        Case(calls(["bash", {"command": "echo hi"}]), id="asks", scorers=includes("nobody is here to approve it")),
    ]
    asker = model(obedient)

    run = await EvalSuite(
        "home", cases, models=[asker], habitat=home, approve=["read_*"], exclude=["big/"], concurrency=1
    ).run()

    assert outcomes(run) == dict.fromkeys(("writes", "reads", "lists", "asks"), "passed"), str(run.report())
    assert "You are Tilda." in asker.requests[0].system and run.folder == home / "output/evaluations/home/runs/001"
    assert (files_in(here), leftovers()) == (before, [])
    assert not [each for each, _ in habitats() if "scratch" in each.parts]


async def test_a_changed_habitat_is_run_again_and_only_requests_that_differ_are_paid_for(here):
    home = put(here / "home", {"price.txt": "4 dollars"})
    asker = model(obedient)
    suite = EvalSuite(
        "home", [Case(calls(["read_file", {"path": "price.txt"}]))], models=[asker], habitat=home, scorers=includes("4")
    )
    steps = [
        ({}, 1, 2, "passed"),
        (
            {"sessions/new/transcript.jsonl": "{}", "evals/more.yaml": "x", ".umwelten/digests/a.json": "{}"},
            1,
            2,
            "passed",
        ),
        ({"unread.txt": "x"}, 2, 2, "passed"),
        ({"price.txt": "5 dollars"}, 3, 3, "failed"),
    ]

    for files, *expected in steps:
        put(home, files)
        run = await suite.run()
        assert [run.number, len(asker.requests), run.results[0].outcome] == expected, files


async def test_copies_that_run_at_once_have_tasks_of_their_own_and_their_paths_do_not_empty_the_cache(here):
    home, together = put(here / "home", {"shop/README.md": "Teapots."}), threading.Barrier(3)
    configure(home, agents=[{"id": "shop", "projectPath": "shop"}])
    put(
        home,
        {"tools/who/handler.py": "import umwelten\ndef handler(it: umwelten.ToolContext): return it.task_id"},
    )
    asker = model(lambda request: obedient(request) if request.results or together.wait(30) + 1 else "")
    suite = EvalSuite("home", [calls(["who", {}])], models=[asker], habitat=home, repeats=3)

    assert len({each.text for each in (await suite.run()).results}) == 3

    suite.models, suite.repeats = [lister := model(obedient)], 1
    suite.cases = [calls(["agents_list", {}], ["ripgrep", {"pattern": "Teapots"}])]
    for text in ("one", "two"):
        put(home, {"unread.txt": text})
        assert "/scratch/" in (await suite.run()).results[0].text and len(lister.requests) == 2


async def test_a_turn_that_fails_or_hangs_is_errored_and_one_that_meets_the_budget_is_left_for_later(here):
    @tool(effect="read")
    async def hang() -> str:
        await asyncio.sleep(60)

    is_down = [True]

    def script(request):
        if request.prompt == "refused" and is_down:
            return Reply("bad request", status=400)
        return Call("hang") if request.prompt == "hangs" else "Done." if request.results else Call("getpid")

    stimulus, asker = Stimulus(tools={"hang": hang, "getpid": lambda: os.getpid()}), model(script)
    suite = EvalSuite(
        "turns",
        [Case(each, id=each) for each in ("refused", "hangs")],
        models=[asker],
        stimulus=stimulus,
        scorers=includes("Done"),
        timeout=2,
    )

    refused, hangs = (await suite.run()).results

    assert ("HTTP 400" in refused.details, hangs.outcome, hangs.details) == (
        True,
        "errored",
        "It gave no answer within 2 s",
    )
    is_down.clear()
    suite.cases, suite.budget, suite.timeout, asked = suite.cases[:1], Budget(steps=1), 60, len(asker.requests)
    assert ((stopped := await suite.run()).state, stopped.results) == ("stopped", [])
    suite.budget = None
    assert ((await suite.run()).passed, len(asker.requests) - asked, leftovers()) == (True, 2, [])


async def test_signed_reasoning_comes_back_to_the_model_through_the_cache(here):
    blocks = [{"type": "thinking", "thinking": "Hm.", "signature": "signed"}]
    call = {"index": 0, "id": "c1", "function": {"name": "now", "arguments": "{}"}}
    chunk = {"choices": [{"delta": {"thinking_blocks": blocks, "tool_calls": [call]}, "finish_reason": "tool_calls"}]}
    thinker = model([Reply(chunks=[chunk]), lambda request: json.dumps(request.messages[1])])
    suite = EvalSuite("signed", ["When?"], models=[thinker], stimulus=Stimulus(tools={"now": lambda: "noon"}))

    assert json.loads((await suite.run()).results[0].text)["thinking_blocks"] == blocks
