"""From what was typed on a command line to checked values."""

import contextlib
import os
from collections.abc import Collection, Iterator
from datetime import tzinfo
from pathlib import Path
from typing import TYPE_CHECKING

from umwelten.core.budget import Budget
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.times import Span, span_of

if TYPE_CHECKING:
    from umwelten.habitat.work_directory import WorkDirectory

DEFAULT_WORK_DIR = "~/habitats"


class UsageError(InputError):
    """The command line is wrong in itself, whatever the files and the services say."""


@contextlib.contextmanager
def wrong_usage(flag: str | None = None) -> Iterator[None]:
    """Around a check that sees nothing but the command line, so that what it refuses exits with 2."""
    try:
        yield
    except (InputError, ConfigError) as error:
        raise UsageError(f"{flag}: {error}" if flag else str(error)) from None


def listed(*given: str) -> list[str]:
    """The names in one or more lists with commas."""
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


def check_choice(flag: str, given: str | None, known: Collection[str]) -> None:
    if given is not None and given not in known:
        raise UsageError(f'{flag} takes {one_of(known)}, not "{one_line(given, 40)}"')


def one_of(names: Collection[str]) -> str:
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
