"""What the commands have in common: their options, their start, and how they speak."""

import io
import logging
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.infra.env_file import load_nearest_env_file
from umwelten.infra.settings import settings

DEFAULT_WORK_DIR = "~/habitats"

WorkDir = Annotated[
    Path | None,
    typer.Option("--work-dir", "-w", metavar="DIR", help="The Habitat's folder. [default: ~/habitats]"),
]
SessionsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Where transcripts go. [default: sessions in the folder]")
]
EnvPrefix = Annotated[str, typer.Option(metavar="NAME", help="Read NAME_WORK_DIR, NAME_MODEL and so on.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def command_group(help: str | None = None) -> typer.Typer:
    return typer.Typer(help=help, rich_markup_mode=None, no_args_is_help=True, add_completion=False)


def prepare() -> None:
    """Load .env, and send the library's notices to stderr as plain lines."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
    if os.environ.get("UMWELTEN_DEBUG"):
        logging.basicConfig(level=logging.INFO, format="%(asctime)s %(name)s: %(message)s")
        logging.getLogger("umwelten").setLevel(logging.DEBUG)
    else:
        logging.getLogger("umwelten").addHandler(_Notices())
        logging.getLogger("umwelten").propagate = False
    load_nearest_env_file()
    settings()


def report(line: str) -> None:
    print(harmless(line), file=sys.stderr, flush=True)


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        report(self.format(record))  # to whatever stderr is now, for a live display takes it over
