"""A session's messages, and the inbox in which a user's words wait to join them."""

import threading
import time
import uuid
from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Text, bindparam, func, literal, select, type_coerce

from umwelten.core.draft import Draft
from umwelten.core.messages import Message
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import INBOX, MESSAGES
from umwelten.core.store.tables import InboxRow, MessageRow, TaskRow

CACHED_SESSIONS = 256
CACHED_CHARS = 32_000_000
"""Their drafts may hold as much again."""

_OF_SESSION = MESSAGES.c.session_id == bindparam("session")
_NEXT_POSITION = select(func.coalesce(func.max(MESSAGES.c.position) + 1, 0)).where(_OF_SESSION).scalar_subquery()
_APPEND = Prepared(MESSAGES.table.insert().values(session_id=bindparam("session"), position=_NEXT_POSITION).inline())
_FROM = (
    MESSAGES.table.select().where(_OF_SESSION, MESSAGES.c.position >= bindparam("start")).order_by(MESSAGES.c.position)
)
_MESSAGES_FROM = Prepared(_FROM.with_only_columns(MESSAGES.c.message))
_OF_TASK = MESSAGES.table.select().where(MESSAGES.c.task_id == bindparam("task")).order_by(MESSAGES.c.position)
# The role is the first field of the stored JSON. A tool's result may be very long, and this spares parsing it.
_BUT_RESULTS = Prepared(_OF_TASK.where(~type_coerce(MESSAGES.c.message, Text).like('{"role":"tool"%')))
_SENT = INBOX.table.select().where(INBOX.c.task_id == bindparam("task")).order_by(INBOX.c.id)
_WAITING = Prepared(_SENT.where(~INBOX.c.has_joined))


def append(tx: Connection, session_id: str, task_id: str | None, message: Message) -> None:
    values = {"id": str(uuid.uuid4()), "task_id": task_id, "message": message, "created_at": time.time()}
    _APPEND.change(tx, values | {"session": session_id})


def rows_from(tx: Connection, session_id: str, start: int) -> Sequence[MessageRow]:
    return MESSAGES.query(tx, _FROM, session=session_id, start=start)


def length(tx: Connection, session_id: str) -> int:
    return int(tx.execute(select(_NEXT_POSITION), {"session": session_id}).scalar_one())


def copy(tx: Connection, source: str, target: str, count: int) -> None:
    """Positions stay the same, so that compactions and `read_more` still point at the right messages."""
    kept = [MESSAGES.c.position, MESSAGES.c.id, MESSAGES.c.message, MESSAGES.c.created_at]
    rows = select(literal(target), *kept).where(MESSAGES.c.session_id == source, MESSAGES.c.position < count)
    tx.execute(MESSAGES.table.insert().from_select([MESSAGES.c.session_id, *kept], rows))


def position_of(tx: Connection, session_id: str, message_id: str) -> int | None:
    newest_first = select(MESSAGES.c.position).order_by(MESSAGES.c.position.desc()).limit(1)
    found = newest_first.where(_OF_SESSION, MESSAGES.c.id == message_id)
    return tx.execute(found, {"session": session_id}).scalar()


def beginning_of(tx: Connection, session_id: str, task_id: str) -> int | None:
    """Where a Task's first message is in a session, which may be a fork of the Task's own."""
    first = MESSAGES.query(tx, _OF_TASK.limit(1), task=task_id)
    return position_of(tx, session_id, first[0].id) if first else None


def of_task(tx: Connection, task_id: str) -> list[Message]:
    return [row.message for row in MESSAGES.query(tx, _OF_TASK, task=task_id)]


def without_results(tx: Connection, task_id: str) -> list[Message]:
    return [row.message for row in MESSAGES.query(tx, _BUT_RESULTS, task=task_id)]


def answer_of(messages: Sequence[Message]) -> Message:
    """The answer among a completed Task's messages. That of a compaction is its summary."""
    last = (each for role in ("assistant", "system") for each in reversed(messages) if each.role == role)
    return next(last, Message(role="assistant"))


def receive(tx: Connection, task_id: str, message: Message, *, for_later: bool = False) -> None:
    INBOX.insert(tx, {"task_id": task_id, "message": message, "has_joined": False, "is_for_later": for_later})


def prompt_of(tx: Connection, task_id: str) -> str:
    first = INBOX.query(tx, _SENT.where(~INBOX.c.is_for_later).limit(1), task=task_id)
    return first[0].message.content if first else ""


def sent_to(tx: Connection, task_id: str) -> Sequence[InboxRow]:
    """Its prompt, then whatever has steered it."""
    return INBOX.query(tx, _SENT.where(~INBOX.c.is_for_later), task=task_id)


def waiting(tx: Connection, task_id: str) -> Sequence[InboxRow]:
    return INBOX.query(tx, _WAITING, task=task_id)


def join_inbox(tx: Connection, task: TaskRow) -> None:
    """Move what the user has sent to the Task into the history."""
    join(tx, task, [row for row in waiting(tx, task.id) if not row.is_for_later])


def join(tx: Connection, task: TaskRow, rows: Sequence[InboxRow]) -> None:
    for row in rows:
        append(tx, task.session_id, None if row.is_for_later else task.id, row.message)
        INBOX.update(tx, row.id, has_joined=True)


class _Recent(NamedTuple):
    messages: list[Message]
    chars: int
    draft: Draft


class HistoryCache:
    """Recent sessions in memory. Messages are only ever appended, so a read fetches just the new ones."""

    def __init__(self) -> None:
        self._sessions: OrderedDict[str, _Recent] = OrderedDict()
        self._chars = 0
        self._lock = threading.Lock()

    def load(self, tx: Connection, session_id: str) -> list[Message]:
        known = self._sessions.get(session_id) or _Recent([], 0, Draft())
        rows = _MESSAGES_FROM.rows(tx, {"session": session_id, "start": len(known.messages)})
        new = [row.message for row in rows]
        now = _Recent(known.messages + new, known.chars + sum(map(_size, new)), known.draft)
        with self._lock:
            before = self._sessions.pop(session_id, None)
            self._sessions[session_id] = now
            self._chars += now.chars - (before.chars if before else 0)
            while len(self._sessions) > CACHED_SESSIONS or (len(self._sessions) > 1 and self._chars > CACHED_CHARS):
                self._chars -= self._sessions.popitem(last=False)[1].chars
        return now.messages

    def draft_of(self, session_id: str) -> Draft:
        recent = self._sessions.get(session_id)
        return recent.draft if recent else Draft()


def _size(message: Message) -> int:
    size = len(message.content)
    if message.attachments or message.tool_calls or message.reasoning:
        size += sum(len(each.data) + len(each.text) for each in message.attachments)
        size += sum(len(call.arguments) for call in message.tool_calls) + len(message.reasoning or "")
    return size
