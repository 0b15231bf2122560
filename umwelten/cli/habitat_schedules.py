"""`umwelten habitat schedules`."""

import asyncio
from datetime import UTC, datetime

import typer

from umwelten.cli import common
from umwelten.cli.tables import print_table
from umwelten.core.store import reports
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.schedules import Schedule, read_schedules
from umwelten.habitat.work_directory import WorkDirectory

commands = common.command_group()


@commands.command()
def schedules(
    work_dir: common.WorkDir = None, env_prefix: common.EnvPrefix = "HABITAT", as_json: common.AsJson = False
) -> None:
    """List the schedules of config.json, with their next and last runs. Exits with 1 if one is broken."""
    directory = WorkDirectory.locate(work_dir, None, env_prefix, common.DEFAULT_WORK_DIR)
    listing = read_schedules(directory)
    rows = [asyncio.run(_described(directory, each)) for each in listing.schedules.values()]
    if as_json:
        common.print_json(rows)
    elif rows:
        shown = ("name", "cron", "timezone", "next", "last_state")
        print_table(["NAME", "CRON", "ZONE", "NEXT", "LAST"], [[row[key] or "-" for key in shown] for row in rows])
        common.report("They fire only while `umwelten worker`, `habitat serve` or a bot runs.")
    elif not listing.problems:
        common.report(f"There are no schedules in {directory.config_file}.")
    for problem in listing.problems:
        common.report(f"{problem}.")
    raise typer.Exit(1 if listing.problems else 0)


async def _described(directory: WorkDirectory, schedule: Schedule) -> dict[str, str | None]:
    last = None
    if directory.store_folder.exists():
        database = (await HabitatHost.open(directory)).database
        last = next(iter(await database.read(reports.newest, 1, schedule.name)), None)
    return {
        **schedule.model_dump(include={"name", "cron", "timezone"}),
        "next": None if schedule.disabled else schedule.timetable().next_after(datetime.now(UTC)).isoformat(),
        "last_task_id": last.id if last else None,
        "last_state": last.state if last else None,
    }
