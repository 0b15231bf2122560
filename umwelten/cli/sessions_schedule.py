"""`umwelten sessions schedule`."""

import hashlib
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.infra.errors import one_line

commands = common.command_group()


@commands.command()
def schedule(
    work: Annotated[str, typer.Argument(metavar="digest|reflect", help="What it does.")],
    cron: flags.Cron = "@daily",
    timezone: flags.Timezone = "UTC",
    project: shared.Project = None,
    question: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For reflect. [default: the most useful lesson]")
    ] = None,
    since: Annotated[str, flags.when_option("For reflect: how far back it reads.")] = "7d",
    budget_dollars: flags.BudgetDollars = None,
    work_dir: flags.WorkDir = None,
) -> None:
    """Have a Habitat digest or reflect on a project by the clock. What it proposes waits for `umwelten promote`."""
    from umwelten.habitat.config import editing_config
    from umwelten.habitat.schedules import put_schedule
    from umwelten.habitat.work_directory import WorkDirectory

    if work not in ("digest", "reflect"):
        raise checks.UsageError(f'A schedule can digest or reflect, not "{one_line(work, 40)}"')
    directory = WorkDirectory.locate(work_dir, None, "HABITAT", checks.DEFAULT_WORK_DIR)
    folder, given = shared.open_knowledge(project).project, {"question": question, "since": since}
    given = given if work == "reflect" else {}
    mark = hashlib.sha256(ascii([str(folder), given.get("question")]).encode()).hexdigest()[:6]
    name = f"{work}-{one_line(folder.name, 60)}-{mark}"
    arguments = {"project": str(folder), **given, "budgetDollars": budget_dollars}
    entry = {"name": name, "cron": cron, "timezone": timezone, "tool": f"knowledge_{work}"}
    checks.check_timetable(name, cron, timezone)
    is_new = put_schedule(directory, entry | {"args": {key: it for key, it in arguments.items() if it is not None}})
    if folder != directory.root:
        with editing_config(directory.config_file) as config:
            config["historyProjects"] = list(dict.fromkeys([*(config.get("historyProjects") or ()), str(folder)]))
    common.report(f"{'Added' if is_new else 'Changed'} the schedule {name} in {directory.config_file}.")
    common.report("It fires while `umwelten worker` or `umwelten habitat serve` runs.")
    if budget_dollars is not None:
        common.report("A budget in dollars needs the model's price; `umwelten models` shows whether that is known.")
