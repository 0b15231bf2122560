"""Asks: the Tasks for which Gaia answers while their habitat is not awake, first as letters and later as copies."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection, func, select

from umwelten.core.spec import Webhook
from umwelten.core.store import jobs, webhooks
from umwelten.core.store.rows import ASKS
from umwelten.core.store.tables import AskRow
from umwelten.infra.json_types import Json
from umwelten.infra.times import timestamp
from umwelten.protocols.a2a_names import ENDED, long_state, short_state

KEPT_SECONDS = 7 * 24 * 3600

_UNDELIVERED = ASKS.c.letter.is_not(None)


@dataclass(frozen=True)
class Asker:
    id: str
    is_operator: bool
    name: str | None = None
    email: str | None = None


GAIA = Asker("gaia", True)
"""For Gaia's own calls, which make no Task."""


def add(tx: Connection, habitat_id: str, asker: Asker, task: Json, letter: Json) -> bool:
    """The letter has the `request`, its `headers` and any `webhook`. False if that Task is known."""
    letter = letter | {"name": asker.name, "email": asker.email}
    who = {"habitat_id": habitat_id, "task_id": task["id"], "user_id": asker.id, "is_operator": asker.is_operator}
    return ASKS.insert_if_new(tx, **who, letter=letter, task=task, is_final=False, created_at=time.time())


def find(tx: Connection, habitat_id: str, task_id: str, asker: Asker) -> AskRow | None:
    row = ASKS.find(tx, habitat_id, task_id) if task_id.isprintable() else None
    return row if row and (asker.is_operator or (row.user_id == asker.id and not row.is_operator)) else None


def undelivered(tx: Connection, habitat_id: str, limit: int = 1) -> Sequence[AskRow]:
    """Oldest first."""
    query = ASKS.table.select().where(ASKS.c.habitat_id == habitat_id, _UNDELIVERED)
    return ASKS.query(tx, query.order_by(ASKS.c.created_at).limit(limit))


def count_undelivered(tx: Connection, habitat_id: str, user_id: str | None = None) -> int:
    theirs = [] if user_id is None else [ASKS.c.user_id == user_id]
    return tx.execute(select(func.count()).where(ASKS.c.habitat_id == habitat_id, _UNDELIVERED, *theirs)).scalar_one()


def note_delivered(tx: Connection, row: AskRow) -> None:
    ASKS.update(tx, row.habitat_id, row.task_id, letter=None, task=in_state(row.task, "working"), is_final=False)


def end(tx: Connection, row: AskRow, state: str, text: str | None) -> None:
    """No habitat will tell its webhook, so Gaia does."""
    if hook := (row.letter or {}).get("webhook"):
        webhooks.add(tx, row.task_id, Webhook.model_validate(hook), jobs.UNPLACED)
    ASKS.update(tx, row.habitat_id, row.task_id, letter=None, task=in_state(row.task, state, text), is_final=True)


def fail_undelivered(tx: Connection, habitat_id: str, cause: str, made_before: float = float("inf")) -> None:
    while (rows := undelivered(tx, habitat_id)) and rows[0].created_at < made_before:
        end(tx, rows[0], "failed", cause)


def keep_copies(tx: Connection, habitat_id: str, handed: Sequence[Json]) -> None:
    """Of what a habitat has handed over as it went to sleep. Asking after any other of its Tasks then wakes it."""
    old = (ASKS.c.created_at < time.time() - KEPT_SECONDS) & ~_UNDELIVERED
    tx.execute(ASKS.table.delete().where(ASKS.c.habitat_id == habitat_id, old))
    forget_open(tx, habitat_id)
    for each in handed:
        key = {"habitat_id": habitat_id, "task_id": each["task"]["id"]}
        tx.execute(ASKS.table.delete().filter_by(**key))
        if state_of(each["task"]) != "auth-required":  # its link has to be made for the caller
            who = {"user_id": each["userId"], "is_operator": each["operator"]}
            ASKS.insert(tx, key | who | {"task": each["task"], "is_final": False, "created_at": time.time()})


def forget_open(tx: Connection, habitat_id: str) -> None:
    for row in ASKS.query(tx, ASKS.table.select().where(ASKS.c.habitat_id == habitat_id, ~_UNDELIVERED)):
        if state_of(row.task) not in ENDED:
            tx.execute(ASKS.table.delete().filter_by(habitat_id=habitat_id, task_id=row.task_id))


def forget_all(tx: Connection, habitat_id: str) -> None:
    tx.execute(ASKS.table.delete().where(ASKS.c.habitat_id == habitat_id))


def state_of(task: Mapping[str, Any]) -> str:
    return short_state(task["status"]["state"])


def in_state(task: Mapping[str, Any], state: str, text: str | None = None) -> Json:
    status: Json = {"state": long_state(state), "timestamp": timestamp(None)}
    if text:
        ids = {"messageId": f"{task['id']}-{state}", "taskId": task["id"], "contextId": task["contextId"]}
        status["message"] = ids | {"role": "ROLE_AGENT", "parts": [{"text": text}]}
    return {**task, "status": status}
