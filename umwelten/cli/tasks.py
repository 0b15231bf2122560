"""`umwelten tasks`."""

import asyncio
import contextlib
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text
from sqlalchemy import Connection

from umwelten.channels.terminal.approving import described, with_commands
from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import reserve_stdout
from umwelten.channels.terminal.text import dollars, harmless, spend_line
from umwelten.cli.common import CANCELED, FAILED, command_group, print_json, report, report_approvals
from umwelten.cli.flags import AsJson, SessionsDir
from umwelten.cli.stores import Where, hosts
from umwelten.core.errors import TaskError
from umwelten.core.events import ApprovalEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.store import jobs, reports
from umwelten.core.store.rows import TASKS
from umwelten.core.store.tasks import root_of
from umwelten.core.task import OPEN_STATES, READING, Task, checked_id
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.processes import login_name

commands = command_group()
tasks = command_group("List, show, wait for, approve, steer and cancel Tasks. An id may be shortened to its beginning.")
commands.add_typer(tasks, name="tasks")

TaskId = Annotated[str, typer.Argument(metavar="ID", help="The Task's id, or its beginning.")]
Step = Annotated[int | None, typer.Option(metavar="N", help="Only the call at this step. [default: all that wait]")]


@tasks.command("list")
def list_tasks(
    work_dir: Where = None,
    session: Annotated[str | None, typer.Option("--session", "-s", metavar="ID", help="Only this session's.")] = None,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="List at most this many. [default: 50, or all as JSON]")
    ] = None,
    everything: Annotated[
        bool, typer.Option("--all", help="Also the model calls of digests, reflections and Probes.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List Tasks, newest first."""
    most = limit or (None if as_json else 50)

    def newest(tx: Connection) -> list[Task]:
        if everything or session is not None:
            return reports.newest(tx, most, session)
        query = TASKS.table.select().where(TASKS.c.channel != READING)
        query = query.order_by(TASKS.c.created_at.desc(), TASKS.c.sequence.desc()).limit(most)
        return [reports.describe(tx, row.id) for row in TASKS.query(tx, query)]

    async def gather() -> list[Task]:
        return [task for host in await hosts(work_dir) for task in await host.database.read(newest)]

    found = sorted(asyncio.run(gather()), key=lambda task: task.created_at, reverse=True)[:most]
    if as_json:
        print_json([task.model_dump(mode="json") for task in found])
    elif found:
        _print_table(found)
    else:
        report("There are no Tasks.")


@tasks.command()
def show(task_id: TaskId, work_dir: Where = None, as_json: AsJson = False) -> None:
    """Show a Task with its steps, and what it waits for."""

    async def describe() -> str:
        handle = await _find(task_id, work_dir)
        task = await handle.describe()
        return task.model_dump_json(indent=2) if as_json else harmless(_details(task, handle._host.work_dir))

    print(asyncio.run(describe()))


@tasks.command()
def wait(task_id: TaskId, work_dir: Where = None, sessions_dir: SessionsDir = None, as_json: AsJson = False) -> None:
    """Wait for a Task and print its answer, running it here if its process is gone.

    Exits with 1 if the Task failed, and with 130 if it was canceled.
    """
    out = Console(file=reserve_stdout())

    async def finish() -> Task:
        handle = await _find(task_id, work_dir, sessions_dir)
        await handle.adopt()
        with contextlib.suppress(TaskError):
            async for event in handle.events():
                if isinstance(event, ApprovalEvent) and event.approval in (await handle.describe()).approvals:
                    report_approvals(handle, [event.approval])
        return await handle.describe()

    _print_outcome(asyncio.run(finish()), out, as_json)


@tasks.command()
def approve(
    task_id: TaskId,
    step: Step = None,
    work_dir: Where = None,
    sessions_dir: SessionsDir = None,
    as_json: AsJson = False,
) -> None:
    """Let a parked tool call run. If the Task's process is gone, it goes on here and its answer is printed."""
    _decide(task_id, step, True, None, (work_dir, sessions_dir), as_json)


@tasks.command()
def deny(
    task_id: TaskId,
    step: Step = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="What the model is told.")] = None,
    work_dir: Where = None,
    sessions_dir: SessionsDir = None,
    as_json: AsJson = False,
) -> None:
    """Refuse a parked tool call. The Task goes on without it, as after `approve`."""
    _decide(task_id, step, False, reason, (work_dir, sessions_dir), as_json)


@tasks.command()
def steer(
    task_id: TaskId,
    message: Annotated[list[str], typer.Argument(metavar="MESSAGE", help="What to add.")],
    work_dir: Where = None,
) -> None:
    """Add a message to a Task that is under way. The model sees it from its next call on."""

    async def send() -> None:
        handle = await _find(task_id, work_dir)
        if not await handle.steer(" ".join(message)):
            raise InputError(f"Task {handle.id} takes no more messages; it is {(await handle.describe()).state}")

    asyncio.run(send())


@tasks.command()
def cancel(task_id: TaskId, work_dir: Where = None, sessions_dir: SessionsDir = None, as_json: AsJson = False) -> None:
    """Stop a Task and all that it started, and wait until it has stopped."""

    async def stop() -> tuple[bool, Task]:
        handle = await _find(task_id, work_dir, sessions_dir)
        was_open = (await handle.describe()).state in OPEN_STATES
        await handle.cancel()
        await handle.wait()
        return was_open, await handle.describe()

    was_open, task = asyncio.run(stop())
    print(
        task.model_dump_json(indent=2)
        if as_json
        else f"Task {task.id} {'is' if was_open else 'was already'} {task.state}."
    )


def _decide(
    task_id: str,
    step: int | None,
    yes: bool,
    reason: str | None,
    places: tuple[Path | None, Path | None],
    as_json: bool,
) -> None:
    out = Console(file=reserve_stdout())

    async def decide() -> Task:
        handle = await _find(task_id, *places)
        by, host = login_name(), handle._host
        decided = await (handle.approve(step, by=by) if yes else handle.deny(step, reason=reason, by=by))
        task = await handle.describe()
        if not decided:
            what = "no call" if step is None else f"no call at step {step}"
            raise InputError(f"Task {task.id} is {task.state}, and has {what} that waits for approval")
        for approval in decided:
            report(described(approval, "is approved" if yes else "is denied"))
        # A sub-agent's answer is of use only to the Task that asked for it.
        handle = TaskHandle(host, root_of(await host.database.read(TASKS.get, task.id)))
        task = await handle.describe()
        if task.state == "working" and await host.database.read(jobs.is_orphan, task.id):
            row = await host.database.read(TASKS.get, task.id)
            if await host.lacks(row.session_id, row.spec):
                report(f"The Task goes on in {task.waiting_for}.")
                return task
            await handle.adopt()
            await handle.wait_for_approvals()
            task = await handle.describe()
        report_approvals(handle, task.approvals)
        return task

    _print_outcome(asyncio.run(decide()), out, as_json)


def _print_outcome(task: Task, out: Console, as_json: bool) -> None:
    if as_json:
        print(task.model_dump_json(indent=2), file=out.file, flush=True)
    elif task.answer is not None:
        print_markdown(out, task.answer)
    if task.state in ("failed", "canceled"):
        report(task.error or f"Task {task.id} was canceled")
        raise typer.Exit(FAILED if task.state == "failed" else CANCELED)


async def _find(prefix: str, work_dir: Path | None, sessions_dir: Path | None = None) -> TaskHandle:
    checked_id("A Task id", prefix)
    found = [
        TaskHandle(host, task_id)
        for host in await hosts(work_dir, sessions_dir)
        for task_id in await host.database.read(reports.ids_starting_with, prefix)
    ]
    if not found:
        raise InputError(f"There is no Task {prefix}" + ("" if work_dir else "; name its Habitat's folder with -w"))
    if len(found) > 1:
        raise InputError(f"Several Tasks begin with {prefix}: {', '.join(each.id for each in found)}")
    return found[0]


def _print_table(found: list[Task]) -> None:
    table = Table(box=None, pad_edge=False)
    for title in ("ID", "STATE", "STARTED", "SESSION", "COST"):
        table.add_column(title, no_wrap=True)
    table.add_column("PROMPT", overflow="ellipsis")
    for task in found:
        started = f"{task.created_at.astimezone():%b %d %H:%M}"
        cost = dollars(task.cost) if task.cost else "?"
        cells = (task.id[:8], task.state, started, task.session_id, cost, one_line(task.prompt, 50))
        table.add_row(*(Text(harmless(cell), no_wrap=True) for cell in cells))
    console = Console()
    console.width = console.width if console.is_terminal else 400
    console.print(table)
    for task in found:
        if task.waiting_for:
            report(f"{task.id[:8]} waits for {task.waiting_for}")


def _details(task: Task, work_dir: Path | None) -> str:
    facts = {
        "Task": task.id,
        "State": task.state,
        "Waits for": task.waiting_for,
        "Habitat": task.habitat,
        "Session": task.session_id,
        "User": task.user_id,
        "Parent": task.parent_task_id,
        "Model": task.model,
        "Started": f"{task.created_at.astimezone():%Y-%m-%d %H:%M:%S}",
        "Used": spend_line(task.token_usage, task.cost),
        "Error": task.error,
    }
    lines = [f"{name:<10} {value}" for name, value in facts.items() if value]
    lines += ["", "Prompt", task.prompt, "", "Steps"]
    for step in task.steps:
        took = step.state if step.seconds is None else f"{step.seconds:.2f} s"
        attempts = f", {step.attempts} attempts" if step.attempts > 1 else ""
        decision = (
            ""
            if step.approved is None
            else f", {'approved' if step.approved else 'denied'} by {step.decided_by or 'the caller'}"
        )
        child = f", Task {step.child_task_id}" if step.child_task_id else ""
        lines.append(f"{step.number:>3}  {step.kind} {one_line(step.name, 80)} ({took}{attempts}{decision}{child})")
    lines += [f"\n{with_commands(approval, work_dir)}" for approval in task.approvals]
    return "\n".join(lines + ([] if task.answer is None else ["", "Answer", task.answer]))
