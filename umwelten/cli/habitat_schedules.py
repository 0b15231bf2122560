"""`umwelten habitat schedules`."""

import asyncio
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli.tables import print_table
from umwelten.core.store import reports
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.schedules import Schedule, are_fired, read_schedules
from umwelten.habitat.work_directory import WorkDirectory

_SHOWN = ("name", "cron", "timezone", "next", "last_at", "last_state")

commands = common.command_group()


@commands.command()
def schedules(
    work_dir: flags.WorkDir = None, env_prefix: flags.EnvPrefix = "HABITAT", as_json: flags.AsJson = False
) -> None:
    """List the schedules of config.json, with their next and last runs. Exits with 1 if one is broken."""
    directory = checks.directory_to_read(work_dir, env_prefix)
    listing = read_schedules(directory)
    rows = [asyncio.run(_described(directory, each)) for each in listing.schedules.values()]
    if as_json:
        common.print_json(rows)
    elif rows:
        print_table(
            ["NAME", "CRON", "ZONE", "NEXT", "LAST", "STATE"], [[row[it] or "-" for it in _SHOWN] for row in rows]
        )
        if not asyncio.run(_is_served(directory)):
            common.report("Nothing fires them now. That takes `umwelten worker`, `habitat serve` or a bot.")
    elif not listing.problems:
        common.report(f"There are no schedules in {directory.config_file}.")
    for problem in listing.problems:
        common.report(f"{problem}.")
    raise typer.Exit(1 if listing.problems else 0)


async def _is_served(directory: WorkDirectory) -> bool:
    return directory.store_folder.exists() and await (await HabitatHost.open(directory)).database.read(are_fired)


async def _described(directory: WorkDirectory, schedule: Schedule) -> dict[str, str | None]:
    last, zone = None, ZoneInfo(schedule.timezone)
    if directory.store_folder.exists():
        database = (await HabitatHost.open(directory)).database
        last = next(iter(await database.read(reports.newest, 1, schedule.name)), None)
    return {
        **schedule.model_dump(include={"name", "cron", "timezone"}),
        "next": None if schedule.disabled else schedule.timetable().next_after(datetime.now(UTC)).isoformat(),
        "last_task_id": last.id if last else None,
        "last_at": last.created_at.astimezone(zone).isoformat(timespec="seconds") if last else None,
        "last_state": last.state if last else None,
    }
