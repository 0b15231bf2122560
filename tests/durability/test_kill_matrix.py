"""SIGKILL before, inside and after each step of a turn that calls three tools."""

import itertools
import json
import sys
from collections import Counter

import pytest

from tests.support.machine import ROOT
from tests.support.waiting import until
from umwelten.testing import Call

TOOLS = {2: ("look", "read"), 4: ("put", "idempotent"), 6: ("pay", "once")}
MOMENTS = [
    "before start",
    *(f"{when} step {number}" for number in range(1, 8) for when in ("before", "inside", "after")),
    "before delivery",
    "after delivery",
]
VICTIMS = ("command", "worker", "server", "server and its database")
IN_CI = {
    "command": ("before start", "inside step 1", "inside step 6", "before delivery"),
    "worker": ("inside step 2", "after step 3", "inside step 6"),
    "server": ("inside step 3", "inside step 6"),
    "server and its database": ("inside step 6", "after step 6"),
}
CASES = [
    pytest.param(victim, moment, marks=[] if moment in IN_CI[victim] else [pytest.mark.full])
    for victim, moment in itertools.product(VICTIMS, MOMENTS)
    if (victim, moment) != ("worker", "before start")  # a worker starts no Tasks of its own
]

HANDLER = """
import time
from pathlib import Path
from umwelten import ToolContext

def handler(context: ToolContext) -> str:
    home = Path.home()
    with (home / "effects").open("a") as effects:
        print("{name}", context.idempotency_key, file=effects)
    if {pauses} and not (home / "paused").exists():
        (home / "paused").touch()
        while not (home / "go").exists():
            time.sleep(0.01)
    return "{name} done"
"""


def start_paused(machine, moment, *arguments):
    process = machine.spawn(sys.executable, "-P", ROOT / "tests/support/paused.py", moment, *arguments)
    until(lambda: (machine.home / "paused").exists() or process.poll() is not None, moment)
    assert (machine.home / "paused").exists(), process.err
    return process


def prepare(machine, moment):
    def script(request):
        step = 2 * len(request.results) + 1
        if moment == f"inside step {step}" and not (machine.home / "paused").exists():
            (machine.home / "paused").touch()
            until((machine.home / "go").exists)
        return Call(TOOLS[step + 1][0]) if step < 7 else " | ".join(request.results)

    for step, (name, effect) in TOOLS.items():
        machine.tool(name, HANDLER.format(name=name, pauses=moment == f"inside step {step}"), effect)
    return machine.model(script)


def take_turn(machine, victim, moment):
    turn = ("habitat", "--session", "s", "Go.")
    if victim == "worker":
        start_paused(machine, "before start", *turn).crash()
        (machine.home / "paused").unlink()
    process = start_paused(machine, moment, *(["worker"] if victim == "worker" else turn))
    if victim in ("command", "worker"):
        process.crash()
        process = machine.start("worker")
    elif victim == "server":
        machine.kill("server")
    else:
        with machine.outage():
            for file in machine.temporal.glob("temporal.db*"):
                file.unlink()
    (machine.home / "go").touch()
    if victim.startswith("server"):
        return process.finish().out.strip()
    if moment != "after delivery":
        until(lambda: " completed: " in process.err, "the worker to finish the Task")
    return None


@pytest.mark.parametrize(("victim", "moment"), CASES)
def test_the_turn_ends_with_its_answer_and_nothing_finished_is_repeated(machine, victim, moment):
    model = prepare(machine, moment)

    printed = take_turn(machine, victim, moment)

    [task] = machine.tasks()
    # Only a step whose own process died in the middle of it may run again, and never the `once` tool.
    cut_off = int(moment[-1]) if moment.startswith("inside") and not victim.startswith("server") else None
    assert task["state"] == "completed"
    assert printed in (None, task["answer"])
    look, put, pay = task["answer"].split(" | ")
    assert (look, put) == ("look done", "put done")
    assert ("outcome of this call is unknown" in pay) if cut_off == 6 else (pay == "pay done")

    runs = Counter(2 * len(request.results) + 1 for request in model.requests)
    effects = (machine.home / "effects").read_text().splitlines()
    runs.update({step: sum(line.startswith(name) for line in effects) for step, (name, _) in TOOLS.items()})
    assert runs == {step: 2 if step == cut_off != 6 else 1 for step in range(1, 8)}
    assert len(set(effects)) == 3, "a tool that runs again gets the same key"

    transcript = machine.transcript("s")
    assert [line["type"] for line in transcript] == ["user", "assistant"] * 4
    assert transcript[-1]["message"]["content"] == task["answer"]


@pytest.mark.full
def test_the_matrix_can_fail_for_without_its_step_records_a_once_tool_runs_twice(machine):
    prepare(machine, "inside step 6")
    start_paused(machine, "inside step 6", "habitat", "Go.").crash()
    forget = """
        import sqlite3
        with sqlite3.connect("habitats/.umwelten/store/store.db") as store:
            store.execute("UPDATE steps SET state = 'pending' WHERE state = 'running'")
    """
    machine.python(forget).finish()

    task = json.loads(machine.run("tasks", "wait", machine.tasks()[0]["id"], "--json").out)

    assert task["answer"].endswith("pay done")
    assert (machine.home / "effects").read_text().count("pay") == 2
