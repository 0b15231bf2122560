"""Cursor: the chats in the editor's databases, and its agent's JSONL transcripts."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from umwelten.sessions.blocks import between, messages_in
from umwelten.sessions.lines import Record, moment, parsed, records, unknown_type
from umwelten.sessions.records import SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, entries, files_under
from umwelten.sessions.sources import cursor_database

TRANSCRIPTS = "agent-transcripts"


class Cursor(SessionSource):
    name = "cursor"

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        named = [Path(value) for name in ("XDG_CONFIG_HOME", "APPDATA") if (value := environ.get(name))]
        bases = [home / ".config", home / "Library" / "Application Support", *named]
        return [*(base / "Cursor" / "User" for base in bases), home / ".cursor" / "projects"]

    def stamp_of(self, root: Path) -> str | None:
        return cursor_database.stamp_of(root) if root.name == "User" else None

    def find(self, root: Path) -> Iterable[SessionFile]:
        if root.name == "User":
            return cursor_database.find(root)
        return [file for project in entries(root) for file in files_under(f"{project.path}/{TRANSCRIPTS}", 2)]

    def recognises(self, path: Path, records: list[Record]) -> bool:
        return any({"role", "message"} <= each.keys() and "type" not in each for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        if session.key:
            return cursor_database.read(session)
        if TRANSCRIPTS in (parts := Path(session.path).parts)[1:]:
            session.project = _folder_of(parts[parts.index(TRANSCRIPTS, 1) - 1])
        if parts[-2:-1] == ("subagents",):
            session.parent_id = f"{self.name}:{parts[-3]}"
        return parsed(records(session.path, session), session, lambda record: _take(session, record))


def _take(session: SourceSession, record: Record) -> Iterator[SourceMessage]:
    if (role := record.get("role")) in ("user", "assistant"):
        yield from messages_in(role, record["message"]["content"], moment(record.get("timestamp")), _said)
    elif record.get("type") != "turn_ended":
        unknown_type(session, role or record.get("type"))


def _said(text: str) -> str:
    """`[REDACTED]` stands for reasoning that Cursor does not keep."""
    return (between(text, "user_query") or text).strip().removesuffix("[REDACTED]").strip()


@functools.lru_cache(256)
def _folder_of(slug: str, within: str = "/") -> str | None:
    """A transcript names no project, and its folder's name cannot be decoded. So this looks for one that gives it."""
    for entry in entries(within):
        name = re.sub(r"[^A-Za-z0-9]+", "-", entry.name).strip("-")
        if name and f"{slug}-".startswith(f"{name}-") and entry.is_dir():
            rest = slug[len(name) :].lstrip("-")
            if found := _folder_of(rest, entry.path) if rest else entry.path:
                return found
    return None
