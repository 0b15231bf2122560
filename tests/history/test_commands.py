"""The commands, as a developer with some months of history runs them."""

import json
import re

import pytest

from tests.history.writing import KEY, claude, claude_file, codex, item, lines, result, said, use
from tests.support.habitats import configure, put, saved_config
from tests.support.scholar import is_reading, scholar
from tests.support.waiting import until
from umwelten.testing import Call


@pytest.fixture
def developer(machine, project):
    usage = {"id": "m", "model": "big", "usage": {"input_tokens": 1200, "output_tokens": 30}}
    lines(
        claude_file(machine.home, "auth-1"),
        said("user", f"Fix the login bug <script>alert(1)</script> \x1b[2J {KEY}", cwd=project, gitBranch="fix"),
        said("assistant", [use("Bash", "a", command="pytest")], reply=usage),
        said("user", [result("a", "```\n1 failed", is_error=True)]),
        said("assistant", "FACT: To rotate keys, run make rekey twice. ![x](http://example.com/x.png)"),
        b'{"cut',
    )
    codex(machine.home, "cart-1", item("user", "Add a cart"), item("assistant", "Added."), cwd=project)
    claude(machine.home, "far", "Another login page")
    machine.read = lambda *arguments: json.loads(machine.run(*arguments, "--json").out)
    return machine


def test_history_is_searched_reflected_on_and_promoted_to_a_skill_that_a_habitat_uses(developer, project):
    def script(request):
        if is_reading(request):
            return scholar(request)
        if "rotate-keys" not in request.system + json.dumps(request.body.get("tools")):
            return "I do not know how."
        return (
            re.search(r"make \w+ twice", request.results[0])[0]
            if request.results
            else Call("skill", {"skill": "rotate-keys"})
        )

    developer.model(script)
    assert developer.run("habitat", "-w", project, "Change the locks.").out == "I do not know how.\n"

    searched = developer.run("search", "that time we fixed the login bug", "-p", project, "--save", "Login")
    assert "claude-code:auth-1" in searched.out
    assert "#0 user: Fix the login bug" in searched.out
    assert [each for each in ("\x1b", KEY) if each in searched.out] == []
    assert "1 record in 1 file could not be read" in searched.err
    answer = developer.run("reflect", "How do we rotate", "-e", "login", "-p", project).out
    assert "[^1]: claude-code:auth-1, message 3: FACT: To rotate keys, run make rekey twice." in answer
    promote = ("promote", "--to", "skill", "--title", "Rotate keys", "-p", project)
    shown = developer.run(*promote, expect=3).out
    assert "+++ b/.agents/skills/rotate-keys/SKILL.md" in shown
    assert "[^1]" not in shown
    assert not (project / ".agents").exists()
    assert developer.run(*promote, "--yes").out == shown
    assert "has this already" in developer.run(*promote).err

    assert developer.run("habitat", "-w", project, "Change the locks.").out == "make rekey twice\n"
    [own, _] = developer.read("search", "locks")
    assert (own["source"], own["project"], own["token_usage"]["total"] > 0) == ("habitat", str(project), True)


def test_sessions_are_listed_read_and_counted(developer, project):
    assert [each["id"] for each in developer.read("sessions", "list", "-p", project)] == [
        "claude-code:auth-1",
        "codex:cart-1",
    ]
    assert len(developer.read("sessions", "list", "--all", "--sort", "messages")) == 3
    assert "codex:cart-1" not in developer.run("sessions", "list", "-p", project, "--branch", "fix").out
    assert "1,200 in (0 from the cache), 30 out" in developer.run("sessions", "stats", "-p", project).out
    assert (
        developer.read("sessions", "show", "--file", claude_file(developer.home, "far"))["first_prompt"]
        == "Another login page"
    )
    [last] = developer.read("sessions", "messages", "auth", "--assistant-only", "--limit", "1")
    [call] = developer.read("sessions", "tools", "auth-1", "--tool", "bash")
    assert (last["index"], call["result"], call["is_error"]) == (3, "```\n1 failed", True)
    assert "cut off" in developer.run("sessions", "problems").out
    assert developer.run("sessions", "show", "nope", expect=1).err == 'There is no session "nope"\n'
    assert "needs a terminal" in developer.run("browse", expect=1).err
    with lines(
        developer.home / "stream",
        said("assistant", [use("Read", "a", path="x")]),
        b"plain",
        {"type": "result", "total_cost_usd": 0.5},
    ).open() as stream:
        assert developer.run("sessions", "format", stdin=stream).out.split() == [
            "[assistant]",
            "Read",
            '{"path":"x"}',
            "plain",
            "done",
            "·",
            "$0.5000",
        ]


def test_exports_mask_secrets_and_keep_text_as_text(developer):
    markdown = developer.run("sessions", "export", "auth-1").out
    bare = json.loads(
        developer.run("sessions", "export", "auth-1", "-f", "json", "--no-tool-calls", "--no-metadata").out
    )
    developer.run("sessions", "export", "auth-1", "-o", "out/page.html")
    page = (developer.home / "out/page.html").read_text()

    assert "````\n```\n1 failed\n````" in markdown
    assert (list(bare), [each["index"] for each in bare["messages"]]) == (["messages"], [0, 3])
    assert "&lt;script&gt;alert(1)" in page
    assert re.findall(r"<script|<img|<link|src=", page) == []
    assert KEY not in markdown + json.dumps(bare) + page


@pytest.mark.full
def test_digests_are_built_searched_summed_up_and_asked(developer, project):
    model, here = developer.model(scholar), ("-p", project)
    claude(developer.home, "bad", "UNREADABLE", cwd=project, days=5)
    assert (developer.read("sessions", "index", "--dry-run", *here)["estimate"]["calls"], model.requests) == (6, [])

    built = developer.run("sessions", "digest", "build", "-f", "markdown", *here, expect=1)

    assert "claude-code:bad was not digested" in built.err
    assert [each.name for each in project.iterdir()] == [".umwelten"]
    assert "- To rotate keys" in (project / ".umwelten/digests/digest.md").read_text()
    assert [each["source"] for each in developer.read("sessions", "search", "--type", "feature", *here)] == ["codex"]
    assert (
        "auth-1"
        in developer.run("sessions", "digest", "search", "rekey", "--tool", "bash", "--tags", "bug-fix", *here).out
    )
    assert developer.read("sessions", "analyze", *here)["types"] == {"bug-fix": 1, "feature": 1}
    for command, sign in {"overview": "## Facts", "topics": "login", "patterns": "bug-fix", "stats": "codex"}.items():
        assert sign in developer.run("sessions", "digest", command, *here).out
    [learned] = developer.read("sessions", "digest", "knowledge", *here)
    assert developer.read("promote", "--proposal", learned["id"], "--yes", *here)["target"] == "project-fact"
    assert (
        developer.read("sessions", "digest", "ask", "What of the cart", *here)["citations"][0]["session_id"]
        == "codex:cart-1"
    )


@pytest.mark.full
def test_a_habitats_session_is_pulled_replayed_probed_noted_and_compacted(machine):
    model = machine.model(lambda request: f"Answer {len(request.messages)}.")
    for prompt in ("First.", "Second."):
        machine.run("habitat", "--session", "t1", prompt)
    folder = ("--session-dir", machine.work / "sessions" / "t1")

    assert re.search(r"1 +Second\. +Answer 4\.", machine.run("sessions", "habitat", "beats", "t1").out)
    assert machine.run("sessions", "habitat", "message", "t1", "2").out == "Second.\n"
    machine.run("sessions", "habitat", "pull", "t1", "--beat", "0", "-o", "beat.jsonl")
    assert machine.run("sessions", "habitat", "replay", "beat.jsonl", "-w", machine.work).out.endswith(
        "Answer 2.\n\n[now]\nAnswer 2.\n"
    )
    [probed] = json.loads(machine.run("sessions", "probe", "t1", "--probe", "title", "--json").out)
    assert (probed["text"], probed["shared_prefix"], model.requests[-1].system) == (
        "Answer 6.",
        True,
        model.requests[0].system,
    )
    for _ in range(2):
        machine.run("sessions", "learnings", "append", *folder, "--kind", "facts", "--payload", '{"text": "tea"}')
    assert [
        each["payload"] for each in json.loads(machine.run("sessions", "learnings", "list", "t1", "--json").out)
    ] == [{"text": "tea"}]
    machine.run("sessions", "transcript", "compact", *folder, "--summary", "Two things.")
    assert machine.run("habitat", "--session", "t1", "Third.").out == "Answer 2.\n"
    [listed] = json.loads(machine.run("sessions", "habitat", "list", "--json").out)
    assert (listed["id"], listed["messages"]) == ("habitat:t1", 7)


@pytest.mark.full
def test_schedules_digest_and_propose_and_the_proposal_waits_for_a_person(developer, project):
    model, here = developer.model(scholar), ("-p", project)
    configure(developer.work, name="Keeper")
    for work in ("digest", "reflect", "reflect"):
        developer.run("sessions", "schedule", work, "--cron", "* * * * * *", *here)

    developer.run("sessions", "schedule", "reflect", "--question", "Another?", "--cron", "@yearly", *here)
    assert len(saved_config(developer.work)["schedules"]) == 3
    worker = developer.start("worker")
    until(lambda: "All 2 digests are up to date" in worker.err and worker.err.count("of the schedule reflect") > 1)
    [proposal] = developer.read("promote", "--list", *here)

    assert "make rekey twice" in proposal["text"]
    assert len(model.requests) == 5
    assert [each.name for each in project.iterdir()] == [".umwelten"]
    developer.run("promote", "--proposal", proposal["id"], "--to", "agent-instruction", "--yes", *here)
    until(lambda: "decided on this already" in worker.err)
    assert "make rekey twice" in (project / "AGENTS.md").read_text()
    assert developer.read("promote", "--list", *here) == []


def test_another_package_adds_a_source_by_entry_point(machine):
    adapter = """
        from umwelten import SessionFile, SessionSource, SourceMessage

        class Notes(SessionSource):
            name = "notes"

            def roots(self, home, environ):
                return [home / "notes"]

            def find(self, root):
                return map(SessionFile.of, root.glob("*.txt"))

            def read(self, session):
                return (SourceMessage("user", str(1 / len(line.strip())) + line) for line in open(session.path))
    """
    points = "[umwelten.session_sources]\nnotes = notes_source:Notes\nbroken = absent:Source\n"
    packages = {
        "notes_source.py": adapter,
        "notes-1.dist-info/entry_points.txt": points,
        "notes-1.dist-info/METADATA": "Name: notes",
    }
    put(machine.home / "notes", {"monday.txt": " a pelican\n\n"})

    searched = machine.run("search", "pelican", "--json", env={"PYTHONPATH": str(put(machine.home / "site", packages))})

    [hit] = json.loads(searched.out)
    assert hit["id"] == "notes:monday"
    assert "ZeroDivisionError" in str(hit["problems"])
    assert "The session source broken is left out" in searched.err
