"""What the commands have in common: their options, their start, and how they speak."""

import asyncio
import io
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.core.budget import Budget
from umwelten.infra.env_file import load_nearest_env_file
from umwelten.infra.masking import masked
from umwelten.infra.settings import settings

if TYPE_CHECKING:
    from umwelten.core.handle import TaskHandle
    from umwelten.core.task import Approval

T = TypeVar("T")

DEFAULT_WORK_DIR = "~/habitats"
PARKED = 3
"""The exit code of a command whose Task waits for approval."""

WorkDir = Annotated[
    Path | None,
    typer.Option("--work-dir", "-w", metavar="DIR", help="The Habitat's folder. [default: ~/habitats]"),
]
SessionsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where transcripts go. [default: sessions in the folder]")
]
EnvPrefix = Annotated[str, typer.Option(metavar="NAME", help="Read NAME_WORK_DIR, NAME_MODEL and so on.")]
# Which tools a caller gets depends on who they are. Scripts that pass this keep working.
AllTools = Annotated[bool, typer.Option("--all-tools", hidden=True)]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
ProviderName = Annotated[str | None, typer.Option("--provider", "-p", metavar="NAME", help="Such as ollama.")]
ModelName = Annotated[str | None, typer.Option("--model", "-m", metavar="NAME", help="The model, or provider:model.")]
Session = Annotated[str | None, typer.Option(metavar="ID", help="Continue or start this conversation.")]
User = Annotated[str | None, typer.Option(metavar="ID", help="Who is speaking. [default: your login]")]
BudgetDollars = Annotated[float | None, typer.Option(min=0, metavar="N", help="Spend at most this many dollars.")]
BudgetTokens = Annotated[int | None, typer.Option(min=0, metavar="N", help="Use at most this many tokens.")]
BudgetSteps = Annotated[
    int | None, typer.Option(min=0, metavar="N", help="Make at most this many model and tool calls.")
]
Host = Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")]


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


def budget_from(dollars: float | None, tokens: int | None, steps: int | None) -> Budget | None:
    return None if dollars is tokens is steps is None else Budget(dollars=dollars, tokens=tokens, steps=steps)


def run_turns(work: Coroutine[Any, Any, T]) -> T:
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))  # running steps get their grace period
    return asyncio.run(work)


def report_approvals(task: "TaskHandle", approvals: Sequence["Approval"]) -> None:
    from umwelten.channels.terminal.approving import with_commands

    for approval in approvals:
        report(with_commands(approval, task._host.work_dir))


def report(line: str) -> None:
    print(harmless(masked(line)), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(self.format(record))  # to whatever stderr is now, for a live display takes it over
