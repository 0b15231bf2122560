"""Narrowing sessions down by source, project, branch and time, as conditions on the index."""

import os
import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import TypedDict

from umwelten.infra.errors import InputError, one_line
from umwelten.sessions import reading
from umwelten.sessions.source import find_source

Folder = str | os.PathLike[str]
When = datetime | date | str

_DAYS = {"h": 1 / 24, "d": 1, "w": 7, "m": 30, "y": 365}


class Filters(TypedDict, total=False):
    source: str | None
    project: Folder | None
    """That folder, and all inside it."""
    branch: str | None
    since: When | None
    until: When | None


def conditions_of(filters: Filters) -> Iterator[tuple[str, list[object]]]:
    if source := filters.get("source"):
        yield "source = ?", [find_source(source).name]
    if project := filters.get("project"):
        yield inside_of(project)
    if branch := filters.get("branch"):
        yield "branch = ?", [reading.printable(branch)]
    if since := filters.get("since"):
        yield "ended >= ?", [when(since).timestamp()]
    if until := filters.get("until"):
        yield "started <= ?", [when(until, time.max).timestamp()]


def inside_of(project: Folder) -> tuple[str, list[object]]:
    """A tool may have recorded the path with its links or without."""
    forms = {os.path.abspath(Path(project).expanduser()), str(resolved(project))}  # noqa: PTH100 - links are to stay
    stems = [reading.printable(each).rstrip("/") for each in forms]
    test = " OR ".join(["project = ? OR (project >= ? AND project < ?)"] * len(stems))
    return test, [value for stem in stems for value in (stem, f"{stem}/", f"{stem}0")]  # `0` comes after `/`


def resolved(folder: Folder) -> Path:
    return Path(folder).expanduser().resolve()


def when(given: When, time_of_day: time = time.min) -> datetime:
    """A moment, a day in this machine's time zone, or a time ago such as `7d`."""
    try:
        if isinstance(given, str):
            text = {
                "today": str(today := datetime.now(UTC).astimezone().date()),
                "yesterday": str(today - timedelta(1)),
            }
            given = text.get(given.strip().lower(), given.strip())
            if ago := re.fullmatch(r"(\d+) ?([hdwmy])", given.lower()):
                return datetime.now(UTC) - timedelta(int(ago[1]) * _DAYS[ago[2]])
            given = date.fromisoformat(given) if len(given) <= 10 else datetime.fromisoformat(given)
        return (given if isinstance(given, datetime) else datetime.combine(given, time_of_day)).astimezone(UTC)
    except (ValueError, OverflowError, TypeError):
        forms = "a day such as 2026-03-31, a time in ISO 8601, today, yesterday, or 12h, 7d, 2w, 3m or 1y ago"
        raise InputError(f'"{one_line(given, 40)}" is not {forms}') from None
