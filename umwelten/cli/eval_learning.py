"""`umwelten eval capture` and `eval schedule`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags
from umwelten.infra.errors import InputError

commands = common.command_group()


@commands.command()
def capture(
    session: Annotated[str, typer.Argument(metavar="SESSION", help="Its id or the beginning of that, or its file.")],
    to: Annotated[
        Path | None,
        typer.Option(
            "--to", "-t", metavar="FILE", help="The suite. [default: evals/captured.yaml, in its Habitat or here]"
        ),
    ] = None,
    turn: Annotated[int | None, typer.Option(min=1, metavar="N", help="End at this message of the user's.")] = None,
    expect: Annotated[str | None, typer.Option(metavar="TEXT", help="What the answer should have included.")] = None,
    rubric: Annotated[str | None, typer.Option(metavar="TEXT", help="What a judge should look for instead.")] = None,
    history: Annotated[
        bool, typer.Option("--history", help="Keep the earlier replies, and ask only the last.")
    ] = False,
    prints: Annotated[bool, typer.Option("--print", "--dry-run", help="Only print the case.")] = False,
    work_dir: Annotated[
        Path | None, flags.work_dir_option("Its sessions are read too, and it keeps the suite.")
    ] = None,
) -> None:
    """Turn a conversation of a Habitat or a coding agent into a case. By default what was answered counts as right."""
    from umwelten.cli import history_common
    from umwelten.evaluation.capture import add_case, as_yaml, case_from

    found = history_common.open_history(work_dir)
    is_a_path = os.sep in session and Path(session).expanduser().exists()
    project = history_common.project_of(work_dir)
    transcript = found.load_file(session) if is_a_path else found.load(found.find(session, project=project))
    case = case_from(transcript, turn=turn, expected=expect, rubric=rubric, keeps_replies=history)
    if prints:
        return history_common.show(as_yaml([case]).rstrip("\n"))
    own = transcript.session.project if transcript.session.source == "habitat" else None
    habitat = work_dir.expanduser() if work_dir else Path(own) if own and Path(own, "config.json").is_file() else None
    file = to.expanduser() if to else (habitat or Path()) / "evals" / "captured.yaml"
    add_case(file, case, os.path.relpath(habitat.resolve(), file.resolve().parent) if habitat else None)
    return common.report(f"Added the case {case['id']} to {file}. Read it over; `umwelten eval run {file}` runs it.")


@commands.command()
def schedule(
    file: Annotated[Path, typer.Argument(metavar="SUITE", help="A YAML or Python file.")],
    cron: flags.Cron = "@daily",
    timezone: flags.Timezone = "UTC",
    deliver_to: Annotated[
        str | None, typer.Option(metavar="CHAT", help="Such as telegram:42 or discord:42. It hears of regressions.")
    ] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Take the schedule away.")] = False,
    work_dir: Annotated[Path | None, flags.work_dir_option("[default: the suite's, or ~/habitats]")] = None,
) -> None:
    """Have a Habitat run a suite by the clock, with new answers, and tell a chat when a score has fallen."""
    from umwelten.evaluation import EvalSuite
    from umwelten.habitat.chats import address_of
    from umwelten.habitat.schedules import drop_schedule, put_schedule
    from umwelten.habitat.work_directory import WorkDirectory

    suite, path = EvalSuite.load(file), file.expanduser().resolve()
    directory = WorkDirectory.locate(work_dir or suite.habitat, None, "HABITAT", checks.DEFAULT_WORK_DIR)
    name = f"eval-{suite.name}"[:100]
    if remove:
        if not drop_schedule(directory, name):
            raise InputError(f"There is no schedule {name} in {directory.config_file}")
        return common.report(f"Removed the schedule {name} from {directory.config_file}.")
    named = path.relative_to(directory.root) if path.is_relative_to(directory.root) else path
    entry = {"name": name, "cron": cron, "timezone": timezone, "tool": "eval_run", "args": {"suite": str(named)}}
    checks.check_timetable(name, cron, timezone)
    with checks.wrong_usage("--deliver-to"):
        chat = {"deliverTo": address_of(deliver_to).channel} if deliver_to else {}
    is_new = put_schedule(directory, entry | chat)
    if (sets := directory.config().enabled_tool_sets) is not None and "evaluation" not in sets:
        common.report('It cannot fire until enabledToolSets in config.json has "evaluation".')
    common.report(f"{'Added' if is_new else 'Changed'} the schedule {name} in {directory.config_file}.")
    silent = " Without --deliver-to, a regression is only its Task's answer." * (is_new and not chat)
    return common.report(f"It fires while `umwelten worker` or `umwelten habitat serve` runs.{silent}")
