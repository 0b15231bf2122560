"""Explorations: Source Sessions that belong to one line of inquiry. A saved one is a file that only refers to them."""

import logging
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import TypeAdapter

from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.json_files import checked, editing_json, read_json_as
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.times import iso
from umwelten.knowledge.digest import Stored
from umwelten.knowledge.titles import slug_of
from umwelten.sessions.records import SourceSession

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Exploration:
    name: str
    kind: Literal["default", "virtual", "saved"]
    """One session, the result of a search, or a file."""
    sessions: tuple[SourceSession, ...]
    missing: tuple[str, ...] = ()
    """The ids of members that are not on this machine."""
    path: Path | None = None

    @classmethod
    def of(cls, session: SourceSession) -> Self:
        return cls(session.name, "default", (session,))


class _Member(Stored):
    source_session_id: str
    source: str | None = None


class Saved(Stored):
    version: Literal[1] = 1
    name: str
    members: list[_Member]


_SAVED = TypeAdapter(Saved)


def saved_in(project: Path) -> dict[Path, Saved]:
    """One that cannot be read is reported and left out."""
    found = {}
    for file in sorted(_folder(project).glob("*.json")):
        try:
            found[file] = read_json_as(file, _SAVED)
        except ConfigError as error:
            log.warning("%s. That Exploration is left out.", error)
    return found


def find_saved(project: Path, name: str) -> tuple[Path, Saved]:
    """By its name, its file's name or its id."""
    saved, wanted = saved_in(project), name.strip().casefold()
    named = [file for file, each in saved.items() if each.name.casefold() == wanted]
    named += [file for file, each in saved.items() if wanted in (file.stem, (each.model_extra or {}).get("id"))]
    if named:
        return named[0], saved[named[0]]
    known = ", ".join(each.name for each in saved.values()) or "none"
    raise InputError(f'There is no saved Exploration "{one_line(name, 80)}" in {project}; there are {known}')


def save(project: Path, name: str, sessions: Sequence[SourceSession]) -> Path:
    """One of that name keeps its members, and gains these."""
    if not (name := one_line(name, 200)) or not name.isprintable():
        raise InputError("An Exploration needs a name of printable characters")
    if not sessions:
        raise InputError("An Exploration needs at least one session")
    saved, slug = saved_in(project), slug_of(name, "exploration")
    files = [file for file, each in saved.items() if each.name.casefold() == name.casefold()]
    spare = (_folder(project) / f"{slug}{f'-{number}' * (number > 1)}.json" for number in range(1, 10_000))
    file = files[0] if files else next(each for each in spare if not each.exists())
    with editing_json(file) as found:
        if not found:
            found |= {"version": 1, "id": f"exp-{uuid.uuid4()}", "name": name, "saved": iso(), "members": []}
        known = {each.source_session_id for each in checked(file, _SAVED, found).members}
        for session in {each.id: each for each in sessions if each.id not in known}.values():
            member = {"kind": "reference", "sourceSessionId": session.id, "source": session.source}
            found["members"].append(member | {"label": one_line(scrubbed(session.name), 80)})
    return file


def _folder(project: Path) -> Path:
    return project / ".umwelten" / "explorations"
