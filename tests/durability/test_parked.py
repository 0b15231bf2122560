"""A Task that waits for approval needs no process, and a Dialogue outlives its own."""

import json
import threading

import pytest

from tests.support.waiting import until
from umwelten.testing import Call

PAY = """
from pathlib import Path

def handler(amount: int) -> str:
    with (Path.home() / "payments").open("a") as payments:
        print(amount, file=payments)
    return "paid"
"""
WAITING = """
    import asyncio
    from umwelten import Habitat

    async def main():
        chat = await (await Habitat.create("habitats")).create_interaction("s")
        print((await (await chat.send("Pay.")).result()).content)

    asyncio.run(main())
"""


@pytest.fixture
def model(machine):
    machine.tool("pay", PAY)
    machine.write("config.json", '{"approvals": {"pay": "ask"}}')
    return machine.model(lambda request: request.results[0] if request.results else Call("pay", {"amount": 5}))


def parked(machine):
    return until(lambda: [task for task in machine.tasks() if task["state"] == "input-required"])[0]


def payments(machine):
    return file.read_text() if (file := machine.home / "payments").exists() else ""


@pytest.mark.parametrize("loses_database", [False, True])
def test_a_parked_task_survives_killing_every_process_and_then_runs_its_tool_once(
    either_store, machine, model, loses_database
):
    script = machine.python(WAITING)
    task = parked(machine)
    script.crash()
    with machine.outage():
        for file in machine.temporal.glob("temporal.db*") if loses_database else ():
            file.unlink()
    assert (machine.tasks()[0]["approvals"][0]["arguments"], payments(machine)) == ({"amount": 5}, "")

    both = [machine.start("tasks", "approve", task["id"]) for _ in range(2)]

    assert sorted((each.finish(None).returncode, each.out) for each in both) == [(0, "paid\n"), (1, "")]
    assert (payments(machine), len(model.requests)) == ("5\n", 2)


def test_a_command_decides_for_a_program_that_is_waiting(machine, model):
    script = machine.python(WAITING)
    task = parked(machine)

    assert "has no call at step 9" in machine.run("tasks", "approve", task["id"], "--step", "9", expect=1).err
    machine.run("tasks", "deny", task["id"], "--reason", "Not today.")

    assert script.finish().out.endswith("did not approve it. Not today.\n")
    assert payments(machine) == ""


def test_a_one_shot_leaves_it_parked_others_leave_it_alone_and_a_changed_rule_does_not_run_it(machine, model):
    left = machine.run("habitat", "--session", "s", "Pay.", expect=3)
    machine.write("config.json", "{}")
    worker = machine.start("worker")
    until(lambda: "Working for" in worker.err)
    task = parked(machine)

    assert f'pay needs approval: {{"amount": 5}}\n  umwelten tasks approve {task["id"]} --step 2' in left.err
    assert "pay needs approval" in machine.run("tasks", "show", task["id"]).out
    assert payments(machine) == ""
    machine.run("tasks", "approve", task["id"], "--step", "2")
    assert machine.run("tasks", "wait", task["id"]).out == "paid\n"
    assert payments(machine) == "5\n"


def test_the_next_message_in_a_later_process_denies_it(machine, model):
    machine.run("habitat", "--session", "s", "Pay.", expect=3)
    machine.model(["Very well.", "Hello."])

    assert machine.run("habitat", "--session", "s", "Forget it.").out == "Hello.\n"
    assert ([task["state"] for task in machine.tasks()], payments(machine)) == (["completed"] * 2, "")


def test_a_scripts_task_is_approved_from_outside_and_goes_on_when_the_script_is_back(machine, model):
    program = """
        import sys
        from umwelten import Interaction, Stimulus, run_sync, tool

        @tool(needs_approval=True)
        def pay(amount: int) -> str:
            return f"paid {amount}"

        chat = Interaction("vllm:model", Stimulus(tools=[pay]), id="s")
        print(run_sync(run_sync(chat.resume())[0].result()) if sys.argv[1:] else chat.chat_sync("Pay."))
    """
    assert "ApprovalRequired" in machine.python(program).finish(1).err

    assert "the program that started it" in machine.run("tasks", "approve", parked(machine)["id"]).err

    assert machine.python(program, "again").finish().out == "paid 5\n"


CONVERSE = (
    "converse",
    "Soup",
    "--persona",
    "A=You cook.",
    "--persona",
    "B=You eat.",
    "--max-turns",
    "5",
    "--session-id",
    "d",
    "--json",
)


@pytest.mark.parametrize("heir", ["the same command", "a worker", "the same command on a new Temporal"])
def test_a_dialogue_that_is_killed_mid_way_resumes_without_a_repeated_turn(either_store, machine, heir):
    killed = threading.Event()

    def script(request):
        name = "A" if "You cook" in request.system else "B"
        turn = f"{name}{len(request.messages) // 2}"
        asked.append(turn)
        if turn == "A2":
            killed.wait(60)
        return turn

    asked = []
    machine.model(script)
    first = machine.start(*CONVERSE)
    until(lambda: "A2" in asked)
    first.crash()
    if "new Temporal" in heir:
        with machine.outage():
            for file in machine.temporal.glob("temporal.db*"):
                file.unlink()
    killed.set()
    if heir == "a worker":
        machine.start("worker")
        until(lambda: len(machine.transcript("d")) == 6)

    result = json.loads(machine.run(*CONVERSE).out)

    assert [entry["text"] for entry in result["entries"][1:]] == ["A1", "B1", "A2", "B2", "A3"]
    assert asked == ["A1", "B1", "A2", "A2", "B2", "A3"], "only the request that was cut off is made again"


def test_a_parked_run_is_finished_by_the_command_that_it_names_or_passed_over_without_its_tools(machine):
    machine.model(lambda r: "Fine." if r.prompt != "Pay." else r.results[0] if r.results else Call("pay"))
    tools = machine.write(
        "mine.py", "from umwelten import tool\n@tool(needs_approval=True)\ndef pay():\n    return 'paid'"
    )
    run = ("run", "--session", "s")
    machine.run(*run, "--tools", tools, "Pay.", expect=3)

    assert (
        "`umwelten run --session s` with the same --tools" in machine.run("tasks", "approve", parked(machine)["id"]).err
    )
    assert machine.run(*run, "--tools", tools).out == "paid\n"
    machine.run(*run, "--tools", tools, "Pay.", expect=3)
    assert machine.run(*run, "Never mind.").out == "Fine.\n"
