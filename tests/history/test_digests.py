"""Digests: which sessions, what is kept, and that no finished call is paid for twice."""

import json
import threading
from collections import Counter

import pytest

from tests.history.writing import KEY, claude, codex, days_ago, item, result, use
from tests.support.scholar import scholar
from tests.support.temporal import histories, raw, summaries
from tests.support.waiting import eventually, until
from umwelten import Budget, Knowledge, Price
from umwelten.testing import Reply, ScriptedModel


def beats(count, word="Step"):
    return [text for number in range(count) for text in (f"{word} {number}", f"Did {number}.")]


def candidates(project, name="project-facts"):
    return [json.loads(line) for line in (project / f".umwelten/candidates/{name}.jsonl").read_text().splitlines()]


async def test_a_digest_reads_five_beats_a_call_and_a_rerun_pays_only_for_what_is_new(
    engine, either_store, home, project
):
    first = [f"Fix the login bug, key {KEY}", [use("Edit", "a", file_path="auth.py")], [result("a", "ok")]]
    first += ["FACT: Tokens expire hourly.", "thanks!", "Welcome.", *beats(6)]
    claude(home, "long", *first, cwd=project)
    codex(home, "cx", item("user", "Add a cart"), item("assistant", "MISTAKE: Totals were floats."), cwd=project)
    claude(home, "idle", "/clear", cwd=project)
    claude(home, "elsewhere", "Not this.")
    knowledge = Knowledge(project, model=(model := ScriptedModel(scholar, price=Price(1, 2))))

    plan = await knowledge.plan_digests()
    assert ([each.native_id for each in plan.sessions], plan.estimate.calls, model.requests) == (["long", "cx"], 5, [])
    run = await knowledge.start_digests(plan, at_once=1)
    ended = await run.wait()

    assert (ended.done, ended.failures, ended.token_usage.total, ended.cost.total_micros) == (2, {}, 75, 100)
    sent = sum(len(each.system + each.prompt) / 4 for each in model.requests)
    assert 0.7 < plan.estimate.usage.prompt_tokens / sent < 1.4
    assert [each.prompt.count("## Beat") for each in model.requests] == [5, 2, 0, 1, 0]
    assert [word for word in (KEY, "thanks") if word in json.dumps([each.body for each in model.requests])] == []
    saved = json.loads((project / ".umwelten/digests/sessions/claude-code%3Along.json").read_text())
    assert (saved["allFacts"], saved["phases"]) == (
        ["Tokens expire hourly."],
        [{"name": "All of it", "beatRange": [0, 7]}],
    )
    assert [saved["analysis"][key] for key in ("solutionType", "toolsUsed", "relatedFiles")] == [
        "bug-fix",
        ["Edit"],
        ["auth.py"],
    ]
    assert [each.source for each in knowledge.digests()] == ["claude-code", "codex"]
    [worked, _] = await histories(run.id)
    assert "digest session 2" in summaries(worked)
    assert [word for word in (b"login", b"shop", b"claude-code") if word in raw(worked)] == []

    mine = '{"id": "mine", "payload": "Written by hand.", "provenance": {"sessionId": "claude-code:long"}}'
    with (project / ".umwelten/candidates/project-facts.jsonl").open("a") as file:
        file.write(mine)
    assert (await knowledge.digest()).total == 0
    claude(home, "long", *first, "One more", "FACT: Carts are cached.", cwd=project)
    assert ((await knowledge.digest()).done, len(model.requests)) == (1, 7)
    assert ((await knowledge.digest(force=True)).done, len(model.requests)) == (2, 12)
    assert [each["payload"] for each in candidates(project)] == [
        "Tokens expire hourly.",
        "Written by hand.",
        "Carts are cached.",
    ]
    assert len(candidates(project, "mistakes")) == 1
    assert [each.name for each in project.iterdir()] == [".umwelten"]


async def test_a_failure_leaves_no_digest_and_the_next_run_tries_again(engine, home, project):
    for name in ("refused", "vague", "fine"):
        claude(home, name, name, "Done.", cwd=project)
    faults = {"refused": Reply("no", status=400), "vague": '{"lines": [], "throughLine": "", "learnings": []}'}

    def flawed(request):
        return next((reply for word, reply in faults.items() if word in json.dumps(request.messages)), None) or scholar(
            request
        )

    knowledge = Knowledge(project, model=ScriptedModel(flawed))
    ended = await knowledge.digest()

    assert [each.session_id for each in knowledge.digests()] == ["claude-code:fine"]
    assert "HTTP 400" in ended.failures["claude-code:refused"]
    assert "no valid Segment" in ended.failures["claude-code:vague"]
    faults.clear()
    assert ((again := await knowledge.digest()).total, again.done) == (2, 2)


async def test_an_older_digest_is_stale_by_the_clock_and_a_broken_one_is_kept(engine, home, project):
    (folder := project / ".umwelten/digests/sessions").mkdir(parents=True)
    for name, days in (("current", 0), ("stale", 2)):
        claude(home, name, "Hi there.", cwd=project)
        old = {"sessionId": name, "digestedAt": days_ago(days), "allFacts": [{"text": "odd"}], "segments": [{"x": 1}]}
        (folder / f"{name}.json").write_text(json.dumps(old))
    claude(home, "edited", "Hi there.", cwd=project)
    (folder / "claude-code%3Aedited.json").write_text('{"sessionId": "edited",}')

    plan = await Knowledge(project, model=ScriptedModel([])).plan_digests()

    assert ([each.native_id for each in plan.sessions], plan.up_to_date) == (["stale"], 1)
    assert "edited.json line 1" in plan.problems[0]


async def test_a_session_far_larger_than_the_window_is_digested(engine, home, project):
    claude(home, "huge", *beats(90, "A long request " * 40), cwd=project)
    model = ScriptedModel(scholar, context_window=2000)

    assert (await (knowledge := Knowledge(project, model=model)).digest()).done == 1

    assert len(knowledge.digests()[0].beats) == 90
    assert max(len(each.system + each.prompt) for each in model.requests) < 2000 * 4


@pytest.mark.parametrize("cause", ["budget", "first 5 sessions all failed", "canceled"])
async def test_a_run_stops_early_and_says_why(engine, home, project, cause):
    for number in range(9):
        claude(
            home, f"s{number}", f"Task {number}, {cause}" + " UNREADABLE" * ("failed" in cause), "Done.", cwd=project
        )
    go_on = threading.Event()
    knowledge = Knowledge(project, model=(model := ScriptedModel(lambda asked: go_on.wait(60) and scholar(asked))))

    run = await knowledge.start_digests(
        await knowledge.plan_digests(), at_once=1, budget=Budget(steps=4 if cause == "budget" else 99)
    )
    if cause == "canceled":
        await eventually(lambda: model.requests)
        await run.cancel()
    go_on.set()
    ended = await run.wait()

    assert cause in ended.stop_reason
    assert (ended.done, len(model.requests)) == {"budget": (2, 4), "canceled": (0, 1)}.get(cause, (0, 5))


@pytest.mark.parametrize("lost", ["process", pytest.param("temporal", marks=pytest.mark.full)])
def test_fifty_sessions_killed_half_way_finish_without_paying_twice(machine, project, lost):
    for number in range(50):
        claude(machine.home, f"s{number}", f"Task {number}", f"FACT: Number {number}.", cwd=project, days=number + 1)
    answered, held, killed = Counter(), [], threading.Event()

    def halting(request):
        if answered.total() >= 51 and not killed.is_set():
            held.append(request)
            killed.wait(120)
            return Reply(drop=True)
        answered[request.system, request.prompt] += 1
        return scholar(request)

    machine.model(halting)
    first = machine.start("sessions", "digest", "build", "-p", project, "--force")
    until(lambda: len(held) == 4, "every lane to be in a call", 120)
    first.crash()
    if lost == "temporal":
        with machine.outage():
            for file in machine.temporal.glob("*.db*"):
                file.unlink()
    killed.set()
    done = {int(each.stem.partition("%3As")[2]) for each in (project / ".umwelten/digests/sessions").glob("*.json")}
    assert 20 < len(done) < 30
    assert max(done) < 32
    assert "50 sessions to digest, 0 up to date: 100 calls to vllm:model" in first.err

    second = machine.run("sessions", "digest", "build", "-p", project, "--force", "--json")

    assert "Going on with an unfinished run" in second.err
    assert (json.loads(second.out)["done"], json.loads(second.out)["token_usage"]["total"]) == (50, 1500)
    assert Counter(answered.values()) == {1: 100}
    assert len(candidates(project)) == len(list((project / ".umwelten/digests/sessions").iterdir())) == 50


def test_an_interrupted_run_does_not_go_on_past_a_limit_that_is_given_now(machine, project):
    for number in range(4):
        claude(machine.home, f"s{number}", f"Task {number}", "Done.", cwd=project, days=number + 1)
    go_on = threading.Event()
    model = machine.model(lambda asked: go_on.wait(60) and scholar(asked))
    first = machine.start("sessions", "index", "-p", project, "-b", "1")
    until(lambda: model.requests)
    first.crash()
    go_on.set()

    second = machine.run("sessions", "index", "-p", project, "--limit", "1")

    assert "Digested 1 of 1" in second.err
    assert "The digest of" not in second.err
    assert [each.name for each in (project / ".umwelten/digests/sessions").iterdir()] == ["claude-code%3As0.json"]
