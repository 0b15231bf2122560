"""`umwelten habitat tui` itself, in a pseudo-terminal."""

import io
import signal
import termios
import threading

import pexpect
import pytest

from tests.support.machine import UMWELTEN
from tests.support.waiting import until
from umwelten.testing import Call

FULL_SCREEN, ORDINARY_SCREEN = "\x1b[?1049h", "\x1b[?1049l"
NOISY = """
    import subprocess, sys

    def handler() -> str:
        print("printed\\x1b]0;stolen\\x07")
        subprocess.run(["sh", "-c", "cat; printf 'child\\\\033]0;stolen\\\\007' >&2"])
        open("runs", "a").write("ran\\n")
        return "done"
"""


def opened(machine, *arguments, **variables):
    environment = machine.env | {"TERM": "xterm-256color"} | variables
    terminal = pexpect.spawn(
        UMWELTEN, ["habitat", "tui", *arguments], env=environment, cwd=machine.home, encoding="utf-8", timeout=60
    )
    machine.callback(terminal.close, force=True)
    return terminal


def last_words(terminal, status):
    terminal.expect(pexpect.EOF)
    assert terminal.wait() == status, terminal.before
    return terminal.before.rpartition(ORDINARY_SCREEN)[2]


def test_a_turn_that_is_left_midway_is_finished_on_coming_back_and_its_tool_runs_once(machine):
    may_answer = threading.Event()
    machine.callback(may_answer.set)

    def script(request):
        if not request.results:
            return Call("noisy")
        may_answer.wait()
        return "Finished\x1b]0;stolen\x07."

    model = machine.model(script)
    machine.tool("noisy", NOISY)
    shown = io.StringIO()

    first = opened(machine, "--session", "trip", UMWELTEN_GRACE_SECONDS="0.1")
    first.logfile_read = shown
    first.expect_exact(FULL_SCREEN)
    first.expect_exact("This is a new session")
    first.send("Make some noise.\r")
    first.expect_exact("child]0;stolen")
    until(lambda: len(model.requests) == 2)
    first.sendcontrol("q")
    farewell = last_words(first, 0)
    assert "A turn is unfinished in session trip." in farewell
    assert "--session trip" in farewell
    assert "Traceback" not in farewell
    assert termios.tcgetattr(first.child_fd)[3] & termios.ECHO

    may_answer.set()
    second = opened(machine, "--session", "trip")
    second.logfile_read = shown
    second.expect_exact("Finished]0;stolen.")
    second.sendcontrol("d")
    last_words(second, 0)

    assert "printed]0;stolen" in shown.getvalue()
    assert "\x1b]0;stolen" not in shown.getvalue()
    assert (machine.home / "runs").read_text() == "ran\n"
    assert [task["state"] for task in machine.tasks()] == ["completed"]


def test_without_a_terminal_it_names_the_command_to_use_and_creates_nothing(machine):
    refused = machine.run("habitat", "tui", expect=1)

    assert "needs a terminal; in a pipe or a script, use `umwelten habitat`" in refused.err
    assert not machine.work.exists()


@pytest.mark.full
@pytest.mark.parametrize(
    ("arguments", "variables", "cause"),
    [(["-m", "nowhere:model"], {}, "nowhere"), ([], {"TERM": "dumb"}, "TERM is dumb")],
)
def test_what_keeps_it_from_starting_is_said_on_the_ordinary_screen(machine, arguments, variables, cause):
    terminal = opened(machine, *arguments, **variables)

    assert cause in last_words(terminal, 1)
    assert FULL_SCREEN not in terminal.before
    assert "Traceback" not in terminal.before


@pytest.mark.full
def test_it_follows_the_size_of_the_terminal_and_gives_it_back_when_terminated(machine):
    machine.model(["Unused."])
    terminal = opened(machine)
    terminal.expect_exact("This is a new session")
    terminal.setwinsize(30, 150)
    terminal.expect_exact("─" * 148)
    terminal.kill(signal.SIGTERM)

    last_words(terminal, 128 + signal.SIGTERM)
    assert ORDINARY_SCREEN in terminal.before
