"""A Task's life outside its steps: submitted, given its place in the session, steered, canceled, ended."""

import time
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, bindparam, func, select

from umwelten.core.events import StatusEvent
from umwelten.core.messages import Message
from umwelten.core.spec import Course, TaskSpec
from umwelten.core.store import event_log, history, jobs, replies, sessions, webhooks
from umwelten.core.store.rows import BUDGET_MEMBERS, INBOX, JOBS, SESSIONS, STORE, TASKS
from umwelten.core.store.sessions import HAS_NOT_ENDED, queue_of
from umwelten.core.store.tables import InboxRow, TaskRow
from umwelten.core.task import OPEN_STATES, Envelope, TaskState
from umwelten.infra.database import is_postgresql
from umwelten.infra.errors import InputError

WORKFLOW = "Turn"

_AT_THE_START = Course()
_OF_SESSION = TASKS.c.session_id == bindparam("session")
_OF_USER = TASKS.c.user_id == bindparam("user")
_LAST_SEQUENCE = select(func.max(TASKS.c.sequence)).where(_OF_SESSION)
_OPEN_CHILDREN = TASKS.table.select().where(TASKS.c.parent_task_id == bindparam("parent"), HAS_NOT_ENDED)
_LOCK_BY_TASK = sessions.LOCK.where(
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


def delegators(tx: Connection, task: TaskRow) -> list[TaskRow]:
    """The Tasks that wait for this one's answer, the nearest first."""
    if not (task.spec.origin and task.parent_task_id):
        return []
    parent = TASKS.get(tx, task.parent_task_id)
    return [parent, *delegators(tx, parent)]


def agent_of(task: TaskRow) -> str:
    return task.spec.agent_id or task.spec.agent_name or "a sub-agent"


def root_of(task: TaskRow) -> str:
    return task.spec.origin.root_task_id if task.spec.origin else task.id


def submit(
    tx: Connection, envelope: Envelope, spec: TaskSpec, prompt: Message | None, placement: jobs.Placement
) -> None:
    """Accept a Task. From this commit on, any process can finish it. Without a prompt it answers what is there."""
    session_id, task_id = envelope.session_id, envelope.task_id
    if envelope.parent_task_id:
        lock_family_ties(tx)
    sessions.open_and_lock(tx, session_id, envelope.channel)
    if prompt is None and spec.purpose == "reply" and not (history.length(tx, session_id) or queue_of(tx, session_id)):
        raise InputError("The conversation has no message to answer; pass one, or call add_message first")
    parent = TASKS.find(tx, envelope.parent_task_id) if envelope.parent_task_id else None
    if parent:
        if _waits_for(tx, queue_of(tx, session_id), parent.id):
            raise InputError(f"Session {session_id} is waiting for this very call, so it could never answer")
        spec = spec.model_copy(update={"limits": parent.spec.limits + spec.limits})
    sequence = (tx.execute(_LAST_SEQUENCE, {"session": session_id}).scalar() or 0) + 1
    row = {"id": task_id, "sequence": sequence, "state": "submitted", "spec": spec, "created_at": time.time()}
    row |= {"changed_at": row["created_at"], "is_operator": spec.is_operator}
    row |= {"course": _AT_THE_START, "cancel_requested": bool(parent and parent.cancel_requested)}
    TASKS.insert(tx, row | envelope.model_dump(exclude={"task_id"}))
    BUDGET_MEMBERS.insert(tx, *({"budget_id": limit.id, "task_id": task_id} for limit in spec.limits))
    if prompt:
        history.receive(tx, task_id, prompt)
    jobs.create(tx, task_id, WORKFLOW, placement)


def latest_of(tx: Connection, session_id: str, *, before: int | None = None) -> TaskRow | None:
    query = TASKS.table.select().where(_OF_SESSION).order_by(TASKS.c.sequence.desc()).limit(1)
    query = query if before is None else query.where(TASKS.c.sequence < before)
    return next(iter(TASKS.query(tx, query, session=session_id)), None)


def model_of(task: TaskRow) -> str:
    return task.spec.models[task.course.model].name


def alter_course(tx: Connection, task: TaskRow, changes: Mapping[str, object]) -> TaskRow:
    if not changes:
        return task
    TASKS.update(tx, task.id, course=task.course.model_copy(update=changes))
    return TASKS.get(tx, task.id)


def set_state(tx: Connection, task_id: str, state: TaskState) -> None:
    TASKS.update(tx, task_id, state=state, changed_at=time.time())
    event_log.append(tx, task_id, [StatusEvent(state=state)])
    webhooks.nudge(tx, task_id)
    replies.nudge(tx, task_id)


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
    return tx.execute(query.where(jobs.IS_OPEN, JOBS.c.owner == owner, ~HAS_NOT_ENDED).limit(1)).first() is not None


def count_unfinished(tx: Connection, user_id: str) -> tuple[int, int]:
    """How many Tasks are under way, and how many of that user's are under way or parked."""
    counts = select(func.count().filter(TASKS.c.state != "input-required"), func.count().filter(_OF_USER))
    joined = counts.select_from(JOBS.table.join(TASKS.table, JOBS.c.id == TASKS.c.id))
    row = tx.execute(joined.where(jobs.IS_OPEN, HAS_NOT_ENDED), {"user": user_id}).one()
    return row[0], row[1]


def request_cancel(tx: Connection, task_id: str) -> list[str]:
    """Flag a Task and all that descends from it, and name those that were unfinished."""
    lock_family_ties(tx)
    task = lock(tx, task_id)
    if task.state not in OPEN_STATES:
        return []
    TASKS.update(tx, task_id, cancel_requested=True)
    jobs.release_hold(tx, task_id)
    return [task_id] + [flagged for child in _children(tx, task_id) for flagged in request_cancel(tx, child.id)]


def release_holds(tx: Connection, task_id: str) -> None:
    """A Task that a person has named cannot go on without its sub-agents."""
    jobs.release_hold(tx, task_id)
    for child in _children(tx, task_id):
        release_holds(tx, child.id)


def end(
    tx: Connection,
    task: TaskRow,
    state: TaskState,
    *,
    error: str | None = None,
    finish_reason: str | None = None,
    inbox: Sequence[InboxRow] | None = None,
) -> None:
    """End a Task whose calls all have results, which releases its session. `inbox` saves reading it again."""
    inbox = history.waiting(tx, task.id) if inbox is None else inbox
    if inbox and (ahead := ahead_of(tx, task)):
        for row in inbox:
            if row.is_for_later:
                INBOX.update(tx, row.id, task_id=ahead[-1])
    else:
        history.join(tx, task, inbox)
    if task.course.answered:
        state, error, finish_reason = "completed", None, task.course.answered
    now = time.time()
    TASKS.update(tx, task.id, state=state, error=error, finish_reason=finish_reason, ended_at=now, changed_at=now)
    webhooks.nudge(tx, task.id)
    replies.nudge(tx, task.id)
    event_log.append(tx, task.id, [StatusEvent(state=state, detail=error)])
    if task.parent_task_id and not task.spec.origin:
        jobs.nudge(tx, task.parent_task_id)


def lock_family_ties(tx: Connection) -> None:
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
