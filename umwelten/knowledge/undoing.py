"""The record of each promotion, under .umwelten/promotions, by which it can be undone."""

import contextlib
import fcntl
import hashlib
import logging
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import read_config_text, saving, write_atomically
from umwelten.infra.times import iso
from umwelten.knowledge.documents import Page

log = logging.getLogger(__name__)


class Promoted(BaseModel):
    """A promotion that was made. Stored as JSON: add fields only with defaults."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    id: str
    path: str
    """In the project."""
    target: str
    date: str
    undone: str | None = None
    start: int = Field(repr=False)
    removed: bytes | None = Field(repr=False)
    """None if it made the file."""
    added: bytes = Field(repr=False)
    result: str = Field(repr=False)
    """The hash of the file as it left it."""


_PROMOTED = TypeAdapter(Promoted)


@contextlib.contextmanager
def changing(file: Path) -> Iterator[None]:
    """Whoever changes the files of one folder takes turns."""
    with saving(file):
        folder = os.open(file.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield
        finally:
            os.close(folder)


@contextlib.contextmanager
def recorded(project: Path, file: Path, target: str, before: bytes | None, after: bytes) -> Iterator[None]:
    """Around the change, so that none is ever without its record."""
    old = before or b""
    start = old.rfind(b"\n", 0, _alike(old, after)) + 1
    same_end = _alike(old[start:][::-1], after[start:][::-1])
    record = Promoted(
        id=secrets.token_hex(4),
        path=file.relative_to(project).as_posix(),
        target=target,
        date=iso(),
        start=start,
        removed=before and old[start : len(old) - same_end],
        added=after[start : len(after) - same_end],
        result=hashlib.sha256(after).hexdigest(),
    )
    _save(project, record)
    try:
        yield
    except OSError:
        _file_of(project, record).unlink(missing_ok=True)
        raise


def promotions_in(project: Path) -> list[Promoted]:
    """The latest first."""
    found = []
    for file in (project / ".umwelten" / "promotions").glob("*.json"):
        try:
            found.append(_PROMOTED.validate_json(read_config_text(file)))
        except ValueError:
            raise ConfigError(f"{file} is not the record of a promotion; move it away") from None
    return sorted(found, key=lambda each: each.date, reverse=True)


def undo(project: Path, given: str | None) -> Promoted:
    """What people have changed in the file since then stays."""
    standing = [each for each in promotions_in(project) if not each.undone]
    record = next((each for each in standing if given is None or (given and each.id.startswith(given))), None)
    if record is None:
        raise InputError(f"There is no promotion{f' {one_line(given, 40)}' * bool(given)} to undo in {project}")
    if later := next((each for each in standing[: standing.index(record)] if each.path == record.path), None):
        raise InputError(f"The promotion {later.id} has changed {record.path} since; undo that first")
    file = (project / record.path).resolve()
    if not file.is_relative_to(project):
        raise ConfigError(f"{record.path} is outside the project")
    if not file.exists():
        log.warning("%s is gone. If it was moved, it still has the promoted text.", file)
    with changing(file):
        if (restored := _without(record, Page.at(file))) is not None:
            write_atomically(file, restored)
        else:
            file.unlink(missing_ok=True)
    if file.parent != project:
        with contextlib.suppress(OSError):  # unless it is empty
            file.parent.rmdir()
    record.undone = iso()
    _save(project, record)
    return record


def _without(record: Promoted, page: Page) -> bytes | None:
    now, start, added = page.data, record.start, record.added
    if now is None:
        return None
    if hashlib.sha256(now).hexdigest() == record.result:
        return None if record.removed is None else now[:start] + record.removed + now[start + len(added) :]
    # Without its header, what a person has added to a skill would not load.
    if now.count(added) != 1 or (record.removed is None and record.target == "skill"):
        raise ConfigError(f"{page.path} has been edited since in a way that cannot be kept; take the text out by hand")
    head, _, tail = now.partition(added)
    kept, line_end = record.removed or b"", added[len(added.rstrip(b"\r\n")) :]
    return head + kept + line_end * bool(tail and kept and not kept.endswith(b"\n")) + tail


def _alike(one: bytes, other: bytes) -> int:
    """How many bytes they begin with in common."""
    differing = (index for index, (ours, theirs) in enumerate(zip(one, other, strict=False)) if ours != theirs)
    return next(differing, min(len(one), len(other)))


def _file_of(project: Path, record: Promoted) -> Path:
    return project / ".umwelten" / "promotions" / f"{Path(record.id).name}.json"


def _save(project: Path, record: Promoted) -> None:
    with saving(file := _file_of(project, record)):
        write_atomically(file, record.model_dump_json(indent=2) + "\n")
