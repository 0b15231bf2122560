"""`umwelten tasks`."""

import asyncio
import json
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.table import Table
from rich.text import Text

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import reserve_stdout
from umwelten.channels.terminal.text import dollars, harmless, spend_line
from umwelten.cli.common import DEFAULT_WORK_DIR, AsJson, SessionsDir, command_group, report
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Host, plain_host
from umwelten.core.store import reports
from umwelten.core.task import OPEN_STATES, Task, checked_id
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.settings import settings

commands = command_group()
tasks = command_group("List, show, wait for and cancel Tasks. An id may be shortened to its beginning.")
commands.add_typer(tasks, name="tasks")

TaskId = Annotated[str, typer.Argument(metavar="ID")]
Where = Annotated[
    Path | None,
    typer.Option(
        "--work-dir",
        "-w",
        metavar="DIR",
        help="A Habitat's folder. [default: ~/habitats, and Tasks of no Habitat]",
    ),
]


@tasks.command("list")
def list_tasks(
    work_dir: Where = None,
    session: Annotated[str | None, typer.Option(metavar="ID", help="Only this session's.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="At most this many. [default: 50, or all as JSON]")] = None,
    as_json: AsJson = False,
) -> None:
    """List Tasks, newest first."""
    most = limit or (None if as_json else 50)

    async def gather() -> list[Task]:
        return [
            task for host in await _hosts(work_dir) for task in await host.database.read(reports.newest, most, session)
        ]

    found = sorted(asyncio.run(gather()), key=lambda task: task.created_at, reverse=True)[:most]
    if as_json:
        print(json.dumps([task.model_dump(mode="json") for task in found], indent=2))
    elif found:
        _print_table(found)
    else:
        report("There are no Tasks.")


@tasks.command()
def show(task_id: TaskId, work_dir: Where = None, as_json: AsJson = False) -> None:
    """Show a Task with its steps, and what it waits for."""

    async def describe() -> Task:
        return await (await _find(task_id, work_dir)).describe()

    task = asyncio.run(describe())
    print(task.model_dump_json(indent=2) if as_json else harmless(_details(task)))


@tasks.command()
def wait(task_id: TaskId, work_dir: Where = None, sessions_dir: SessionsDir = None, as_json: AsJson = False) -> None:
    """Wait for a Task and print its answer, running it here if its process is gone.

    Exits with 1 if the Task failed or was canceled.
    """
    out = Console(file=reserve_stdout())

    async def finish() -> Task:
        handle = await _find(task_id, work_dir, sessions_dir)
        await handle.adopt()
        await handle.wait()
        return await handle.describe()

    task = asyncio.run(finish())
    if as_json:
        print(task.model_dump_json(indent=2), file=out.file, flush=True)
    elif task.answer is not None:
        print_markdown(out, task.answer)
    if task.state != "completed":
        report(task.error or f"Task {task.id} was canceled")
        raise typer.Exit(1)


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


async def _hosts(work_dir: Path | None, sessions_dir: Path | None = None) -> list[Host]:
    """The stores to look in. Looking creates none."""
    directory = WorkDirectory.locate(work_dir, sessions_dir, "HABITAT", DEFAULT_WORK_DIR)
    if work_dir and not directory.root.is_dir():
        raise ConfigError(f"There is no Habitat at {directory.root}")
    hosts: list[Host] = [await HabitatHost.open(directory)] if directory.store_folder.exists() else []
    if work_dir is None and (settings().database_url or (settings().home / "store").exists()):
        hosts.append(await plain_host())
    return hosts


async def _find(prefix: str, work_dir: Path | None, sessions_dir: Path | None = None) -> TaskHandle:
    checked_id("A Task id", prefix)
    found = [
        TaskHandle(host, task_id)
        for host in await _hosts(work_dir, sessions_dir)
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


def _details(task: Task) -> str:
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
        lines.append(f"{step.number:>3}  {step.kind} {one_line(step.name, 80)} ({took}{attempts})")
    return "\n".join(lines + ([] if task.answer is None else ["", "Answer", task.answer]))
