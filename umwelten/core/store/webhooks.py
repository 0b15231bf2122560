"""Webhooks. Each is a job of its own, open until it has been told of its Task's end."""

import uuid
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from umwelten.core.spec import Webhook
from umwelten.core.store import jobs
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import JOBS, WEBHOOKS
from umwelten.core.store.tables import WebhookRow
from umwelten.infra.errors import InputError

WORKFLOW = "Push"
MOST_OF_A_TASK = 10

_OF_TASK = WEBHOOKS.c.task_id == bindparam("task")
_LIVING = WEBHOOKS.table.select().where(_OF_TASK, ~WEBHOOKS.c.is_removed).order_by(WEBHOOKS.c.id)
_NUDGE = Prepared(
    JOBS.table.update()
    .where(JOBS.c.id.in_(select(WEBHOOKS.c.id).where(_OF_TASK)))
    .values(nudges=JOBS.c.nudges + 1, is_held=False)
)


def add(tx: Connection, task_id: str, hook: Webhook, placement: jobs.Placement) -> str | None:
    """Gives the id of its job, or None if the Task has this very webhook. Another of the same name is replaced."""
    known = of_task(tx, task_id)
    if any(row.hook == hook for row in known):
        return None
    if sum(row.hook.name != hook.name for row in known) >= MOST_OF_A_TASK:
        raise InputError(f"A Task has at most {MOST_OF_A_TASK} webhooks")
    remove(tx, task_id, hook.name)
    job_id = str(uuid.uuid4())
    WEBHOOKS.insert(tx, {"id": job_id, "task_id": task_id, "hook": hook, "failures": 0, "is_removed": False})
    jobs.create(tx, job_id, WORKFLOW, placement)
    return job_id


def of_task(tx: Connection, task_id: str) -> Sequence[WebhookRow]:
    return WEBHOOKS.query(tx, _LIVING, task=task_id)


def remove(tx: Connection, task_id: str, name: str) -> None:
    for row in of_task(tx, task_id):
        if row.hook.name == name:
            cancel(tx, row.id)


def cancel(tx: Connection, job_id: str) -> None:
    WEBHOOKS.update(tx, job_id, is_removed=True)
    jobs.nudge(tx, job_id)


def nudge(tx: Connection, task_id: str) -> None:
    """The Task's state has changed."""
    _NUDGE.change(tx, {"task": task_id})
