"""Where on this machine there is history: each tool's folders, and the Habitats that have been opened here."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from umwelten.infra.files import write_atomically
from umwelten.infra.settings import settings

_USUAL_HABITATS = ("~/habitats", "~/.habitat")


@dataclass(frozen=True)
class Root:
    source: str
    path: str
    project: str | None = None
    """For a source whose files do not say."""


def history_folder() -> Path:
    """All that it holds can be made again."""
    return settings().home / "history"


def remember_habitat(work_dir: Path, sessions: Path) -> None:
    text = json.dumps([str(work_dir), str(sessions)])
    note = history_folder() / "habitats" / hashlib.sha256(text.encode()).hexdigest()[:16]
    with contextlib.suppress(OSError):  # then it is searched only when it is named
        if not note.exists():
            history_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
            note.parent.mkdir(exist_ok=True)
            write_atomically(note, text)


def habitats() -> Iterator[tuple[Path, Path]]:
    """The work directory and the sessions folder of each."""
    named = os.environ.get("HABITAT_WORK_DIR")
    for work_dir in (Path(each).expanduser().resolve() for each in filter(None, [named, *_USUAL_HABITATS])):
        yield work_dir, work_dir / "sessions"
    if sessions := os.environ.get("HABITAT_SESSIONS_DIR"):
        yield Path(named or _USUAL_HABITATS[0]).expanduser().resolve(), Path(sessions).expanduser().resolve()
    for note in (history_folder() / "habitats").glob("[!.]*"):
        with contextlib.suppress(OSError, ValueError):
            work_dir, folder = map(Path, json.loads(note.read_text()))
            if work_dir.is_dir():
                yield work_dir, folder
            else:
                note.unlink()


def project_around(folder: Path) -> Path:
    """The top of the git repository that a folder is in, or else that folder."""
    around = (each for each in (folder, *folder.parents) if each != Path.home() and (each / ".git").exists())
    return next(around, folder)
