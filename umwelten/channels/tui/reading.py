"""What the screen shows of a session, read from the store. These block, and are given a transaction."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Connection, or_, select

from umwelten.core.messages import Message
from umwelten.core.response import Spend
from umwelten.core.store import history, reports, sessions, tasks
from umwelten.core.store.rows import MESSAGES, STEPS, TASKS
from umwelten.core.store.tables import MessageRow, TaskRow
from umwelten.core.task import OPEN_STATES, Task

PAGE_MESSAGES = 30

Entry = Message | Task
"""A Task stands for its own end, after its last message."""


@dataclass(frozen=True)
class Page:
    start: int
    """How many messages come before it."""
    entries: Sequence[Entry]


@dataclass(frozen=True)
class Place:
    """How far a session has been read."""

    messages: int
    sequence: int
    open_tasks: tuple[str, ...]


@dataclass(frozen=True)
class Running:
    """The Task that is first in the session's line."""

    task: Task
    is_stopping: bool
    waiting: Sequence[str]
    """What has been sent to it, or to a Task behind it, and is not in the history yet."""

    @property
    def model_step(self) -> int | None:
        """The step whose text is being streamed, or is next to be."""
        return next((each.number for each in self.task.steps if each.kind == "model" and each.state != "done"), None)


@dataclass(frozen=True)
class News:
    entries: Sequence[Entry]
    running: Running | None
    place: Place


def latest(tx: Connection, session_id: str) -> tuple[Page, Place]:
    last = tasks.latest_of(tx, session_id)
    open_tasks = tuple(sessions.queue_of(tx, session_id))
    place = Place(history.length(tx, session_id), last.sequence if last else 0, open_tasks)
    return page_before(tx, session_id, place.messages, open_tasks), place


def page_before(tx: Connection, session_id: str, end: int, open_tasks: Sequence[str] = ()) -> Page:
    """It never begins between a tool call and its result."""
    start = max(end - PAGE_MESSAGES, 0)
    while start and MESSAGES.get(tx, session_id, start).message.role == "tool":
        start -= 1
    query = MESSAGES.table.select().where(MESSAGES.c.session_id == session_id, MESSAGES.c.position.between(start, end))
    rows = MESSAGES.query(tx, query.order_by(MESSAGES.c.position))
    going_on = {*open_tasks, *(row.task_id for row in rows if row.position == end)}
    rows = [row for row in rows if row.position < end]
    ended = {row.task_id for row in rows if row.task_id and row.task_id not in going_on}
    return Page(start, _with_ends(tx, rows, sorted(ended)))


def since(tx: Connection, session_id: str, place: Place) -> News:
    """Tasks are read before messages, so that one which is seen to have ended has all of its messages."""
    is_new_or_open = or_(TASKS.c.sequence > place.sequence, TASKS.c.id.in_(place.open_tasks))
    query = TASKS.table.select().where(TASKS.c.session_id == session_id, is_new_or_open).order_by(TASKS.c.sequence)
    found = TASKS.query(tx, query)
    line = [task for task in found if task.state in OPEN_STATES]
    running = _running(tx, line) if line else None
    rows = history.rows_from(tx, session_id, place.messages)
    sequence = max([place.sequence, *(task.sequence for task in found)])
    entries = _with_ends(tx, rows, [task.id for task in found if task.state not in OPEN_STATES])
    return News(entries, running, Place(place.messages + len(rows), sequence, tuple(task.id for task in line)))


def spend_of(tx: Connection, session_id: str) -> Spend:
    query = select(STEPS.table).join(TASKS.table).where(TASKS.c.session_id == session_id, STEPS.c.attempts > 0)
    return reports.spend_with_sub_agents(tx, STEPS.query(tx, query))


def busy_sessions(tx: Connection) -> dict[str, bool]:
    """Each session that has an unfinished Task, and whether that waits for approval."""
    rows = [row for each in tasks.undelivered(tx) if (row := TASKS.get(tx, each)).state in OPEN_STATES]
    parked = {row.session_id for row in rows if row.state == "input-required"}
    return {row.session_id: row.session_id in parked for row in rows}


def _running(tx: Connection, line: Sequence[TaskRow]) -> Running:
    sent = [row.message for task in line for row in history.waiting(tx, task.id)]
    waiting = [each.content or ", ".join(file.name for file in each.attachments) for each in sent]
    return Running(reports.describe(tx, line[0].id), line[0].cancel_requested, waiting)


def _with_ends(tx: Connection, rows: Sequence[MessageRow], ended: Sequence[str]) -> list[Entry]:
    last_row = {row.task_id: row for row in rows}
    entries: list[Entry] = [reports.describe(tx, task_id) for task_id in ended if task_id not in last_row]
    for row in rows:
        entries.append(row.message)
        if row.task_id and row.task_id in ended and last_row[row.task_id] is row:
            entries.append(reports.describe(tx, row.task_id))
    return entries
