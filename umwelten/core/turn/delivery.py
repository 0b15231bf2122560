"""The end of a turn: waiting for its steps to stop, and handing over its outcome."""

import asyncio
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.core.host import Host
from umwelten.core.response import Spend
from umwelten.core.store import jobs, reports, steps, tasks, turns
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.turn.executions import WATCH_SECONDS


@dataclass(frozen=True)
class Delivered:
    state: str
    steps: int
    spend: Spend
    next_workflow_id: str | None
    """The workflow of the Task whose turn it now is in the session."""


async def stop(host: Host, task_id: str, error: str | None) -> None:
    """End a Task early: as canceled, or with `error` as failed. Returns once every call has a result."""
    if error is None:
        await host.database.write(tasks.request_cancel, task_id)
    while True:
        idle_owner = None if host.executions.is_running(task_id) else host.lease.token
        if await host.database.write(turns.stop, task_id, error, idle_owner):
            return host.feed.publish(task_id, is_end=True)
        await asyncio.sleep(WATCH_SECONDS / 4)


async def deliver(host: Host, task_id: str) -> Delivered:
    """Write out an ended Task's messages and close its job."""
    await host.copy_out(task_id)
    delivered = await host.database.jot(_close, task_id)
    host.equipped.pop(task_id, None)
    host.feed.publish(task_id, is_end=True)
    return delivered


def _close(tx: Connection, task_id: str) -> Delivered:
    task = TASKS.get(tx, task_id)
    jobs.close(tx, task_id)
    taken = steps.of_task(tx, task_id)
    waiting = tasks.queue_of(tx, task.session_id)
    next_workflow_id = JOBS.get(tx, waiting[0]).workflow_id if waiting else None
    return Delivered(task.state, len(taken), reports.total_spend(taken), next_workflow_id)
