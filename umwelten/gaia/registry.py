"""The fleet's members in the store. One process runs a Gaia, so it keeps them in memory too, and writes through."""

import asyncio
import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, cast

from pydantic import ValidationError
from sqlalchemy import Connection

from umwelten.core.store import jobs, records
from umwelten.core.store.rows import MEMBERS
from umwelten.gaia.member import Member
from umwelten.gaia.problems import NoSuchHabitat
from umwelten.infra.database import Database, DatabaseError
from umwelten.infra.errors import ConfigError, list_problems, one_line

_KEPT = "kept-volume"


class Edit:
    """Changes to members that are stored together, or not at all."""

    def __init__(self, tx: Connection, members: dict[str, Member]) -> None:
        self.tx, self.members = tx, members
        self.nudged: set[str] = set()

    def __getitem__(self, habitat_id: str) -> Member:
        if habitat_id not in self.members:
            raise NoSuchHabitat(f'There is no habitat "{one_line(habitat_id, 80)}"')
        return self.members[habitat_id]

    def set(self, habitat_id: str, **fields: Any) -> Member:
        before = self[habitat_id]
        if fields.get("state", before.state) != before.state:
            fields["changed_at"] = time.time()
        if any(getattr(before, name) != value for name, value in fields.items()):
            self.members[habitat_id] = before.model_copy(update=fields)
        return self.members[habitat_id]

    def nudge(self, job_id: str) -> None:
        """Have that job's workflow look again."""
        self.nudged.add(job_id)


class Registry:
    """Its methods block, except `changed`, and may be called from any thread."""

    def __init__(self, database: Database, signal: Callable[[str], None]) -> None:
        self._database, self._signal = database, signal
        self._editing = threading.RLock()
        self._listeners: dict[object, tuple[str, Callable[[], object]]] = {}
        self.is_closed = False
        self.settle: Callable[[Edit], None] = lambda _: None
        """Ends each edit."""
        with database.transaction("read") as tx:
            self.members = {row.id: _parsed(row.id, row.member) for row in MEMBERS.query(tx, MEMBERS.table.select())}

    def find(self, wanted: str) -> Member:
        """By id, or else by id or name in any case."""
        members, folded = self.members, wanted.strip().casefold()
        named = [each for each in members.values() if folded == each.entry.name.casefold()]
        if found := members.get(folded) or (named[0] if len(named) == 1 else None):
            return found
        several = f"; {', '.join(each.id for each in named)} have that name, so give the id" if named else ""
        raise NoSuchHabitat(f'There is no habitat "{one_line(wanted, 80)}"{several}')

    @contextlib.contextmanager
    def editing(self) -> Iterator[Edit]:
        with self._editing:
            if self.is_closed:
                raise DatabaseError("This Gaia has been closed")
            before = self.members
            with self._database.transaction("write") as tx:
                yield (edit := Edit(tx, dict(before)))
                self.settle(edit)
                changed = {each for each in {*before, *edit.members} if before.get(each) is not edit.members.get(each)}
                for habitat_id in changed:
                    _save(tx, habitat_id, edit.members.get(habitat_id))
                for job_id in edit.nudged:
                    jobs.nudge(tx, job_id)
            self.members = edit.members
        for job_id in edit.nudged:
            self._signal(job_id)
        for habitat_id in changed | {each.id for each in self.members.values() if each.job_id in edit.nudged}:
            self.tell(habitat_id)

    def set(self, habitat_id: str, **fields: Any) -> Member:
        with self.editing() as edit:
            edit.set(habitat_id, **fields)
        return edit[habitat_id]

    def tell(self, habitat_id: str) -> None:
        """Wake whoever listens for that habitat."""
        for listened, hear in list(self._listeners.values()):
            if listened == habitat_id:
                with contextlib.suppress(RuntimeError):  # its loop has closed
                    hear()

    @contextlib.contextmanager
    def listening(self, habitat_id: str, hear: Callable[[], object]) -> Iterator[None]:
        self._listeners[token := object()] = habitat_id, hear
        try:
            yield
        finally:
            del self._listeners[token]

    async def until(self, habitat_id: str, condition: Callable[[], object], seconds: float | None = None) -> bool:
        """The condition is tried whenever that habitat, or one of its asks, has changed."""
        heard, loop = asyncio.Event(), asyncio.get_running_loop()
        with (
            self.listening(habitat_id, lambda: loop.call_soon_threadsafe(heard.set)),
            contextlib.suppress(TimeoutError),
        ):
            async with asyncio.timeout(seconds):
                while not condition():
                    await heard.wait()
                    heard.clear()
                return True
        return False


def keep_volume(tx: Connection, habitat_id: str, volume: str | None) -> None:
    records.put(tx, _KEPT, habitat_id, volume)


def kept_volume(tx: Connection, habitat_id: str) -> str | None:
    """That of a removed habitat of this id."""
    return cast("str | None", records.get(tx, _KEPT, habitat_id))


def _save(tx: Connection, habitat_id: str, member: Member | None) -> None:
    if member is None:
        tx.execute(MEMBERS.table.delete().where(MEMBERS.c.id == habitat_id))
    elif not MEMBERS.update(tx, habitat_id, member=(stored := member.model_dump(mode="json", by_alias=True))):
        MEMBERS.insert(tx, {"id": habitat_id, "member": stored})


def _parsed(habitat_id: str, stored: object) -> Member:
    try:
        return Member.model_validate(stored)
    except ValidationError as error:
        cause = one_line(list_problems(error), 200)
        raise ConfigError(
            f"The store's record of the habitat {habitat_id} is damaged ({cause}); restore a backup"
        ) from None
