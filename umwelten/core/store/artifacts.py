"""Artifacts. One that a sub-agent publishes belongs to the Task that the person asked for."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam

from umwelten.core.artifact import Artifact
from umwelten.core.events import ArtifactEvent
from umwelten.core.store import event_log, tasks
from umwelten.core.store.rows import ARTIFACTS, TASKS
from umwelten.core.store.tables import ArtifactRow, TaskRow
from umwelten.core.store.visibility import Viewer

_OF_TASK = ARTIFACTS.table.select().where(ARTIFACTS.c.task_id == bindparam("task")).order_by(ARTIFACTS.c.created_at)
_WITH_TASK = ARTIFACTS.table.select().join(TASKS.table).order_by(ARTIFACTS.c.created_at.desc())


def add(tx: Connection, task: TaskRow, artifact: Artifact) -> None:
    """A call that is run again publishes nothing twice."""
    root = tasks.lock(tx, tasks.root_of(task))
    if ARTIFACTS.find(tx, artifact.id) is None:
        artifact = event_log.masked_record(artifact)
        row = {"id": artifact.id, "task_id": root.id, "address": artifact.file or artifact.uri, "artifact": artifact}
        ARTIFACTS.insert(tx, row | {"created_at": time.time()})
        event_log.append(tx, root.id, [ArtifactEvent(artifact=artifact)])


def of_task(tx: Connection, task_id: str) -> tuple[Artifact, ...]:
    return tuple(row.artifact for row in ARTIFACTS.query(tx, _OF_TASK, task=task_id))


def newest(tx: Connection, viewer: Viewer, limit: int, address: str | None = None) -> Sequence[ArtifactRow]:
    """`address` is a file's name or a UI Resource's URI."""
    query = _WITH_TASK.where(viewer.own_tasks()).limit(limit)
    return ARTIFACTS.query(tx, query if address is None else query.where(ARTIFACTS.c.address == address))
