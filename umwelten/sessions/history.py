"""History: the Source Sessions on this machine, to list, search and read. Its methods block."""

import json
import logging
import os
import sqlite3
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar, Unpack

from umwelten.infra.errors import InputError, one_line, refuse_unknown
from umwelten.sessions import index, places, reading
from umwelten.sessions.filters import Filters, Folder, conditions_of, inside_of, resolved
from umwelten.sessions.places import Root
from umwelten.sessions.query import terms_of
from umwelten.sessions.ranking import Ranking, Snippet
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceSession
from umwelten.sessions.source import find_source, sources
from umwelten.sessions.sources.habitat import NAME as HABITAT

log = logging.getLogger(__name__)
T = TypeVar("T")
Order = Literal["modified", "created", "messages"]

MOST_FAILURES_SHOWN = 5
_ORDERS = {"modified": "ended", "created": "started", "messages": "messages"}
# Cursor may keep one chat both in its database and as a transcript. The fuller one stands.
_HAS_NO_TWIN = """source != 'cursor' OR number = (
    SELECT number FROM sessions AS twin WHERE id = sessions.id AND +{} ORDER BY messages DESC LIMIT 1)"""


@dataclass(frozen=True)
class Hit:
    session: SourceSession
    score: float
    snippets: tuple[Snippet, ...]
    missing: tuple[str, ...] = ()
    """Words of the query that the session lacks. There are some only when no session has them all."""


@dataclass(frozen=True)
class Reach:
    """All that a caller of a Habitat may see: some or all of its sessions, and other tools' in some projects."""

    projects: Sequence[Path] = ()
    session_ids: Collection[str] | None = None


class History:
    """Every call first reads whatever has changed since the last.

    Args:
        habitats: Work directories to read besides those of the Habitats that have been opened on this machine.
    """

    def __init__(self, habitats: Sequence[Folder] = ()) -> None:
        self._habitats: list[tuple[Path | None, Path]] = [(it, it / "sessions") for it in map(resolved, habitats)]
        self._reach: Reach | None = None
        self._asks_gaia = True
        self._on_progress: index.OnProgress | None = None

    @classmethod
    def _of_habitat(cls, work_dir: Path | None, sessions: Path, reach: Reach) -> "History":
        history = cls()
        history._habitats, history._reach = [(work_dir, sessions)], reach
        return history

    def sessions(
        self,
        *,
        limit: int | None = None,
        order: Order = "modified",
        sub_agents: bool = False,
        **filters: Unpack[Filters],
    ) -> list[SourceSession]:
        """The latest first, or the longest."""
        if order not in _ORDERS:
            raise InputError(f'Sessions are sorted by {", ".join(_ORDERS)}, not by "{one_line(order, 40)}"')

        def look(database: sqlite3.Connection, where: str, values: list[object]) -> list[SourceSession]:
            where += " AND messages" + ("" if sub_agents else " AND NOT is_child")
            return _facts(database, f"{where} ORDER BY {_ORDERS[order]} DESC LIMIT ?", [*values, _count(limit) or -1])

        return self._ask(look, filters)

    def search(
        self, query: str, *, limit: int | None = 20, case_sensitive: bool = False, **filters: Unpack[Filters]
    ) -> list[Hit]:
        """The sessions that have every word, the best first."""
        terms, most = terms_of(query, case_sensitive=case_sensitive), _count(limit)

        def look(database: sqlite3.Connection, where: str, values: list[object]) -> list[Hit]:
            listing = f"SELECT number, coalesce(ended, 0) FROM sessions WHERE {where} AND messages"
            best = Ranking(database, terms, case_sensitive, dict(database.execute(listing, values))).best(most)
            return [
                Hit(_facts(database, "number = ?", [it.number])[0], it.score, it.snippets, it.missing) for it in best
            ]

        return self._ask(look, filters)

    def find(self, session_id: str, *, project: Folder | None = None, source: str | None = None) -> SourceSession:
        """By its id, with or without the source, or by the beginning of one. `project` decides between twins."""
        given = reading.printable(session_id).strip()

        def look(database: sqlite3.Connection, where: str, values: list[object]) -> list[SourceSession]:
            names = [given, *(f"{name}:{given}" for name in sources())]
            for test in ("sessions.id = value", "sessions.id > value AND sessions.id < value || char(1114111)"):
                named = f"number IN (SELECT number FROM json_each(?), sessions WHERE {test})"
                if found := _facts(
                    database, f"{where} AND messages AND {named} LIMIT 50", [*values, json.dumps(names)]
                ):
                    return found
            return []

        found = self._ask(look, {"source": source}) if given else []
        if len(found) > 1 and project:
            found = [each for each in found if each.project == str(resolved(project))] or found
        if len(found) > 1:
            listed = ", ".join(f"{each.id} in {each.project}" for each in found[:4])
            raise InputError(f'"{one_line(given, 80)}" could be {listed}; give more of the id, or its project')
        if not found:
            raise InputError(f'There is no session "{one_line(given, 80)}"')
        return found[0]

    def load(self, session: SourceSession | str) -> Transcript:
        return reading.load(self.find(session) if isinstance(session, str) else session)

    def troubled(self, **filters: Unpack[Filters]) -> list[SourceSession]:
        """The sessions of which something could not be read. Their `problems` say what."""
        return self._ask(lambda database, where, values: _facts(database, f"{where} AND problems", values), filters)

    load_file = staticmethod(reading.load_file)

    def _by_ids(self, ids: Sequence[str], project: Path) -> dict[str, SourceSession]:
        """By each of these that names one, with or without the source. Of twins, the project's wins."""
        named = json.dumps([f"{source}{each}" for each in ids for source in ("", *(f"{it}:" for it in sources()))])

        def look(database: sqlite3.Connection, where: str, values: list[object]) -> list[SourceSession]:
            return _facts(
                database, f"{where} AND messages AND id IN (SELECT value FROM json_each(?))", [*values, named]
            )

        found = sorted(self._ask(look, {}), key=lambda each: each.project == str(project))
        return {name: each for each in found for name in (each.native_id, each.id)}

    def _ask(self, look: Callable[[sqlite3.Connection, str, list[object]], T], filters: Filters) -> T:
        refuse_unknown("A query", filters.keys() - Filters.__optional_keys__, Filters.__optional_keys__)
        conditions = list(conditions_of(filters))

        def attempt() -> T:
            with index.opened() as database:
                here = f"root IN ({', '.join(map(str, self._refresh(database, filters)))})"
                parts = [(f"+{here}", []), (_HAS_NO_TWIN.format(here), []), *conditions, *self._within_reach()]
                database.execute("BEGIN")  # so that another process's refresh cannot come between two statements
                values = [value for _, given in parts for value in given]
                return look(database, " AND ".join(f"({each})" for each, _ in parts), values)

        try:
            return attempt()
        except index.CorruptIndex:
            return attempt()

    def _refresh(self, database: sqlite3.Connection, filters: Filters) -> Collection[int]:
        done, only = index.Refreshed(), filters.get("source")
        wanted = [find_source(only)] if only else list(sources().values())
        if self._reach and not self._reach.projects:
            wanted = [each for each in wanted if each.name == HABITAT]
        usual = [Root(it.name, str(path)) for it in wanted for path in it.roots(Path.home(), os.environ)]
        habitats = self._habitat_roots(filters.get("project")) if HABITAT in [it.name for it in wanted] else []
        index.refresh(database, _existing([*usual, *habitats]), done, self._on_progress)
        projects = {project for (project,) in database.execute("SELECT DISTINCT project FROM sessions") if project}
        projects |= {str(resolved(each)) for each in [filters.get("project") or ".", *self._projects()]}
        inside = [Root(it.name, path) for it in wanted for project in projects for path in it.roots_in(project)]
        index.refresh(database, _existing(inside), done, self._on_progress)
        _report(done)
        return done.roots.values()

    def _projects(self) -> Sequence[Path]:
        return self._reach.projects if self._reach else ()

    def _habitat_roots(self, project: Folder | None) -> list[Root]:
        known, copies = list(self._habitats), []
        if self._reach is None:
            known += places.habitats()
            if ((here := resolved(project or ".")) / "config.json").exists():
                known.append((here, here / "sessions"))
            if os.environ.get("GAIA_TOKEN") and project is None:
                copies = _copies_from_gaia(self._asks_gaia)
        by_folder = {str(sessions): str(work_dir) if work_dir else None for work_dir, sessions in reversed(known)}
        return [*(Root(HABITAT, *each) for each in by_folder.items()), *(Root(HABITAT, str(each)) for each in copies)]

    def _within_reach(self) -> Iterator[tuple[str, list[object]]]:
        if self._reach:
            inside = [inside_of(each) for each in self._reach.projects]
            tests = " OR ".join(["source = ?", *(test for test, _ in inside)])
            yield tests, [HABITAT, *(value for _, values in inside for value in values)]
        if self._reach and self._reach.session_ids is not None:
            ids = [f"{HABITAT}:{each}" for each in self._reach.session_ids]
            yield "id IN (SELECT value FROM json_each(?))", [json.dumps(ids)]


def _copies_from_gaia(asks: bool) -> list[Path]:
    from umwelten.sessions.remote import Remote  # which imports an HTTP client

    if (remote := Remote.configured()) and asks:
        remote.copy_awake()
    return remote.folders() if remote else []


def _existing(roots: Sequence[Root]) -> list[Root]:
    return [root for root in dict.fromkeys(roots) if os.path.isdir(root.path)]  # noqa: PTH112 - it takes any text


def _report(done: index.Refreshed) -> None:
    for failure in done.failures[:MOST_FAILURES_SHOWN]:
        log.warning("%s.", failure)
    if more := done.failures[MOST_FAILURES_SHOWN:]:
        log.warning("Nor can %d more files.", len(more))
    if done.troubled:
        records, files = sum(sum(each.problems.values()) for each in done.troubled), len(done.troubled)
        counted = f"{records:,} record{'s' * (records > 1)} in {files:,} file{'s' * (files > 1)}"
        log.warning("%s could not be read as written; `umwelten sessions problems` lists them.", counted)


def _facts(database: sqlite3.Connection, where: str, values: Sequence[object]) -> list[SourceSession]:
    query = f"SELECT path, (SELECT facts FROM facts WHERE number = sessions.number) FROM sessions WHERE {where}"
    found = []
    for path, facts in database.execute(query, values):
        found.append(SourceSession.model_validate_json(facts))
        found[-1].path = os.fsdecode(path)
    return found


def _count(limit: int | None) -> int | None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise InputError(f"A limit is a whole number from 1, not {limit!r}")
    return limit and min(limit, 2**31)
