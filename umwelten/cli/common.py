"""What the commands have in common: their options, their start, and how they speak."""

import asyncio
import contextlib
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Collection, Coroutine, Iterator, Sequence
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.core.budget import Budget
from umwelten.infra.env_file import load_nearest_env_file
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.masking import masked
from umwelten.infra.settings import settings
from umwelten.infra.times import Span, span_of

if TYPE_CHECKING:
    from umwelten.core.handle import TaskHandle
    from umwelten.core.task import Approval
    from umwelten.habitat.work_directory import WorkDirectory

T = TypeVar("T")

DEFAULT_WORK_DIR = "~/habitats"
# The exit codes beside 0, which docs/commands.md explains.
FAILED, WRONG_USAGE, PARKED, CANCELED = 1, 2, 3, 130
CODE_OF_OUTCOME = {"answered": 0, "failed": FAILED, "parked": PARKED, "canceled": CANCELED}


class UsageError(InputError):
    """The command line is wrong in itself, whatever the files and the services say."""


def work_dir_option(more: str) -> Any:
    return typer.Option("--work-dir", "-w", metavar="DIR", help=f"The Habitat's folder. {more}")


def port_option(more: str = "", envvar: str | None = None) -> Any:
    help = f"The port to listen on; 0 takes any that is free. {more}".strip()
    return typer.Option(min=0, max=65535, metavar="N", envvar=envvar, help=help)


def choice_option(
    *flags: str, of: Collection[str], help: str, metavar: str = "NAME", judge: Callable[[str], object] | None = None
) -> Any:
    """The values stand for {} in the help, and a shell completes them.

    Other spellings are for `judge`, or else the command, to refuse.
    """
    check = judged_by(judge) if judge else None
    return typer.Option(
        *flags, metavar=metavar, help=help.format(_or(of)), autocompletion=lambda: list(of), callback=check
    )


def when_option(help: str) -> Any:
    return typer.Option(metavar="WHEN", help=help, callback=judged_by(span_of))


def judged_by(judge: Callable[[str], object]) -> Callable[..., str | None]:
    """An option's callback, which has the library look at the value before the command does anything."""

    def check(parameter: typer.CallbackParam, given: str | None) -> str | None:
        if given:
            with wrong_usage(parameter.opts[0]):
                judge(given)
        return given

    return check


@contextlib.contextmanager
def wrong_usage(flag: str | None = None) -> Iterator[None]:
    """Around a check that sees nothing but the command line, so that what it refuses exits with 2."""
    try:
        yield
    except (InputError, ConfigError) as error:
        raise UsageError(f"{flag}: {error}" if flag else str(error)) from None


def _providers() -> list[str]:
    from umwelten.core.models.providers import PROVIDERS

    return list(PROVIDERS)


WorkDir = Annotated[Path | None, work_dir_option("[default: ~/habitats]")]
SessionsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of the Habitat's transcripts. [default: sessions in it]")
]
EnvPrefix = Annotated[str, typer.Option(metavar="NAME", help="Read NAME_WORK_DIR, NAME_MODEL and so on.")]
# Which tools a caller gets depends on who they are. Scripts that pass this keep working.
AllTools = Annotated[bool, typer.Option("--all-tools", hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProviderName = Annotated[
    str | None,
    typer.Option("--provider", "-p", metavar="NAME", help="The provider, such as ollama.", autocompletion=_providers),
]
ModelName = Annotated[str | None, typer.Option("--model", "-m", metavar="NAME", help="The model, or provider:model.")]
Session = Annotated[
    str | None, typer.Option("--session", "-s", metavar="ID", help="Continue or start this conversation.")
]
User = Annotated[str | None, typer.Option(metavar="ID", help="Who is speaking. [default: your login]")]
BudgetDollars = Annotated[float | None, typer.Option(min=0, metavar="N", help="Spend at most this many dollars.")]
BudgetTokens = Annotated[int | None, typer.Option(min=0, metavar="N", help="Use at most this many tokens.")]
BudgetSteps = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Make at most this many model and tool calls.")
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]
Limit = Annotated[int, typer.Option(min=1, metavar="N", help="List at most this many.")]
Output = Annotated[
    Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to this file. [default: stdout]")
]
Since = Annotated[
    str | None, when_option("From this time on: a day such as 2026-01-31, or a time ago such as 12h or 7d.")
]
Until = Annotated[str | None, when_option("Up to this time, written as for --since.")]
Cron = Annotated[str, typer.Option("--cron", metavar="CRON", help='When it fires, such as "0 3 * * *" or @weekly.')]
Timezone = Annotated[str, typer.Option(metavar="ZONE", help="The time zone of --cron, such as Europe/Oslo.")]
FollowedTask = Annotated[str | None, typer.Option(metavar="ID", help="Follow this Task, or answer its question.")]


def command_group(help: str | None = None) -> typer.Typer:
    return typer.Typer(help=help, rich_markup_mode=None, no_args_is_help=True, add_completion=False)


def prepare() -> None:
    """Load .env, and send the library's notices to stderr as plain lines."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    if os.environ.get("UMWELTEN_DEBUG"):
        debug()
    else:
        logging.getLogger("umwelten").addHandler(_Notices())
        logging.getLogger("umwelten").propagate = False
    load_nearest_env_file()
    settings()


def debug() -> None:
    os.environ["UMWELTEN_DEBUG"] = "1"
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
    ours = logging.getLogger("umwelten")
    ours.handlers, ours.propagate = [], True
    ours.setLevel(logging.DEBUG)


def listed(*given: str) -> list[str]:
    """The names in one or more lists with commas."""
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


def check_choice(flag: str, given: str | None, known: Collection[str]) -> None:
    if given is not None and given not in known:
        raise UsageError(f'{flag} takes {_or(known)}, not "{one_line(given, 40)}"')


def _or(names: Collection[str]) -> str:
    *first, last = names
    return f"{', '.join(first)} or {last}" if first else last


def headings_from(given: str, known: Collection[str]) -> list[str]:
    """What `--by` lists, each once."""
    names = list(dict.fromkeys(listed(given.lower())))
    for name in names:
        check_choice("--by", name, known)
    return names


def period_from(since: str | None, until: str | None, zone: tzinfo | None = None) -> Span:
    """For what is added up by the day."""
    start = span_of(since, zone, whole_days=True).start if since else 0
    end = span_of(until, zone, whole_days=True).end if until else 2.0**40
    if since and end <= start:
        raise UsageError("--since is later than --until")
    return Span(start, end)


def check_timetable(name: str, cron: str, timezone: str) -> None:
    from umwelten.core.timetable import Timetable

    with wrong_usage():
        Timetable(name, cron, timezone)


def check_folders(*folders: Path | None) -> None:
    """So that a slip in a folder's name does not read as "there is nothing in it"."""
    for folder in filter(None, folders):
        if not os.path.isdir(os.path.expanduser(folder)):  # noqa: PTH111, PTH112 - Path's raises for an unknown user
            raise InputError(f"There is no folder {folder}")


def directory_to_read(
    work_dir: Path | None, env_prefix: str = "HABITAT", sessions_dir: Path | None = None
) -> "WorkDirectory":
    """A folder that -w names has to exist. The default one need not, and is then empty."""
    from umwelten.habitat.work_directory import WorkDirectory

    check_folders(work_dir)
    return WorkDirectory.locate(work_dir, sessions_dir, env_prefix, DEFAULT_WORK_DIR)


def existing_directory(work_dir: Path | None, env_prefix: str) -> "WorkDirectory":
    """For a command that would otherwise leave files where no Habitat is."""
    if not (directory := directory_to_read(work_dir, env_prefix)).root.is_dir():
        raise InputError(f"There is no folder {directory.root}; name one with -w, or make it with `umwelten habitat`")
    return directory


def budget_from(dollars: float | None, tokens: int | None, steps: int | None) -> Budget | None:
    return None if dollars is tokens is steps is None else Budget(dollars=dollars, tokens=tokens, steps=steps)


def run_turns(work: Coroutine[Any, Any, T]) -> T:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # running steps get their grace period
    return asyncio.run(work)


def report_approvals(task: "TaskHandle", approvals: Sequence["Approval"]) -> None:
    from umwelten.channels.terminal.approving import with_commands

    for approval in approvals:
        report(with_commands(approval, task._host.work_dir))


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2, default=str))


def report(line: str) -> None:
    print(harmless(masked(line)), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(self.format(record))  # to whatever stderr is now, for a live display takes it over
