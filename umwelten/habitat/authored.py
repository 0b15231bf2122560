"""The browser Components in components/. Only a page can tell whether one works, so pages report, and that is kept."""

import hashlib
import re
from dataclasses import dataclass
from pathlib import Path

from sqlalchemy import Connection

from umwelten.core.messages import Message
from umwelten.core.store import records, sessions
from umwelten.habitat.tools.confinement import is_private
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.files import decode_text

FOLDER = "components"
NAME = r"[A-Za-z0-9_-]{1,64}"
MAX_BYTES = 2 * 2**20
# A page fetches its manifest every two seconds, and counts as open for this long after that was last noted.
WATCHED_SECONDS = 15
_KEPT_SECONDS = 90 * 24 * 3600
_GOOD, _CODE, _REPORT, _AUTHOR, _WATCHED = (
    f"component-{each}" for each in ("good", "code", "report", "author", "watched")
)


@dataclass(frozen=True)
class Authored:
    name: str
    code: str

    @property
    def version(self) -> str:
        """Also what a module's URL has in place of a token, which an import cannot send."""
        return hashlib.sha256(self.code.encode()).hexdigest()[:32]

    @property
    def key(self) -> str:
        return f"{self.name} {self.version}"


def path_of(directory: WorkDirectory, name: str) -> Path:
    return directory.root / FOLDER / f"{name}.js"


def read_authored(directory: WorkDirectory, name: str) -> Authored | None:
    """One that cannot be loaded is a module that says why, so its cause is shown like any other. This blocks."""
    path = path_of(directory, name)
    try:
        if not (re.fullmatch(NAME, name) and path.is_file()) or is_private(directory, path):
            return None
        if path.stat().st_size > MAX_BYTES:
            return Authored(name, f'throw new Error("{name}.js is larger than {MAX_BYTES // 2**20} MB");')
        return Authored(name, decode_text(path.read_bytes()))
    except OSError:
        return Authored(name, f'throw new Error("{name}.js cannot be read");')


def all_authored(directory: WorkDirectory) -> list[Authored]:
    names = sorted(each.stem for each in (directory.root / FOLDER).glob("*.js"))
    return [found for name in names if (found := read_authored(directory, name))]


def good_version(tx: Connection, name: str) -> str | None:
    version: str | None = records.get(tx, _GOOD, name)
    return version


def last_good(tx: Connection, name: str) -> Authored | None:
    return Authored(name, code) if (code := records.get(tx, _CODE, name)) else None


def forget(tx: Connection, name: str) -> None:
    for kind in (_GOOD, _CODE):
        records.take(tx, kind, name)


def report(tx: Connection, component: Authored, error: str) -> None:
    """What a page found: its error, or "" if it works. An author who has not heard of a failure is told, once."""
    records.put(tx, _REPORT, component.key, error, _KEPT_SECONDS)
    session_id = records.take(tx, _AUTHOR, component.key)
    if not error:
        records.put(tx, _GOOD, component.name, component.version)
        records.put(tx, _CODE, component.name, component.code)
    elif session_id:
        note = f"[From the Shell] The Component {component.name} that you wrote failed in the browser: {error}"
        sessions.add_message(tx, session_id, "web", Message(role="user", content=note, is_error=True))


def reported(tx: Connection, component: Authored) -> str | None:
    """None until a page has tried this version."""
    error: str | None = records.get(tx, _REPORT, component.key)
    return error


def tell_later(tx: Connection, component: Authored, session_id: str) -> str | None:
    """Have a failure added to that session, unless a report has come by now, which this gives."""
    if (error := reported(tx, component)) is None:
        records.put(tx, _AUTHOR, component.key, session_id, _KEPT_SECONDS)
    return error


def note_watching(tx: Connection) -> None:
    records.put(tx, _WATCHED, "", True, WATCHED_SECONDS)


def is_watched(tx: Connection) -> bool:
    return bool(records.get(tx, _WATCHED, ""))
