"""Calls to models that belong to no Task: what each cost, and its reply under a hash of its request."""

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from umwelten.core.response import Completion, Spend
from umwelten.core.store.rows import MODEL_CALLS

_REPLY = select(MODEL_CALLS.c.reply).where(MODEL_CALLS.c.key == bindparam("wanted")).order_by(MODEL_CALLS.c.id).limit(1)


def find(tx: Connection, key: str) -> Completion | None:
    found: Completion | None = tx.execute(_REPLY, {"wanted": key}).scalar()
    return found


def record(
    tx: Connection, run_id: str, model: str, started_at: float, spend: Spend, key: str | None, reply: Completion | None
) -> None:
    """Without a key, the call is paid for and its reply is not used again."""
    row = {"key": key, "run_id": run_id, "model": model, "spend": spend, "reply": reply, "started_at": started_at}
    MODEL_CALLS.insert(tx, row)


def forget(tx: Connection, key: str) -> None:
    tx.execute(MODEL_CALLS.table.update().where(MODEL_CALLS.c.key == key).values(key=None))


def spends_of(tx: Connection, run_id: str) -> Iterator[Spend]:
    return tx.execute(select(MODEL_CALLS.c.spend).where(MODEL_CALLS.c.run_id == run_id)).scalars()
