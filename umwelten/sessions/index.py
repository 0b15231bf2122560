"""The full-text index: one SQLite file that is brought up to date before each query, and can always be made again."""

import contextlib
import hashlib
import itertools
import os
import sqlite3
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import zstandard

from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.files import lock_file
from umwelten.sessions import passages, reading
from umwelten.sessions.passages import DONE, SAID, Entry
from umwelten.sessions.places import Root, history_folder
from umwelten.sessions.records import SourceSession
from umwelten.sessions.source import SessionFile, sources

# In the name, so that two releases on one machine do not keep undoing each other's. Raise it when an adapter changes.
FILE_NAME = "index-1.db"
TOKENIZER = "porter unicode61 remove_diacritics 2"
PASSAGE_BITS = 24
"""A passage's rowid is its session's number, followed by this many bits for its own."""
FIRST_PLACES = {SAID: 0, DONE: 1 << PASSAGE_BITS - 1}
COMMIT_SECONDS = 3

# Paths are bytes, since a file's name need not be UTF-8. Only `passages` has the text, compressed.
# Large segments that are merged rarely keep the first indexing near to linear.
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS roots (
        number INTEGER PRIMARY KEY, source TEXT, path BLOB, stamp BLOB, UNIQUE (source, path));
    CREATE TABLE IF NOT EXISTS sessions (
        number INTEGER PRIMARY KEY, root INTEGER, path BLOB, key TEXT, stamp TEXT, id TEXT, source TEXT, project TEXT,
        branch TEXT, is_child INTEGER, started REAL, ended REAL, messages INTEGER, problems INTEGER);
    CREATE INDEX IF NOT EXISTS by_root ON sessions (root);
    CREATE INDEX IF NOT EXISTS by_id ON sessions (id);
    CREATE INDEX IF NOT EXISTS by_project ON sessions (project);
    CREATE TABLE IF NOT EXISTS facts (number INTEGER PRIMARY KEY, facts TEXT);
    CREATE TABLE IF NOT EXISTS passages (rowid INTEGER PRIMARY KEY, digest BLOB, body BLOB);
    CREATE VIRTUAL TABLE IF NOT EXISTS said USING fts5 (words, content = '', tokenize = '{TOKENIZER}');
    INSERT INTO said (said, rank) VALUES ('hashsize', 33554432), ('crisismerge', 128), ('automerge', 64);
    CREATE VIRTUAL TABLE IF NOT EXISTS done USING fts5 (words, content = '', tokenize = '{TOKENIZER}');
    INSERT INTO done (done, rank) VALUES ('hashsize', 33554432), ('crisismerge', 128), ('automerge', 64);
    PRAGMA user_version = 1;
    COMMIT;
"""
OnProgress = Callable[[int, int], None]


@dataclass
class Refreshed:
    roots: dict[Root, int] = field(default_factory=dict)
    troubled: list[SourceSession] = field(default_factory=list)
    """Of those that were read just now."""
    failures: list[str] = field(default_factory=list)


class CorruptIndex(ServiceError):
    """It has been removed, so that the next try begins anew."""


@contextlib.contextmanager
def opened() -> Iterator[sqlite3.Connection]:
    path = history_folder() / FILE_NAME
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with contextlib.closing(sqlite3.connect(path, timeout=60)) as database:
            if not database.execute("PRAGMA user_version").fetchone()[0]:
                with lock_file(path.with_suffix(".lock")):
                    database.executescript(_SCHEMA)
            database.execute("PRAGMA synchronous = NORMAL")
            yield database
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorcode", 0) & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise ServiceError(f"The search index at {path} failed: {one_line(error)}") from None
        for ending in ("", "-wal", "-shm"):
            Path(f"{path}{ending}").unlink(missing_ok=True)
        raise CorruptIndex(f"The search index at {path} was damaged, and is made again by the next query") from None
    except OSError as error:
        raise ServiceError(f"The search index at {path} cannot be kept: {error.strerror}") from None


def refresh(
    database: sqlite3.Connection, roots: Iterable[Root], done: Refreshed, on_progress: OnProgress | None
) -> None:
    """Read what has changed under these roots. When nothing has, this writes nothing and takes no lock."""
    known = {(row[0], row[1]): row[2:] for row in database.execute("SELECT source, path, number, stamp FROM roots")}
    changed: dict[Root, tuple[bytes, list[SessionFile]]] = {}
    for root in roots:
        number, before = known.get((root.source, os.fsencode(root.path)), (None, None))
        if number is not None:
            done.roots[root] = number
        try:
            stamp, files = _look(root, before)
        except Exception as error:  # a lock, most often; what the index has of this root stays
            cause = error.strerror if isinstance(error, OSError) else one_line(repr(error))
            done.failures.append(f"{getattr(error, 'filename', None) or root.path} cannot be read: {cause}")
        else:
            if stamp != before:
                changed[root] = stamp, files
    gone = [number for (_, path), (number, _) in known.items() if not os.path.isdir(path)]  # noqa: PTH112
    if changed or gone:
        with lock_file((history_folder() / FILE_NAME).with_suffix(".lock")):
            _Writer(database, done).update(changed, gone, on_progress)


def _look(root: Root, before: bytes | None) -> tuple[bytes, list[SessionFile]]:
    source, path = sources()[root.source], Path(root.path)
    quick = source.stamp_of(path)
    if quick is not None and _digest(quick) == before:
        return before, []
    files = list(source.find(path))
    if root.project:  # the same folder may be given with another
        files = [file._replace(stamp=f"{file.stamp} {root.project!a}") for file in files]
    return _digest("\0".join(map("\0".join, files)) if quick is None else quick), files


def _digest(text: str | bytes) -> bytes:
    return hashlib.sha1(text if isinstance(text, bytes) else text.encode(errors="replace")).digest()


class _Writer:
    def __init__(self, database: sqlite3.Connection, done: Refreshed) -> None:
        self._database, self._done = database, done
        self._compress = zstandard.ZstdCompressor(level=3).compress

    def update(
        self, changed: Mapping[Root, tuple[bytes, list[SessionFile]]], gone: list[int], on_progress: OnProgress | None
    ) -> None:
        """A process that is killed keeps all but its last few seconds of work."""
        database, committed = self._database, time.monotonic()
        for number in gone:
            self._changes(number, [])
            database.execute("DELETE FROM roots WHERE number = ?", [number])
        due = [(root, *each) for root, (_, files) in changed.items() for each in self._changes(self._add(root), files)]
        unfinished = set()
        for count, (root, known, file) in enumerate(due):
            if on_progress:
                on_progress(count, len(due))
            if not self._read(root, known, file):
                unfinished.add(root)
            if time.monotonic() - committed > COMMIT_SECONDS:
                database.commit()
                committed = time.monotonic()
        for root in changed.keys() - unfinished:
            database.execute("UPDATE roots SET stamp = ? WHERE number = ?", [changed[root][0], self._done.roots[root]])
        database.commit()
        if on_progress:
            on_progress(len(due), len(due))

    def _add(self, root: Root) -> int:
        named = [root.source, os.fsencode(root.path)]
        self._database.execute("INSERT OR IGNORE INTO roots (source, path) VALUES (?, ?)", named)
        query = "UPDATE roots SET stamp = NULL WHERE source = ? AND path = ? RETURNING number"
        [[number]] = self._database.execute(query, named).fetchall()
        self._done.roots[root] = number
        return int(number)

    def _changes(self, root: int, files: Iterable[SessionFile]) -> list[tuple[int | None, SessionFile]]:
        """The files to read, each with its session's number if it has one. Sessions that are gone are removed."""
        rows = self._database.execute("SELECT path, key, number, stamp FROM sessions WHERE root = ?", [root])
        known = {(os.fsdecode(path), key): (number, stamp) for path, key, number, stamp in rows}
        found = [(known.pop((file.path, file.key), (None, None)), file) for file in files]
        for number, _ in known.values():
            self._remove(number, self._stored(number))
            for table in ("sessions", "facts"):
                self._database.execute(f"DELETE FROM {table} WHERE number = ?", [number])
        return [(number, file) for (number, stamp), file in found if stamp != file.stamp]

    def _read(self, root: Root, number: int | None, file: SessionFile) -> bool:
        """False if the file could not be read. Then what was known of it stays, and the next query tries again."""
        database, is_new = self._database, number is None
        if number is None:
            values = [self._done.roots[root], os.fsencode(file.path), file.key]
            number = database.execute("INSERT INTO sessions (root, path, key) VALUES (?, ?, ?)", values).lastrowid or 0
        session, stored = reading.blank(root.source, file.path, file.key, root.project), self._stored(number)
        places = {table: itertools.count(first) for table, first in FIRST_PLACES.items()}
        for table, passage in passages.passages_of(reading.stream(session)):
            self._put(number, next(places[table]), passage, stored)
        if failure := reading.failure_of(session):
            self._done.failures.append(f"{reading.printable(file.path)} cannot be read: {failure}")
            if not (is_new or session.messages):
                return False
        elif session.problems:
            self._done.troubled.append(session)
        if session.title:
            self._put(number, next(places[SAID]), [Entry(passages.TITLE, "title", session.title)], stored)
        self._remove(number, stored)
        self._describe(number, session, None if failure else file.stamp)
        return not failure

    def _describe(self, number: int, session: SourceSession, stamp: str | None) -> None:
        session.path, session.project = reading.printable(session.path), _printable(session.project)
        row = {
            **{name: getattr(session, name) for name in ("id", "source", "project", "branch", "messages")},
            **{name: (at := getattr(session, name)) and at.timestamp() for name in ("started", "ended")},
            "is_child": session.parent_id is not None,
            "problems": sum(session.problems.values()),
            "stamp": stamp,
        }
        changes = ", ".join(f"{name} = :{name}" for name in row)
        self._database.execute(f"UPDATE sessions SET {changes} WHERE number = :number", row | {"number": number})
        self._database.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", [number, session.model_dump_json()])

    def _stored(self, number: int) -> dict[int, bytes]:
        first = number << PASSAGE_BITS
        query = "SELECT rowid - ?1, digest FROM passages WHERE rowid >= ?1 AND rowid < ?2"
        return dict(self._database.execute(query, [first, first + (1 << PASSAGE_BITS)]))

    def _put(self, number: int, place: int, passage: list[Entry], stored: dict[int, bytes]) -> None:
        """Only if it differs, so a long session that has grown costs little more than parsing it."""
        data, before = passages.encoded(passage), stored.pop(place, None)
        if (digest := _digest(data)) != before:
            self._remove(number, [] if before is None else [place])
            rowid = number << PASSAGE_BITS | place
            self._database.execute("INSERT INTO passages VALUES (?, ?, ?)", [rowid, digest, self._compress(data)])
            learn = f"INSERT INTO {_table_of(place)} (rowid, words) VALUES (?, ?)"
            self._database.execute(learn, [rowid, passages.words_of(passage)])

    def _remove(self, number: int, places: Iterable[int]) -> None:
        for table, rowid in ((_table_of(place), number << PASSAGE_BITS | place) for place in places):
            [[body]] = self._database.execute("DELETE FROM passages WHERE rowid = ? RETURNING body", [rowid]).fetchall()
            forget = f"INSERT INTO {table} ({table}, rowid, words) VALUES ('delete', ?, ?)"
            self._database.execute(forget, [rowid, passages.words_of(passages.decoded(body))])


def _table_of(place: int) -> str:
    return DONE if place >= FIRST_PLACES[DONE] else SAID


def _printable(project: str | None) -> str | None:
    return project and reading.printable(project)
