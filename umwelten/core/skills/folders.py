"""Finding the skills in a folder. A broken one is reported and left out."""

import functools
import logging
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from umwelten.core.skills.skill import Skill, read_skill
from umwelten.infra.errors import ConfigError

log = logging.getLogger(__name__)

DEPTH = 4
_SKIPPED = (".git", "node_modules", "__pycache__", ".venv")


def skills_in(folders: Iterable[Path]) -> list[Skill | ConfigError]:
    """In the order of the folders and then of the names. A file is read again only when it has changed."""
    return [_read(file, _stamp(file)) for folder in folders for file in _skill_files(folder, DEPTH)]


def _skill_files(folder: Path, depth: int) -> Iterator[Path]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError:
        return
    if own := [entry for entry in entries if entry.name.lower() == "skill.md" and entry.is_file()]:
        yield Path(own[0].path)
    elif depth:
        for entry in entries:
            if entry.name not in _SKIPPED and entry.is_dir():
                yield from _skill_files(Path(entry.path), depth - 1)


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


@functools.lru_cache(4096)
def _read(file: Path, _stamp: object) -> Skill | ConfigError:
    try:
        return read_skill(file)
    except ConfigError as error:
        log.warning("%s. That skill is left out.", str(error).rstrip("."))
        return error
