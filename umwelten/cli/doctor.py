"""`umwelten doctor`."""

import asyncio
import contextlib
import logging
import os
import shutil
import sys
from collections.abc import Awaitable, Callable
from dataclasses import asdict, dataclass

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli.common import DEFAULT_WORK_DIR, AsJson, WorkDir, command_group, print_json
from umwelten.core.models import embedded
from umwelten.core.models.choice import Wish, list_models
from umwelten.core.models.providers import EMBEDDED, find_provider
from umwelten.core.models.resolve import runner_for
from umwelten.core.store import reports, tasks
from umwelten.habitat.agents.roster import existing_project_of
from umwelten.habitat.composition import Composition
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.model_choice import model_choice
from umwelten.habitat.persona import load_stimulus
from umwelten.habitat.routing import broken_routes, route_for
from umwelten.habitat.schedules import read_schedules
from umwelten.habitat.tools.sandbox import bubblewrap
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import temporal_client
from umwelten.infra.errors import ConfigError, ServiceError, UmweltenError
from umwelten.infra.programs import TEMPORAL
from umwelten.infra.settings import settings

MIN_FREE_BYTES = 500 * 10**6

commands = command_group()


@dataclass(frozen=True)
class Finding:
    check: str
    ok: bool
    detail: str


@commands.command()
def doctor(work_dir: WorkDir = None, as_json: AsJson = False) -> None:
    """Check this machine and a Habitat. It calls no model, and exits with 1 if something is wrong."""
    logging.disable(logging.WARNING)  # each problem is reported once, below
    directory = WorkDirectory.locate(work_dir, None, "HABITAT", DEFAULT_WORK_DIR)
    checks = {
        "disk": _disk,
        "temporal": _temporal,
        "habitat": _habitat,
        "tools": _tools,
        "bash": _bash,
        "store": _store,
        "model": _model,
    }
    with contextlib.redirect_stdout(sys.stderr):  # a tool may print as it loads
        findings = [asyncio.run(_run(name, check, directory)) for name, check in checks.items()]
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        for finding in findings:
            print(harmless(f"{'ok' if finding.ok else 'PROBLEM':<9}{finding.check:<10}{finding.detail}"))
    if not all(finding.ok for finding in findings):
        raise typer.Exit(1)


async def _run(name: str, check: Callable[[WorkDirectory], Awaitable[str]], directory: WorkDirectory) -> Finding:
    try:
        return Finding(name, True, await check(directory))
    except (UmweltenError, OSError) as error:
        return Finding(name, False, str(error))


async def _disk(directory: WorkDirectory) -> str:
    free = []
    for wanted in (settings().home, settings().cache, directory.root):
        existing = next(path for path in (wanted, *wanted.parents) if path.exists())
        if not existing.is_dir() or not os.access(existing, os.W_OK):
            raise ConfigError(f"{existing} is not a folder that you can write to")
        free.append(shutil.disk_usage(existing).free)
        if free[-1] < MIN_FREE_BYTES:
            raise ServiceError(f"{existing} has only {free[-1] // 10**6} MB free")
    return f"{min(free) / 1e9:.0f} GB free"


async def _temporal(_: WorkDirectory) -> str:
    if not settings().temporal_address and TEMPORAL.find() is None:
        return f"not here yet; the first turn downloads it (about {TEMPORAL.megabytes} MB)"
    await temporal_client.connect()
    return f"answers at {await temporal_client.locate()}"


async def _habitat(directory: WorkDirectory) -> str:
    if not directory.root.exists():
        return f"{directory.root} is created on first use"
    load_stimulus(directory, [])
    directory.environ()
    route_for(directory, "discord:0")  # which reads both routing files
    config = directory.config()
    problems = [*read_schedules(directory).problems, *broken_routes(directory)]
    missing = [each.name for each in config.required_secrets if each.required and not directory.secret(each.name)]
    problems += [f"the secret {name} is required and not set" for name in missing]
    for agent in config.agents:
        try:
            if agent.kind == "repo":
                existing_project_of(directory, agent)
        except ConfigError as error:
            problems.append(str(error))
    if problems:
        raise ConfigError("; ".join(problems))
    return str(directory.root)


async def _bash(directory: WorkDirectory) -> str:
    if not directory.config().sandbox.enabled:
        return "not confined, as config.json says"
    return "confined by bubblewrap" if bubblewrap() else "not confined, for bubblewrap is missing or does not work here"


async def _tools(directory: WorkDirectory) -> str:
    composition = Composition(directory)
    found = composition.current()
    composition.close()
    idle = [each for each in read_schedules(directory).schedules.values() if each.tool and each.tool not in found.tools]
    if problems := [
        *found.problems,
        *(f"the schedule {each.name} calls {each.tool}, which is no tool" for each in idle),
    ]:
        raise ConfigError("; ".join(problems))
    added = [name for name, tool in found.tools.items() if not tool._is_built_in]
    skills = [f"the skill {skill.name}" for skill in found.skills]
    return ", ".join([f"{len(found.tools) - len(added)} built in", *added, *skills])


async def _store(directory: WorkDirectory) -> str:
    if not directory.store_folder.exists():
        return "created on first use"
    database = (await HabitatHost.open(directory)).database
    unfinished = [await database.read(reports.describe, each) for each in await database.read(tasks.undelivered)]
    waiting = [f"; Task {task.id} waits for {task.waiting_for}" for task in unfinished if task.waiting_for]
    return database.name + "".join(waiting[:5])


async def _model(directory: WorkDirectory) -> str:
    choice, environ = model_choice(directory, Wish("the command", None, None)), directory.environ()
    if choice.provider == EMBEDDED:
        name = choice.name or settings().embedded_model or f"{embedded.PREFERRED}, about {embedded.PREFERRED_SIZE}"
        return f"the embedded one ({name}), downloaded on first use; {choice.reason}"
    model, provider = f"{choice.provider}:{choice.name}", find_provider(choice.provider)
    runner_for(model, environ)
    if provider.local:
        offered = list_models(provider, environ)
        if offered and not {choice.name, f"{choice.name}:latest"} & set(offered):
            raise ConfigError(f"{provider.name} has no model {choice.name}; it has {', '.join(offered[:10])}")
    return f"{model}; {choice.reason}"
