"""What the commands have in common: their options, their start, and how they speak."""

import asyncio
import io
import json
import logging
import os
import re
import signal
import sys
from collections.abc import Collection, Coroutine, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.core.budget import Budget
from umwelten.infra.env_file import load_nearest_env_file
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.masking import masked
from umwelten.infra.settings import settings

if TYPE_CHECKING:
    from umwelten.core.handle import TaskHandle
    from umwelten.core.task import Approval

T = TypeVar("T")

_DAYS = {"d": 1, "w": 7, "m": 30, "y": 365}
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


def choice_option(*flags: str, of: Collection[str], help: str, metavar: str = "NAME") -> Any:
    """The values stand for {} in the help, and a shell completes them. Other spellings are the command's to judge."""
    return typer.Option(*flags, metavar=metavar, help=help.format(_or(of)), autocompletion=lambda: list(of))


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


def day_from(given: str, today: date) -> date:
    """A day as `--since` and `--until` take it. `7d` is the first of the last seven. Raises ValueError."""
    text = {"today": "1d", "yesterday": "2d"}.get(given := given.strip().lower(), given)
    if span := re.fullmatch(r"([0-9]{1,4})([dwmy])", text):
        return today - timedelta(min(int(span[1]) * _DAYS[span[2]], 20_000) - 1)
    return date.fromisoformat(text)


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
