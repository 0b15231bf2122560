"""Small facts that every process of a store has to agree on, such as an OAuth grant. Most of them expire.

A key is kept only as its SHA-256, so a token can be a key.
"""

import hashlib
import time
from typing import Any

from sqlalchemy import Connection

from umwelten.core.store.rows import RECORDS

_NEVER = 1e11


def put(tx: Connection, kind: str, key: str, value: Any, seconds: float | None = None) -> None:
    if not put_if_new(tx, kind, key, value, seconds):
        RECORDS.update(tx, kind, _digest(key), value=[value], expires_at=_expiry(seconds))


def put_if_new(tx: Connection, kind: str, key: str, value: Any, seconds: float | None = None) -> bool:
    """Of several that try, one gets True."""
    tx.execute(RECORDS.table.delete().where(RECORDS.c.kind == kind, RECORDS.c.expires_at < time.time()))
    return RECORDS.insert_if_new(tx, kind=kind, key=_digest(key), value=[value], expires_at=_expiry(seconds))


def get(tx: Connection, kind: str, key: str) -> Any:
    row = RECORDS.find(tx, kind, _digest(key))
    return row.value[0] if row and row.expires_at > time.time() else None


def take(tx: Connection, kind: str, key: str) -> Any:
    """Get and remove. Of several that try, one gets it."""
    value = get(tx, kind, key)
    removed = tx.execute(RECORDS.table.delete().where(RECORDS.c.kind == kind, RECORDS.c.key == _digest(key)))
    return value if removed.rowcount else None


def all_of(tx: Connection, kind: str, limit: int) -> list[Any]:
    """Those that expire last come first."""
    living = RECORDS.table.select().where(RECORDS.c.kind == kind, RECORDS.c.expires_at > time.time())
    return [row.value[0] for row in RECORDS.query(tx, living.order_by(RECORDS.c.expires_at.desc()).limit(limit))]


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def _expiry(seconds: float | None) -> float:
    return _NEVER if seconds is None else time.time() + seconds
