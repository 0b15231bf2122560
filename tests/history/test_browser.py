"""The Exploration Browser, under Textual's pilot."""

import contextlib

import pexpect

from tests.history.writing import KEY, claude, result, use
from tests.support.machine import UMWELTEN
from tests.support.scholar import scholar
from tests.tui.person import Person
from umwelten import Knowledge
from umwelten.channels.browser.app import Browser
from umwelten.testing import ScriptedModel


@contextlib.asynccontextmanager
async def browsing(project, model, **options):
    app = Browser(Knowledge(project, model=model), {"project": project}, since="30d", **options)
    async with app.run_test(size=(120, 40)) as pilot:
        yield Person(pilot, None)


async def test_a_person_searches_reads_digests_asks_promotes_and_saves(engine, home, project):
    chatter = [f"Remark {number}" for number in range(100)]
    claude(home, "auth", f"Fix [bold]login[/] {KEY}", *chatter, "FACT: Always pin the issuer.", cwd=project, days=2)
    claude(
        home, "cart", "Add a cart", [use("Read", "a")], [result("a", "x " * 900 + "the issuer of cards")], cwd=project
    )
    claude(home, "old", "Ancient work", cwd=project, days=60)

    async with browsing(project, model := ScriptedModel(scholar)) as person:
        await person.sees("Fix [bold]login[/] [secret]", "Add a cart", "User #0", without=["Ancient"])
        person.press("w")
        await person.sees("Ancient", "Everywhere")
        person.press("slash", *"issuer", "enter")
        await person.sees("All that was found · 2 sessions", "#101 to #101 of 102", without=["Ancient"])
        person.press("left_square_bracket")
        await person.sees("Remark 60")
        person.press("down")
        await person.sees("#2 to #2 of 3", "the issuer of cards")

        person.press("up", "d")
        await person.sees("12 calls to scripted:model")
        assert model.requests == []
        person.press("enter")
        await person.sees("Digested 1 of 1", "All of it")

        person.press("up", "a")
        await person.sees("About issuer (2 sessions)")
        person.press(*"What to pin", "enter")
        await person.sees("[^1] claude-code:auth #101: FACT: Always pin the issuer.")
        person.press("p")
        await person.sees("+++ b/AGENTS.md", "+- FACT: Always pin the issuer.")
        assert not (project / "AGENTS.md").exists()
        person.press("ctrl+s")
        await person.sees("Wrote")
        person.press("s")
        await person.sees("The Exploration's name")
        person.press("enter")
        await person.sees("Saved in")

    assert "- FACT: Always pin the issuer.\n" in (project / "AGENTS.md").read_text()
    assert len(Knowledge(project).exploration("issuer").sessions) == 2


async def test_nothing_to_show_and_a_failing_model_are_said_and_the_browser_goes_on(engine, home, project):
    async with browsing(project, ScriptedModel(scholar)) as person:
        await person.sees("No sessions here")
        person.press("d", "a", "p", "n", "t")
        claude(home, "late", "UNREADABLE words", cwd=project)
        person.press("slash", *"words", "enter")
        await person.sees("User #0")
        person.press("a")
        await person.sees("About UNREADABLE")
        person.press(*"Why", "enter")
        await person.sees("HTTP 400", "User #0")
        person.press("slash", *" zebra")
        await person.sees("No session matches", without=["User #0"])


def test_a_search_on_a_real_terminal_opens_the_browser_at_its_match(machine):
    claude(machine.home, "auth", "Begin.", "The issuer was wrong.")

    with pexpect.spawn(
        UMWELTEN, ["search", "issuer"], env=machine.env | {"TERM": "xterm"}, cwd=machine.home, timeout=60
    ) as terminal:
        terminal.expect_exact("#1 to #1 of 2")
        terminal.send("q")
        terminal.expect(pexpect.EOF)

    assert terminal.exitstatus == 0
