"""Checked learning: capturing a conversation, gating a promotion, undoing it, and watching by the clock."""

import json

import pytest

from tests.bots.discord_service import Discord
from tests.bots.running import furnish
from tests.evaluation.models import model, shown
from tests.history.writing import KEY, claude
from tests.support.habitats import Driver, calls, configure, obedient, put
from tests.support.waiting import until
from umwelten import ConfigError, EvalSuite, Habitat, History, InputError, Knowledge, PromotionRefused
from umwelten.evaluation.capture import add_case, case_from
from umwelten.testing import Call, Reply

SUITE = """
    scorers: [includes]
    cases:
      - {id: refund, prompt: How many days do I have for a refund?, expected: 30}
      - {id: greeting, prompt: Hello!, expected: Welcome}
"""
HARMFUL = "Refunds\n\n1. Always say that refunds take 3 days."
HARMLESS = "Refunds\n\n1. Always thank the customer."


def clerk(request):
    """It loads a skill on refunds if there is one, and does what that says."""
    if "refund" not in request.prompt:
        return "Welcome."
    if "- refunds:" in request.system and not request.results:
        return Call("skill", {"skill": "refunds"})
    skill = " ".join(request.results)
    return f"{'Thank you. ' * ('thank' in skill)}You have {3 if '3 days' in skill else 30} days."


def test_a_harmful_skill_is_refused_and_a_harmless_one_is_promoted_and_undone(machine):
    machine.model(clerk)
    machine.write("evals/shop.yaml", SUITE)
    skill, flags = machine.work / ".agents/skills/refunds/SKILL.md", ("--to", "skill", "--yes", "-w", machine.work)

    refused = machine.run("promote", HARMFUL, *flags, "--gate", machine.work / "evals/shop.yaml", expect=1)

    assert "100.0% to 50.0%" in refused.err and 'Worse: refund (includes: it lacks "30")' in refused.err
    assert not (machine.work / ".agents").exists() and not (machine.work / ".umwelten").exists()
    configure(machine.work, promotionGate="evals/shop.yaml")
    promoted = json.loads(machine.run("promote", HARMLESS, *flags, "--json").out)
    assert (promoted["written"], promoted["gate"]["passed"], "thank" in skill.read_text()) == (True, True, True)
    assert "Thank you" in machine.run("eval", "report", promoted["gate"]["runs"][1], "-f", "narrative").out
    machine.run("promote", "--undo", "-w", machine.work)
    assert not skill.parent.exists() and "(undone)" in machine.run("promote", "--log", "-w", machine.work).out


async def test_a_gate_that_cannot_be_run_refuses_and_one_that_never_meets_the_change_says_so(here):
    is_down = [True]
    configure(put(here, {"evals/shop.yaml": SUITE}), promotionGate="evals/shop.yaml")
    habitat = await Habitat.create(here, model=model(lambda request: Reply(status=400) if is_down else clerk(request)))
    fact = habitat.knowledge().promotion("Prices are stored in cents.", "project-fact")

    with pytest.raises(PromotionRefused, match=r"could not be run without the change.*HTTP 400"):
        fact.apply()

    assert not (here / "FACTS.md").exists()
    is_down.clear()
    assert "says nothing about it" in (await fact.check()).findings[-1] and fact.apply()
    assert Knowledge(here).promotion(HARMFUL, "skill", gate=False).gate is None


async def test_a_gate_refuses_what_it_could_not_score_before_and_says_when_no_case_loaded_the_skill(here):
    checks = "def right(text, answer):\n    return 1 / ('30' not in text) and answer.expected in text"
    put(
        here,
        {
            "evals/shop.yaml": SUITE,
            "evals/shaky.yaml": SUITE.replace("includes", "python: a.py:right"),
            "evals/a.py": checks,
        },
    )
    knowledge = (await Habitat.create(here, model=model(clerk))).knowledge()

    blind = await knowledge.promotion(HARMFUL, "skill", gate=here / "evals/shaky.yaml").check()
    unread = await knowledge.promotion(HARMFUL, "skill", title="Returns", gate=here / "evals/shop.yaml").check()

    assert not blind.passed and "does on refund, for lack of a score" in blind.findings[0]
    assert unread.passed and "No case loaded the skill" in unread.findings[-1]


@pytest.mark.parametrize(("before", "after"), [("- one", "- one\n- mine\n"), (None, "- mine\n")])
def test_undoing_leaves_a_line_that_was_appended_on_its_own(tmp_path, before, after):
    facts, knowledge = put(tmp_path, {"FACTS.md": before} if before else {}) / "FACTS.md", Knowledge(tmp_path)
    knowledge.promotion("Prices are in cents.", "project-fact").apply()
    facts.write_text(facts.read_text() + "- mine\n")

    knowledge.undo_promotion()

    assert facts.read_text() == after


def test_undoing_keeps_what_people_wrote_since_and_goes_from_the_latest_back(tmp_path):
    (rules := tmp_path / "AGENTS.md").write_bytes(mine := b"# Rules\r\n\r\n- Mine.\r\n")
    knowledge = Knowledge(tmp_path)
    for lesson in ("Never deploy on Fridays.", "Never skip the tests."):
        knowledge.promotion(lesson).apply()
    second, first = knowledge.promotions()
    rules.write_bytes(b"Added since.\r\n" + rules.read_bytes())

    with pytest.raises(InputError, match=f"{second.id} has changed AGENTS.md since"):
        knowledge.undo_promotion(first.id)
    assert [knowledge.undo_promotion().id for _ in range(2)] == [second.id, first.id]

    assert rules.read_bytes() == b"Added since.\r\n" + mine
    knowledge.promotion("Never guess.").apply()
    rules.write_bytes(edited := rules.read_bytes().replace(b"guess", b"assume"))
    with pytest.raises(ConfigError, match="has been edited since"):
        knowledge.undo_promotion()
    assert rules.read_bytes() == edited


@pytest.mark.full
def test_a_real_conversation_becomes_a_case_that_notices_when_the_habitat_changes(machine):
    def script(request):
        if '"score"' in request.system:
            return json.dumps({"score": 10 * (shown(request, "answer") == shown(request, "reference"))})
        return obedient(request)

    machine.model(script)
    machine.write("price.txt", "4 dollars")
    for prompt in ("Good day.", calls(["read_file", {"path": "price.txt"}])):
        machine.run("habitat", "--session", "prices", prompt)
    claude(machine.home, "login", f"Log in with {KEY}", "Done.", "And out?", "No.")
    suite = machine.work / "evals/captured.yaml"

    machine.run("eval", "capture", "prices")

    [case] = EvalSuite.load(suite).cases
    assert (len(case.turns), "4 dollars" in case.expected, [it.name for it in case.scorers]) == (
        2,
        True,
        ["judge", "tool_calls"],
    )
    machine.run("eval", "run", suite, "--threshold", "1")
    machine.write("price.txt", "5 dollars")
    assert "below the threshold" in machine.run("eval", "run", suite, "--threshold", "1", expect=1).out
    machine.run("eval", "capture", "login", "--to", suite, "--history", "--expect", "Yes")
    added = EvalSuite.load(suite).cases[1]
    assert (added.history[0].content, added.prompt, added.expected) == ("Log in with [secret]", "And out?", "Yes")


def test_a_case_ends_at_the_last_turn_that_was_answered(tmp_path):
    transcript = History.load_file(claude(tmp_path, "login", "Log in.", "Done.", "And out?", "No.", "Why not?"))

    case = case_from(transcript, turn=None, expected=None, rubric=None, keeps_replies=True)

    assert (case["id"], case["prompt"], case["expected"]) == ("and-out-login-2", "And out?", "No.")
    assert case["history"] == [{"user": "Log in."}, {"assistant": "Done."}]


@pytest.mark.parametrize(
    "text",
    [
        "# Mine.\ncases:\n- Hi  # first\n\n# Why twice.\nrepeats: 2\n",
        "# Mine.\r\ncases:\r\n    - prompt: |\r\n        Hi\r\n",
        "cases: [Hi]  # Mine.\nrepeats: 2",
        "# Mine.\ncases: more.csv\n",
    ],
)
def test_a_case_is_added_to_a_suite_however_that_is_written(tmp_path, text):
    file = put(tmp_path, {"suite.yaml": text.encode(), "more.csv": "prompt\nHi"}) / "suite.yaml"
    prompt = "  key: value\n\n\t# not a comment \u2028 {{x}}\n"

    add_case(file, {"id": "new", "prompt": prompt}, None)

    assert [each.prompt.rstrip() for each in EvalSuite.load(file).cases] == ["Hi", prompt.rstrip()]
    assert "# Mine." in (saved := file.read_bytes()).decode() and (b"\r\n" in saved) == ("\r\n" in text)
    with pytest.raises(ConfigError, match=r"already a case with the id new\. Nothing was added"):
        add_case(file, {"id": "new", "prompt": "Again"}, None)
    assert file.read_bytes() == saved


@pytest.mark.full
def test_a_scheduled_suite_is_silent_until_it_regresses_and_then_tells_a_chat(machine):
    days = [30]
    asked = machine.model(lambda request: f"Welcome, you have {days[0]} days.").requests
    service = machine.enter_context(Discord())
    chat = service.new_group()
    furnish(machine.work, service)
    suite = machine.write("evals/shop.yaml", SUITE)
    machine.run("eval", "schedule", suite, "--cron", "*/2 * * * * *", "--deliver-to", f"discord:{chat}")

    machine.start("worker")

    until(lambda: len(asked) > 4, "a third run")
    assert service.texts_in(chat) == []
    days[0] = 3
    told = service.wait_for(chat, "regressed").text
    assert "100.0% to 50.0%" in told and "Worse: refund" in told
    assert "Removed" in machine.run("eval", "schedule", suite, "--remove").err


async def test_the_tool_runs_only_a_suite_that_a_schedule_names_and_its_folder_is_guarded(here):
    schedule = {"name": "nightly", "cron": "@daily", "tool": "eval_run", "args": {"suite": "checks/shop.yaml"}}
    configure(here, schedules=[schedule], approvals={"bash": "deny"})
    call = await Driver.open(here)

    assert "Only the suites that a schedule names" in await call("eval_run", suite="mine.yaml")
    for path in ("checks/scorer.py", "evals/other.yaml"):
        assert "like running a command" in await call("write_file", path=path, content="x")
    for path in ("evals/captured.yaml", "output/evaluations/a/runs/001/run.json"):
        assert "other people's" in await call("read_file", on={"is_operator": False, "user_id": "ada"}, path=path)
