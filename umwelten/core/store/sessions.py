"""Sessions: creating one, adding a message without a turn, and forking."""

import time
from collections.abc import Collection, Mapping

from pydantic import JsonValue
from sqlalchemy import Connection, bindparam, or_, select

from umwelten.core.messages import Message
from umwelten.core.store import history
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import SESSIONS, TASKS
from umwelten.core.task import OPEN_STATES
from umwelten.infra.database import is_postgresql
from umwelten.infra.errors import InputError

HAS_NOT_ENDED = or_(*(TASKS.c.state == state for state in OPEN_STATES))
LOCK = select(SESSIONS.c.id).with_for_update(key_share=True)
_QUEUE = Prepared(select(TASKS.c.id, TASKS.c.sequence).where(TASKS.c.session_id == bindparam("session"), HAS_NOT_ENDED))


def open_and_lock(tx: Connection, session_id: str, channel: str) -> None:
    SESSIONS.insert_if_new(tx, id=session_id, channel=channel, created_at=time.time())
    lock(tx, session_id)


def lock(tx: Connection, session_id: str) -> None:
    """Until the transaction ends. SQLite has locked everything already."""
    if is_postgresql(tx):
        tx.execute(LOCK.where(SESSIONS.c.id == session_id))


def lock_all(tx: Connection, session_ids: Collection[str]) -> None:
    """In one order, against deadlock."""
    if is_postgresql(tx):
        tx.execute(LOCK.where(SESSIONS.c.id.in_(session_ids)).order_by(SESSIONS.c.id))


def queue_of(tx: Connection, session_id: str) -> list[str]:
    """The session's unfinished Tasks in order. Only the first may run."""
    rows = _QUEUE.rows(tx, {"session": session_id})
    return [row.id for row in sorted(rows, key=lambda row: row.sequence)]


def add_message(tx: Connection, session_id: str, channel: str, message: Message) -> None:
    """It takes its place after the Tasks that the session has now, so that it never splits a turn."""
    open_and_lock(tx, session_id, channel)
    if queue := queue_of(tx, session_id):
        history.receive(tx, queue[-1], message, for_later=True)
    else:
        history.append(tx, session_id, None, message)


def note(tx: Connection, session_id: str, notes: Mapping[str, JsonValue]) -> None:
    lock(tx, session_id)
    SESSIONS.update(tx, session_id, notes={**(SESSIONS.get(tx, session_id).notes or {}), **notes})


def users_of(tx: Connection, session_id: str) -> set[str | None]:
    """Everybody who has had a Task in the session."""
    return set(tx.execute(select(TASKS.c.user_id).where(TASKS.c.session_id == session_id).distinct()).scalars())


def fork(tx: Connection, source: str, target: str, channel: str, at: int | None) -> None:
    """Start the session `target` with the first `at` messages of `source`. A negative `at` counts from the end."""
    open_and_lock(tx, target, channel)
    if history.length(tx, target) or queue_of(tx, target):
        raise InputError(f"There is already a session {target}; a fork needs a new id")
    length = history.length(tx, source)
    if at is not None and (type(at) is not int or abs(at) > length):
        raise InputError(f"Session {source} has {length} messages, so it cannot be forked at {at!r}")
    history.copy(tx, source, target, len(range(length)[:at]))
    SESSIONS.update(tx, target, forked_from=source)
