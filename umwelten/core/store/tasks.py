"""A Task's life outside its steps: submitted, given its place in the session, steered, canceled, ended."""

import time
from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, func, or_, select

from umwelten.core.events import StatusEvent
from umwelten.core.store import event_log, history, jobs
from umwelten.core.store.rows import JOBS, SESSIONS, STORE, TASKS
from umwelten.core.store.tables import TaskRow
from umwelten.core.task import OPEN_STATES, Envelope, TaskSpec, TaskState
from umwelten.infra.database import is_postgresql
from umwelten.infra.errors import InputError

WORKFLOW = "Turn"

_IS_OPEN = or_(*(TASKS.c.state == state for state in OPEN_STATES))
_OF_SESSION = TASKS.c.session_id == bindparam("session")
_QUEUE = select(TASKS.c.id, TASKS.c.sequence).where(_OF_SESSION, _IS_OPEN)
_LAST_SEQUENCE = select(func.max(TASKS.c.sequence)).where(_OF_SESSION)
_OPEN_CHILDREN = TASKS.table.select().where(TASKS.c.parent_task_id == bindparam("parent"), _IS_OPEN)
_LOCK = select(SESSIONS.c.id).with_for_update(key_share=True)
_LOCK_BY_TASK = _LOCK.where(
    SESSIONS.c.id == select(TASKS.c.session_id).where(TASKS.c.id == bindparam("task")).scalar_subquery()
)


def lock(tx: Connection, task_id: str) -> TaskRow:
    """The Task, with its session locked until the transaction ends. SQLite has locked everything already."""
    if is_postgresql(tx):
        tx.execute(_LOCK_BY_TASK, {"task": task_id})
    return TASKS.get(tx, task_id)


def envelope_of(task: TaskRow) -> Envelope:
    shared = {name: getattr(task, name) for name in Envelope.model_fields if name != "task_id"}
    return Envelope(task_id=task.id, **shared)


def submit(tx: Connection, envelope: Envelope, spec: TaskSpec, prompt: str, placement: jobs.Placement) -> None:
    """Accept a message. From this commit on, any process can finish its Task."""
    now, session_id, task_id = time.time(), envelope.session_id, envelope.task_id
    SESSIONS.insert_if_new(tx, id=session_id, channel=envelope.channel, created_at=now)
    if envelope.parent_task_id:
        _lock_family_ties(tx)
    if is_postgresql(tx):
        tx.execute(_LOCK.where(SESSIONS.c.id == session_id))
    parent = TASKS.find(tx, envelope.parent_task_id) if envelope.parent_task_id else None
    if parent and _waits_for(tx, queue_of(tx, session_id), parent.id):
        raise InputError(f"Session {session_id} is waiting for this very call, so it could never answer")
    sequence = (tx.execute(_LAST_SEQUENCE, {"session": session_id}).scalar() or 0) + 1
    row = {"id": task_id, "sequence": sequence, "state": "submitted", "spec": spec, "created_at": now}
    row |= {"cancel_requested": bool(parent and parent.cancel_requested)}
    TASKS.insert(tx, row | envelope.model_dump(exclude={"task_id"}))
    history.receive(tx, task_id, prompt)
    jobs.create(tx, task_id, WORKFLOW, placement)


def queue_of(tx: Connection, session_id: str) -> list[str]:
    """The session's unfinished Tasks in order. Only the first may run."""
    rows = tx.execute(_QUEUE, {"session": session_id}).all()
    return [row.id for row in sorted(rows, key=lambda row: row.sequence)]


def ahead_of(tx: Connection, task: TaskRow) -> list[str]:
    queue = queue_of(tx, task.session_id)
    return queue[: queue.index(task.id)] if task.id in queue else []


def undelivered(tx: Connection, session_id: str | None = None) -> list[str]:
    """The Tasks whose jobs are open, oldest first."""
    query = select(TASKS.c.id).join(JOBS.table, JOBS.c.id == TASKS.c.id).where(jobs.IS_OPEN)
    if session_id is not None:
        query = query.where(TASKS.c.session_id == session_id)
    return list(tx.execute(query.order_by(TASKS.c.created_at, TASKS.c.sequence)).scalars())


def is_delivering(tx: Connection, owner: str) -> bool:
    """Whether some Task of this owner has ended and not yet been delivered."""
    query = select(TASKS.c.id).join(JOBS.table, JOBS.c.id == TASKS.c.id)
    return tx.execute(query.where(jobs.IS_OPEN, JOBS.c.owner == owner, ~_IS_OPEN).limit(1)).first() is not None


def steer(tx: Connection, task_id: str, text: str) -> bool:
    """Add to an unfinished Task's conversation, from its next model call on."""
    task = lock(tx, task_id)
    accepted = task.state in OPEN_STATES and not task.cancel_requested
    if accepted:
        history.receive(tx, task_id, text)
    return accepted


def request_cancel(tx: Connection, task_id: str) -> list[str]:
    """Flag a Task and all that descends from it, and name those that were unfinished."""
    _lock_family_ties(tx)
    task = lock(tx, task_id)
    if task.state not in OPEN_STATES:
        return []
    TASKS.update(tx, task_id, cancel_requested=True)
    jobs.release_hold(tx, task_id)
    return [task_id] + [flagged for child in _children(tx, task_id) for flagged in request_cancel(tx, child.id)]


def end(
    tx: Connection,
    task: TaskRow,
    state: TaskState,
    *,
    error: str | None = None,
    finish_reason: str | None = None,
) -> None:
    """End a Task whose calls all have results, which releases its session."""
    if state != "completed" and not ahead_of(tx, task):
        history.join_inbox(tx, task)
    TASKS.update(tx, task.id, state=state, error=error, finish_reason=finish_reason, ended_at=time.time())
    event_log.append(tx, task.id, [StatusEvent(state=state, detail=error)])


def _lock_family_ties(tx: Connection) -> None:
    """One at a time, or a new child could slip past a cancel, and two could each close half of a cycle."""
    if is_postgresql(tx):
        tx.execute(STORE.table.select().with_for_update())


def _children(tx: Connection, task_id: str) -> Sequence[TaskRow]:
    return TASKS.query(tx, _OPEN_CHILDREN, parent=task_id)


def _waits_for(tx: Connection, waiters: list[str], target: str) -> bool:
    """Whether any waiter needs `target` to end. A Task waits for its children and for those ahead of it."""
    seen = set()
    while waiters and target not in waiters:
        task_id = waiters.pop()
        if task_id not in seen:
            seen.add(task_id)
            waiters += ahead_of(tx, TASKS.get(tx, task_id)) + [child.id for child in _children(tx, task_id)]
    return bool(waiters)
