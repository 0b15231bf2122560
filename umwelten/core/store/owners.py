"""Leases: how one process knows whether another is still at its work."""

import os

from sqlalchemy import Connection

from umwelten.core.store.rows import OWNERS
from umwelten.infra.database import database_time
from umwelten.infra.processes import ProcessId

FORGET_AFTER_SECONDS = 7 * 24 * 3600


def renew(tx: Connection, token: str, lease_seconds: float) -> None:
    now = database_time(tx)
    if not OWNERS.update(tx, token, expires_at=now + lease_seconds):
        tx.execute(OWNERS.table.delete().where(OWNERS.c.expires_at < now - FORGET_AFTER_SECONDS))
        process = str(ProcessId.of(os.getpid()))
        OWNERS.insert_if_new(tx, token=token, process=process, expires_at=now + lease_seconds)


def release(tx: Connection, token: str) -> None:
    tx.execute(OWNERS.table.delete().where(OWNERS.c.token == token))


def is_alive(tx: Connection, token: str | None) -> bool:
    """A process on this machine is looked at; for one that is paused or elsewhere the lease decides.

    So a death is known at once, and a process that is only too busy to renew keeps its work.
    """
    owner = OWNERS.find(tx, token) if token else None
    if owner is None:
        return False
    condition = ProcessId.parse(owner.process).condition()
    if condition in ("running", "gone"):
        return condition == "running"
    return owner.expires_at > database_time(tx)
