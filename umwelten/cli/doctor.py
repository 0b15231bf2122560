"""`umwelten doctor`."""

import asyncio
import contextlib
import logging
import os
import shutil
import sys
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import asdict, dataclass

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli.checks import DEFAULT_WORK_DIR
from umwelten.cli.common import command_group, print_json
from umwelten.cli.flags import AsJson, WorkDir
from umwelten.core.models import embedded
from umwelten.core.models.choice import Wish, list_models
from umwelten.core.models.providers import EMBEDDED, find_provider
from umwelten.core.models.resolve import runner_for
from umwelten.core.store import reports, tasks
from umwelten.habitat.agents.roster import existing_project_of
from umwelten.habitat.chats import PLATFORMS, address_of
from umwelten.habitat.composition import Composition
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.model_choice import model_choice
from umwelten.habitat.persona import load_stimulus
from umwelten.habitat.routing import broken_routes, route_for
from umwelten.habitat.schedules import Schedule, read_schedules
from umwelten.habitat.tools.rules import under_rules, usable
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
    warnings: Sequence[str] = ()
    """What may well be meant, and so is no problem."""


@dataclass(frozen=True)
class _Passed:
    detail: str
    warnings: Sequence[str]


Check = Callable[[WorkDirectory], Awaitable[str | _Passed]]


@commands.command()
def doctor(work_dir: WorkDir = None, as_json: AsJson = False) -> None:
    """Check this machine and a Habitat. It calls no model, and exits with 1 if something is wrong."""
    logging.disable(logging.WARNING)  # each problem is reported once, below
    directory = WorkDirectory.locate(work_dir, None, "HABITAT", DEFAULT_WORK_DIR)
    checks: dict[str, Check] = {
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
            for warning in finding.warnings:
                print(harmless(f"{'warning':<9}{finding.check:<10}{warning}"))
    if not all(finding.ok for finding in findings):
        raise typer.Exit(1)


async def _run(name: str, check: Check, directory: WorkDirectory) -> Finding:
    try:
        found = await check(directory)
    except (UmweltenError, OSError) as error:
        return Finding(name, False, str(error))
    return Finding(name, True, found) if isinstance(found, str) else Finding(name, True, found.detail, found.warnings)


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


async def _habitat(directory: WorkDirectory) -> str | _Passed:
    if not directory.root.exists():
        return f"{directory.root} is created on first use"
    load_stimulus(directory, [])
    directory.environ()
    route_for(directory, "discord:0")  # which reads both routing files
    config = directory.config()
    listing = read_schedules(directory)
    problems = [*listing.problems, *broken_routes(directory)]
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
    unsent = (_why_unsent(directory, each) for each in listing.schedules.values())
    return _Passed(str(directory.root), list(filter(None, unsent)))


def _why_unsent(directory: WorkDirectory, schedule: Schedule) -> str | None:
    """A bot elsewhere, or one that is given --token, may still send its answers."""
    if schedule.disabled or not schedule.deliver_to:
        return None
    platform = PLATFORMS[address_of(schedule.deliver_to).platform]
    about = f"the answers of the schedule {schedule.name} will wait for a {platform.title} bot"
    if not directory.secret(platform.token_variable):
        return f"{about}, which has no token; run `umwelten habitat secrets set {platform.token_variable}`"
    return None if platform.is_installed() else f"{about}, which needs the extra {platform.name}"


async def _bash(directory: WorkDirectory) -> str:
    if not directory.config().sandbox.enabled:
        return "not confined, as config.json says"
    return "confined by bubblewrap" if bubblewrap() else "not confined, for bubblewrap is missing or does not work here"


async def _tools(directory: WorkDirectory) -> _Passed:
    """It counts those that an operator's turn gets, as /health does."""
    composition = Composition(directory)
    found = composition.current()
    composition.close()
    allowed = under_rules(found.tools.values(), directory.config(), is_operator=True)
    problems, warnings = [*found.problems], []
    for schedule in (each for each in read_schedules(directory).schedules.values() if each.tool):
        about, tool = f"the schedule {schedule.name} calls {schedule.tool}", allowed.get(str(schedule.tool))
        if schedule.tool not in found.tools:
            problems.append(f"{about}, which is no tool")
        elif schedule.disabled:
            continue
        elif tool is None:
            problems.append(f"{about}, which config.json denies")
        elif tool.needs_approval:
            warnings.append(f'{about}, which will wait for approval each time; see "approvals" in config.json')
    if problems:
        raise ConfigError("; ".join(problems))
    offered = usable(allowed.values(), directory)
    added = [tool.name for tool in offered if not tool._is_built_in]
    tools = ", ".join([f"{len(offered)} on offer: {len(offered) - len(added)} built in", *added])
    return _Passed("; ".join([tools, *(f"the skill {skill.name}" for skill in found.skills)]), warnings)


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
