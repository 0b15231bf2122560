"""A Task's stored events, which is how followers in other processes see it."""

from collections.abc import Sequence
from typing import TypeVar

from sqlalchemy import Connection, bindparam, func, select

from umwelten.core.events import Delta, Event
from umwelten.core.messages import Frozen
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import EVENTS
from umwelten.infra.masking import is_masking, masked

R = TypeVar("R", bound=Frozen)

_OUR_WORDS = {"kind", "state", "id", "task_id", "tool", "agent", "connect", "media_type", "strategy"}
_AFTER = Prepared(
    EVENTS.table.select()
    .where(EVENTS.c.task_id == bindparam("task"), EVENTS.c.id > bindparam("cursor"))
    .order_by(EVENTS.c.id)
)


def append(tx: Connection, task_id: str, events: Sequence[Event]) -> None:
    EVENTS.insert(tx, *({"task_id": task_id, "event": _masked(event)} for event in events))


def after(tx: Connection, task_id: str, cursor: int) -> list[Event]:
    rows = EVENTS.query(tx, _AFTER, task=task_id, cursor=cursor)
    return [_masked(row.event).model_copy(update={"cursor": row.id}) for row in rows]


def last_cursor(tx: Connection, task_id: str) -> int:
    return tx.execute(select(func.max(EVENTS.c.id)).where(EVENTS.c.task_id == task_id)).scalar() or 0


def _masked(event: Event) -> Event:
    """On the way out too, for what has become a secret since. Streamed text has offsets, and is masked as it comes."""
    if not is_masking() or isinstance(event, Delta):
        return event
    return masked_record(event)


def masked_record(record: R) -> R:
    """Our own words stay, since a secret may be as plain as `require`."""
    fields = ((name, value) for name, value in record if name not in _OUR_WORDS)
    changes = {name: masked_record(value) if isinstance(value, Frozen) else masked(value) for name, value in fields}
    return record.model_copy(update=changes)
