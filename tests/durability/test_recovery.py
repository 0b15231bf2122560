"""What happens to a Task when processes die, stall or leave, beyond the kill matrix."""

import asyncio
import json
import shutil
import signal
import time

import psutil
import pytest
from temporalio.client import Client

from tests.support.waiting import until
from umwelten.testing import Call

SLOW = """
import time
from pathlib import Path

def handler() -> str:
    with (Path.home() / "effects").open("a") as effects:
        print("ran", file=effects)
    while not (Path.home() / "go").exists():
        time.sleep(0.01)
    (Path.home() / "returned").touch()
    return "the real result"
"""


def call_then_report(request):
    if request.prompt != "Go.":
        return f"Answer to {request.prompt}"
    return request.results[0] if request.results else Call("slow")


@pytest.fixture
def in_the_tool(machine):
    """Starts a turn, and gives its process once that is inside a slow `once` tool."""
    machine.tool("slow", SLOW)
    machine.model(call_then_report)

    def start(**options):
        process = machine.start("habitat", "--session", "s", "Go.", **options)
        until(lambda: (machine.home / "effects").exists() and runs(machine), "the tool to start")
        return process

    return start


def runs(machine):
    return (machine.home / "effects").read_text().count("ran")


def test_a_slow_tool_that_succeeds_during_a_server_outage_keeps_its_real_result(machine, in_the_tool):
    process = in_the_tool()

    with machine.outage():
        (machine.home / "go").touch()
        until(lambda: machine.tasks()[0]["steps"][1]["state"] == "done", "the result to be stored")

    assert process.finish().out == "the real result\n"
    assert runs(machine) == 1


def test_a_tool_that_outlasts_an_outage_is_joined_by_the_retry_and_not_called_unknown(machine, in_the_tool):
    process = in_the_tool()
    task_id = machine.tasks()[0]["id"]

    async def attempt():
        workflow = (await Client.connect(machine.address())).get_workflow_handle(task_id)
        return max((each.attempt for each in (await workflow.describe()).raw_description.pending_activities), default=0)

    process.send_signal(signal.SIGSTOP)  # no heartbeats, so that Temporal is sure to give the attempt up
    machine.kill("server")
    machine.run("up")
    until(lambda: asyncio.run(attempt()) > 1, "Temporal to retry the activity")
    process.send_signal(signal.SIGCONT)
    machine.tasks()
    (machine.home / "go").touch()

    assert process.finish().out == "the real result\n"
    assert runs(machine) == 1


def test_the_next_habitat_command_names_the_unfinished_task_and_finishes_it(either_store, machine, in_the_tool):
    in_the_tool().crash()
    [left] = machine.tasks()
    assert left["state"] == "working"
    assert "vllm:model" in left["waiting_for"]
    assert "slow" in left["waiting_for"]

    second = machine.run("habitat", "something else")

    assert second.out == "Answer to something else\n"
    assert f'Task {left["id"]} ("Go.", session s) was interrupted' in second.err
    assert "outcome of this call is unknown" in second.err
    assert [task["state"] for task in machine.tasks()] == ["completed", "completed"]
    assert runs(machine) == 1


def test_a_process_that_knows_nothing_of_the_model_finishes_the_task_at_its_recorded_address(machine, in_the_tool):
    in_the_tool().crash()
    for name in ("VLLM_BASE_URL", "HABITAT_PROVIDER", "HABITAT_MODEL"):
        del machine.env[name]

    assert "outcome of this call is unknown" in machine.run("tasks", "wait", machine.tasks()[0]["id"][:8]).out


def test_the_programs_of_a_tool_whose_worker_died_are_ended(machine):
    code = """
        from umwelten import ToolContext

        def handler(context: ToolContext) -> str:
            return context.run(["sh", "-c", "sleep 600 & echo $! > ~/child.tmp; mv ~/child.tmp ~/child; wait"]).stdout
    """
    machine.tool("slow", code)
    machine.model(call_then_report)
    process = machine.start("habitat", "Go.")
    until((machine.home / "child").exists)
    grandchild = psutil.Process(int((machine.home / "child").read_text()))
    process.crash()
    assert grandchild.is_running()

    assert "unknown" in machine.run("tasks", "wait", machine.tasks()[0]["id"]).out

    until(lambda: not grandchild.is_running() or grandchild.status() == psutil.STATUS_ZOMBIE)


def test_a_paused_process_loses_its_task_when_its_lease_lapses_and_cannot_undo_the_outcome(machine, in_the_tool):
    process = in_the_tool(env={"UMWELTEN_LEASE_SECONDS": "2"})
    process.send_signal(signal.SIGSTOP)

    adopted = machine.run("tasks", "wait", machine.tasks()[0]["id"]).out
    (machine.home / "go").touch()
    process.send_signal(signal.SIGCONT)

    assert "unknown" in adopted
    assert process.finish().out == adopted
    assert len(machine.transcript("s")) == 4
    assert runs(machine) == 1


def test_a_living_process_keeps_its_task_however_late_its_lease_is(machine):
    code = """
        import ctypes
        from pathlib import Path

        def handler() -> str:
            (Path.home() / "effects").write_text("ran")
            ctypes.PyDLL(None).sleep(6)  # holds the GIL, so no thread can renew or heartbeat
            return "the real result"
    """
    machine.tool("slow", code)
    machine.model(call_then_report)
    worker = machine.start("worker")
    until(lambda: "Working for" in worker.err)

    assert machine.run("habitat", "Go.", env={"UMWELTEN_LEASE_SECONDS": "0.5"}).out == "the real result\n"
    assert "interrupted" not in worker.err


def test_sigterm_lets_a_worker_finish_its_running_tool_and_leaves_the_rest_to_the_next(machine):
    machine.tool("slow", SLOW)
    first = []

    def script(request):
        if not first:
            first.append(request)
            until((machine.home / "crashed").exists)
        return call_then_report(request)

    machine.model(script)
    process = machine.start("habitat", "Go.")
    until(lambda: first)
    process.crash()
    (machine.home / "crashed").touch()
    worker = machine.start("worker", env={"UMWELTEN_GRACE_SECONDS": "60"})
    until(lambda: (machine.home / "effects").exists() and runs(machine))

    worker.terminate()
    until(lambda: "Waiting up to" in worker.err)
    (machine.home / "go").touch()
    worker.finish()

    [task] = machine.tasks()
    assert task["state"] == "working"
    assert machine.run("tasks", "wait", task["id"]).out == "the real result\n"


def test_a_task_that_kills_every_process_that_runs_it_is_given_up_and_its_session_goes_on(machine):
    machine.tool("slow", "import os\n\ndef handler() -> str:\n    os.kill(os.getpid(), 9)\n", "read")
    machine.model(call_then_report)
    machine.run("habitat", "--session", "s", "Go.", expect=-9)
    task_id = machine.tasks()[0]["id"]

    for _ in range(3):
        machine.run("tasks", "wait", task_id, expect=-9)
    last = machine.run("tasks", "wait", task_id, expect=1)

    assert "restarted 3 times" in last.err
    assert machine.run("habitat", "--session", "s", "again").out == "Answer to again\n"


def test_a_copied_folder_holds_its_open_task_until_a_person_names_it(machine, in_the_tool):
    original = in_the_tool()
    copy = machine.home / "copy"
    original.send_signal(signal.SIGSTOP)  # files are not copied while they change
    shutil.copytree(machine.work, copy)
    original.send_signal(signal.SIGCONT)

    there = machine.run("habitat", "-w", copy, "hello")
    held = machine.tasks("-w", copy)[1]
    assert "copied or moved" in there.err
    assert held["state"] == "working"
    assert "copied or moved" in held["waiting_for"]

    assert "unknown" in machine.run("tasks", "wait", held["id"], "-w", copy).out
    (machine.home / "go").touch()
    assert original.finish().out == "the real result\n"
    assert runs(machine) == 1


@pytest.mark.full
def test_a_worker_still_takes_tasks_over_after_its_folder_was_away(machine, in_the_tool):
    worker = machine.start("worker", env={"UMWELTEN_RECONCILE_SECONDS": "0.1"})
    until(lambda: "Working for" in worker.err)
    away = machine.work.rename(machine.home / "away")
    time.sleep(1)  # ten of its looks
    shutil.rmtree(machine.work, ignore_errors=True)
    away.rename(machine.work)

    in_the_tool().crash()

    until(lambda: machine.tasks()[0]["state"] == "completed", "the worker to finish the Task")
    assert runs(machine) == 1


def test_canceling_a_task_whose_process_is_gone_frees_its_session(machine, in_the_tool):
    in_the_tool().crash()
    shutil.rmtree(machine.work / "tools")

    canceled = json.loads(machine.run("tasks", "cancel", machine.tasks()[0]["id"], "--json").out)

    assert canceled["state"] == "canceled"
    assert "unknown" in machine.transcript("s")[-1]["message"]["content"][0]["content"]
    assert machine.run("habitat", "--session", "s", "again").out == "Answer to again\n"


SCRIPT = """
    import asyncio, os, sys
    from pathlib import Path
    from umwelten import Interaction, Stimulus

    def slow() -> str:
        with open("effects", "a") as effects:
            print("ran", file=effects)
        os.kill(os.getpid(), 9)

    async def main():
        chat = Interaction("vllm:model", Stimulus(tools=[slow]), id="lesson")
        if sys.argv[1] == "resume":
            for task in await chat.resume():
                print((await task.result()).content)
        else:
            print((await chat.chat(sys.argv[1])).content)

    asyncio.run(main())
"""


@pytest.mark.parametrize(("second", "printed"), [("resume", "unknown"), ("next", "Answer to next")])
def test_a_script_that_is_run_again_finishes_the_task_that_it_left(machine, second, printed):
    machine.model(call_then_report)
    machine.python(SCRIPT, "Go.").finish(-9)
    stranger = machine.start("tasks", "wait", machine.tasks()[0]["id"])
    until(lambda: "this process has no tool slow" in stranger.err)

    assert printed in machine.python(SCRIPT, second).finish().out

    assert "unknown" in stranger.finish().out
    assert runs(machine) == 1


def test_a_message_is_kept_when_temporal_cannot_be_reached_and_answered_later(machine):
    machine.model(call_then_report)

    failed = machine.run("habitat", "hello", env={"TEMPORAL_ADDRESS": "127.0.0.1:9"}, expect=1)

    [task] = machine.tasks()
    [line] = failed.err.splitlines()
    assert "TEMPORAL_ADDRESS" in line
    assert task["id"] in line
    assert machine.run("tasks", "wait", task["id"]).out == "Answer to hello\n"


def test_a_turn_goes_on_when_the_server_has_to_come_back_on_another_port(machine, in_the_tool):
    machine.model([Call("slow"), Call("slow"), call_then_report])  # the second call cannot start without Temporal
    process = in_the_tool()
    before = machine.address()

    with machine.outage():
        (machine.temporal / "ports.json").unlink()
    (machine.home / "go").touch()

    assert process.finish().out == "the real result\n"
    assert machine.address() != before


def test_a_turn_goes_on_when_the_server_dies_just_as_its_worker_starts(machine):
    machine.model(["Done."])
    program = """
        import logging
        from umwelten import Interaction
        from umwelten.infra.temporal_server import EMBEDDED_TEMPORAL
        from umwelten.workers import engine

        outages = [EMBEDDED_TEMPORAL.stop]

        def assemble_in_an_outage(*arguments, **options):
            if outages:
                outages.pop()()
            return real(*arguments, **options)

        logging.basicConfig()
        logging.getLogger("umwelten").setLevel(logging.DEBUG)
        real, engine.assemble = engine.assemble, assemble_in_an_outage
        print(Interaction("vllm:model").chat_sync("Go.").content)
    """

    # The reconciler would bring the server back before the worker has given up on it.
    script = machine.python(program, env={"UMWELTEN_RECONCILE_SECONDS": "20"}).finish()

    assert script.out == "Done.\n"
    assert script.err.count("A worker stopped") == 1, "its successor starts at the first try"
