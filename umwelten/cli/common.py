"""What the commands have in common: their start, how they speak, and how they end."""

import asyncio
import io
import json
import logging
import os
import signal
import sys
from collections.abc import Coroutine, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.infra.env_file import load_nearest_env_file
from umwelten.infra.masking import masked
from umwelten.infra.settings import settings

if TYPE_CHECKING:
    from umwelten.core.handle import TaskHandle
    from umwelten.core.task import Approval

T = TypeVar("T")

# The exit codes beside 0, which docs/commands.md explains.
FAILED, WRONG_USAGE, PARKED, CANCELED = 1, 2, 3, 130
CODE_OF_OUTCOME = {"answered": 0, "failed": FAILED, "parked": PARKED, "canceled": CANCELED}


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
