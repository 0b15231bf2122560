"""Batches: jobs of many items, each of which is pending until its outcome is recorded."""

import time
from collections.abc import Mapping, Sequence

from pydantic import JsonValue
from sqlalchemy import Connection, func, select

from umwelten.core.response import Spend
from umwelten.core.store import jobs, reports
from umwelten.core.store.rows import BATCH_ITEMS, BATCHES, JOBS, STEPS, TASKS
from umwelten.core.store.tables import BatchItemRow, BatchRow

DIGEST = "Digest"
EVALUATION = "Evaluation"
CANCELED = "it was canceled"
Json = Mapping[str, JsonValue]


def create(
    tx: Connection, batch_id: str, workflow: str, spec: Json, items: Sequence[Json], placement: jobs.Placement
) -> None:
    BATCHES.insert(tx, {"id": batch_id, "spec": spec, "created_at": time.time()})
    rows = ({"position": place, "item": item, "state": "pending"} for place, item in enumerate(items))
    BATCH_ITEMS.insert(tx, *(row | {"batch_id": batch_id} for row in rows))
    jobs.create(tx, batch_id, workflow, placement)


def unfinished(tx: Connection, workflow: str) -> Sequence[BatchRow]:
    open_ids = select(JOBS.c.id).where(jobs.IS_OPEN, JOBS.c.workflow == workflow)
    return BATCHES.query(tx, BATCHES.table.select().where(BATCHES.c.id.in_(open_ids)).order_by(BATCHES.c.created_at))


def items_in(tx: Connection, batch_id: str, state: str, limit: int | None = None) -> Sequence[BatchItemRow]:
    query = BATCH_ITEMS.table.select().where(BATCH_ITEMS.c.batch_id == batch_id, BATCH_ITEMS.c.state == state)
    return BATCH_ITEMS.query(tx, query.order_by(BATCH_ITEMS.c.position).limit(limit))


def next_or_close(tx: Connection, batch_id: str, limit: int) -> list[int]:
    is_stopped = BATCHES.get(tx, batch_id).stop_reason is not None
    positions = [] if is_stopped else [each.position for each in items_in(tx, batch_id, "pending", limit)]
    if not positions:
        jobs.close(tx, batch_id)
    return positions


def pending_between(tx: Connection, batch_id: str, first: int, end: int, limit: int) -> list[int]:
    position = BATCH_ITEMS.c.position
    query = select(position).where(BATCH_ITEMS.c.batch_id == batch_id, BATCH_ITEMS.c.state == "pending")
    return list(tx.execute(query.where(position >= first, position < end).order_by(position).limit(limit)).scalars())


def close_and_clear(tx: Connection, batch_id: str) -> None:
    """For a batch whose outcomes are kept elsewhere."""
    jobs.close(tx, batch_id)
    tx.execute(BATCH_ITEMS.table.delete().where(BATCH_ITEMS.c.batch_id == batch_id))


def finish_item(tx: Connection, batch_id: str, position: int, error: str | None) -> None:
    BATCH_ITEMS.update(tx, batch_id, position, state="failed" if error else "done", error=error)


def counts(tx: Connection, batch_id: str) -> dict[str, int]:
    query = select(BATCH_ITEMS.c.state, func.count()).where(BATCH_ITEMS.c.batch_id == batch_id)
    return {"pending": 0, "done": 0, "failed": 0} | {row[0]: row[1] for row in tx.execute(query.group_by("state"))}


def spend_of(tx: Connection, batch_id: str) -> Spend:
    """Of the Tasks that it has started, which have it as their context."""
    started = select(TASKS.c.id).where(TASKS.c.context_id == batch_id)
    started = started.where(TASKS.c.created_at >= BATCHES.get(tx, batch_id).created_at)
    done = STEPS.table.select().where(STEPS.c.task_id.in_(started), STEPS.c.prompt_tokens > 0)
    return reports.total_spend(STEPS.query(tx, done))


def stop(tx: Connection, batch_id: str, reason: str = CANCELED) -> None:
    """The first reason stands."""
    if JOBS.get(tx, batch_id).is_open and BATCHES.get(tx, batch_id).stop_reason is None:
        BATCHES.update(tx, batch_id, stop_reason=reason)
        jobs.release_hold(tx, batch_id)


def note_restart(tx: Connection, batch_id: str) -> None:
    found = counts(tx, batch_id)
    if not jobs.count_restart(tx, batch_id, found["done"] + found["failed"]):
        stop(tx, batch_id, f"it was restarted {jobs.MAX_RESTARTS} times without getting any further")
