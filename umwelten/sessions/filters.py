"""Narrowing sessions down by source, project, branch and time, as conditions on the index."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from umwelten.infra.times import When, span_of
from umwelten.sessions import reading
from umwelten.sessions.source import find_source

Folder = str | os.PathLike[str]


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
        yield "ended >= ?", [span_of(since).start]
    if until := filters.get("until"):
        yield "started < ?", [span_of(until).end]


def inside_of(project: Folder) -> tuple[str, list[object]]:
    """A tool may have recorded the path with its links or without."""
    forms = {os.path.abspath(Path(project).expanduser()), str(resolved(project))}  # noqa: PTH100 - links are to stay
    stems = [reading.printable(each).rstrip("/") for each in forms]
    test = " OR ".join(["project = ? OR (project >= ? AND project < ?)"] * len(stems))
    return test, [value for stem in stems for value in (stem, f"{stem}/", f"{stem}0")]  # `0` comes after `/`


def resolved(folder: Folder) -> Path:
    return Path(folder).expanduser().resolve()
