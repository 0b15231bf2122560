"""Jobs: the rows from which any lost workflow can be started again."""

import time
from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Connection, true

from umwelten.core.store import owners
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import JobRow

MAX_RESTARTS = 3

IS_OPEN = JOBS.c.is_open == true()
_OPEN = JOBS.table.select().where(IS_OPEN)


@dataclass(frozen=True)
class Placement:
    """Who answers for a job, and the queue on which it runs."""

    owner: str | None
    queue: str


UNPLACED = Placement(None, "")
"""Left to the first process that can do it."""


@dataclass(frozen=True)
class OpenJob:
    row: JobRow
    is_orphan: bool


def create(tx: Connection, job_id: str, workflow: str, placement: Placement) -> None:
    names = {"id": job_id, "workflow": workflow, "workflow_id": job_id}
    state = {"is_open": True, "is_held": False, "restarts": 0, "progress": 0, "nudges": 0}
    JOBS.insert(tx, names | state | {"owner": placement.owner, "queue": placement.queue})


def close(tx: Connection, job_id: str) -> None:
    JOBS.update(tx, job_id, is_open=False, is_held=False, closed_at=time.time())


def open_jobs(tx: Connection) -> list[OpenJob]:
    rows = JOBS.query(tx, _OPEN)
    alive = {owner: owners.is_alive(tx, owner) for owner in {row.owner for row in rows}}
    return [OpenJob(row, not alive[row.owner]) for row in rows]


def is_orphan(tx: Connection, job_id: str) -> bool:
    return not owners.is_alive(tx, JOBS.get(tx, job_id).owner)


def closed_among(tx: Connection, job_ids: Collection[str]) -> list[JobRow]:
    return [job for job_id in job_ids if (job := JOBS.find(tx, job_id)) and not job.is_open]


def adopt(tx: Connection, job_id: str, placement: Placement) -> bool:
    """Take over an open job whose owner is gone. Of several that try, one succeeds."""
    job = JOBS.query(tx, JOBS.table.select().where(JOBS.c.id == job_id).with_for_update())[0]
    is_free = job.is_open and not job.is_held and not owners.is_alive(tx, job.owner)
    return is_free and JOBS.update(tx, job_id, owner=placement.owner, queue=placement.queue)


def nudge(tx: Connection, job_id: str) -> None:
    """Have the job's workflow told to look at the store. Whichever process owns the job sees to that."""
    tx.execute(JOBS.table.update().where(JOBS.c.id == job_id).values(nudges=JOBS.c.nudges + 1))


def release_hold(tx: Connection, job_id: str) -> None:
    JOBS.update(tx, job_id, is_held=False)


def count_restart(tx: Connection, job_id: str, progress: int) -> bool:
    """Note a restart. False if the job has had its restarts and got no further."""
    job = JOBS.get(tx, job_id)
    restarts = job.restarts + 1 if progress <= job.progress else 1
    JOBS.update(tx, job_id, restarts=restarts, progress=progress)
    return restarts <= MAX_RESTARTS
