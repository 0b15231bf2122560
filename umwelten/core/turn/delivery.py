"""The end of a turn: waiting for its steps to stop, and handing over its outcome."""

import asyncio
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.core import spans
from umwelten.core.host import Host
from umwelten.core.response import Spend
from umwelten.core.store import delegation, history, jobs, reports, sessions, steps, tasks, turns
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.turn.executions import WATCH_SECONDS
from umwelten.infra import telemetry


@dataclass(frozen=True)
class Delivered:
    state: str
    steps: int
    spend: Spend
    waiters: list[str]
    """The workflows that wait for this: the session's next Task, and the Task or Dialogue that started it."""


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
    taken = steps.of_task(tx, task_id)
    spend = reports.total_spend(taken)
    if telemetry.is_on() and JOBS.get(tx, task_id).is_open:
        spans.whole_task(task, history.of_task(tx, task_id), spend)
    jobs.close(tx, task_id)
    waiting = sessions.queue_of(tx, task.session_id)[:1]
    if task.parent_task_id and (task.spec.origin is None or delegation.needs_waking(tx, task)):
        waiting.append(task.parent_task_id)
    waiters = [job.workflow_id for each in waiting if (job := JOBS.find(tx, each)) and job.is_open]
    return Delivered(task.state, len(taken), spend, waiters)
