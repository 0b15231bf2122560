"""What an adapter has to do, and which ones there are."""

import contextlib
import functools
import importlib
import importlib.metadata
import logging
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from umwelten.infra.errors import InputError, one_line
from umwelten.sessions.records import SourceMessage, SourceSession

log = logging.getLogger(__name__)

ENTRY_POINTS = "umwelten.session_sources"
# Habitats come after Claude Code, whose lines are like theirs, and pi is last since it looks in the others' projects.
_BUILT_IN = {
    "claude_code": "ClaudeCode",
    "codex": "Codex",
    "cursor": "Cursor",
    "antigravity": "Antigravity",
    "habitat": "Habitats",
    "pi": "Pi",
}


class SessionFile(NamedTuple):
    path: str
    stamp: str
    """The session is read again when this changes."""
    key: str = ""

    @classmethod
    def of(cls, path: str | os.PathLike[str]) -> "SessionFile":
        found = os.stat(path)  # noqa: PTH116 - a Path would take longer to make
        return cls(os.fspath(path), f"{found.st_mtime_ns}:{found.st_size}")


class SessionSource(ABC):
    """Reads one tool's history, and never writes to it."""

    name: str

    @abstractmethod
    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        """The folders in which the tool keeps history. They need not exist."""

    @abstractmethod
    def find(self, root: Path) -> Iterable[SessionFile]:
        """The sessions under a root. Every query calls this, so it should open no file."""

    @abstractmethod
    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        """Yield the messages in order, and note on `session` whatever else is learned."""

    def roots_in(self, project: str) -> Iterable[str]:
        """Folders inside a project that hold history too."""
        return ()

    def stamp_of(self, root: Path) -> str | None:
        """Where `find` is slow: something that changes whenever its result may have."""
        return None

    def recognises(self, path: Path, records: list[dict[str, Any]]) -> bool:
        """Whether a file that a user has named, and that begins with these JSON lines, is this tool's."""
        return False


@functools.cache
def sources() -> dict[str, SessionSource]:
    modules = ((importlib.import_module(f"{__package__}.sources.{name}"), kind) for name, kind in _BUILT_IN.items())
    found: list[SessionSource] = [getattr(module, kind)() for module, kind in modules]
    for entry in importlib.metadata.entry_points(group=ENTRY_POINTS):
        try:
            source = entry.load()()
            if not isinstance(source, SessionSource) or source.name in [each.name for each in found]:
                raise TypeError("it has to be a SessionSource with a name of its own")
            found.insert(-1, source)
        except Exception as error:
            log.warning("The session source %s is left out: %s.", entry.name, one_line(error))
    return {each.name: each for each in found}


def find_source(name: str) -> SessionSource:
    if found := sources().get({"claude": "claude-code"}.get(name := name.strip().lower(), name)):
        return found
    raise InputError(f'There is no source "{one_line(name, 40)}"; there are {", ".join(sources())}')


def entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with _listing(folder), os.scandir(folder) as found:
        return list(found)
    return []


def present(path: str) -> list[SessionFile]:
    """The file, if it is there."""
    try:
        return [SessionFile.of(path)]
    except OSError:
        return []


def files_under(
    folder: str | Path, depth: int, endings: tuple[str, ...] = (".jsonl",), through: str = ""
) -> list[SessionFile]:
    """`through` is the only way on from a folder in `folder`, such as `/subagents`.

    Every query comes here for every file, so each is looked up in its open folder and not by its whole path.
    """
    found: list[SessionFile] = []
    inner = []
    with _listing(folder):
        opened = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in os.listdir(opened):  # noqa: PTH208
                if not name.endswith(endings):
                    inner.append(name)
                    continue
                try:
                    facts = os.stat(name, dir_fd=opened)
                except OSError:  # a tool may delete a file at any moment
                    continue
                found.append(SessionFile(f"{folder}/{name}", f"{facts.st_mtime_ns}:{facts.st_size}"))
        finally:
            os.close(opened)
    for name in inner if depth else ():
        found += files_under(f"{folder}/{name}{through}", depth - 1, endings)
    return found


@contextlib.contextmanager
def _listing(folder: str | Path) -> Iterator[None]:
    """A folder that is not there has nothing in it."""
    try:
        yield
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        log.warning("%s cannot be listed: %s.", folder, error.strerror)
