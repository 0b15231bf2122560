"""Replies to chats. Each is a job that is stored with its Task, and stays open until the chat has the outcome."""

from collections.abc import Sequence

from sqlalchemy import Connection, bindparam, select

from umwelten.core.reply import ChatAddress, Told
from umwelten.core.store import jobs
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import JOBS, REPLIES, TASKS
from umwelten.core.store.tables import ReplyRow, TaskRow

WORKFLOW = "Reply"
# So many replies keep watch behind the one that a chat is being sent. The others sleep until they are nudged.
MOST_WATCHING = 2

_NUDGE = Prepared(
    JOBS.table.update().where(JOBS.c.id == bindparam("job")).values(nudges=JOBS.c.nudges + 1, is_held=False)
)
_WITH_TASK = JOBS.table.join(REPLIES.table, JOBS.c.id == REPLIES.c.id).join(TASKS.table)
_OWED = select(TASKS.table).select_from(_WITH_TASK).where(jobs.IS_OPEN, ~JOBS.c.is_held)
_OWED_TO = _OWED.where(REPLIES.c.channel == bindparam("channel")).order_by(TASKS.c.created_at)
_OWED_IDS = _OWED.with_only_columns(TASKS.c.id).where(REPLIES.c.channel == bindparam("channel"))
_FRONT = _OWED_IDS.where(TASKS.c.ended_at.is_not(None)).order_by(TASKS.c.ended_at, TASKS.c.id).limit(MOST_WATCHING + 1)
_NOT_ENDED = _OWED_IDS.where(TASKS.c.ended_at.is_(None))
_DUE_FROM = _OWED.where(JOBS.c.owner == bindparam("owner"), TASKS.c.ended_at.is_not(None), REPLIES.c.failures == 0)


def id_for(task_id: str) -> str:
    return f"{task_id}-reply"


def add(tx: Connection, task_id: str, address: ChatAddress, placement: jobs.Placement) -> None:
    row = {"id": id_for(task_id), "task_id": task_id, "channel": address.channel, "address": address}
    REPLIES.insert(tx, row | {"told": Told(), "failures": 0})
    jobs.create(tx, id_for(task_id), WORKFLOW, placement)


def nudge(tx: Connection, task_id: str) -> None:
    """The Task's state has changed, or what it asks."""
    _NUDGE.change(tx, {"job": id_for(task_id)})


def owed_to(tx: Connection, channel: str) -> Sequence[TaskRow]:
    """The Tasks whose outcome that chat has yet to get, oldest first."""
    return TASKS.query(tx, _OWED_TO, channel=channel)


def ahead_of(tx: Connection, reply: ReplyRow) -> int:
    """Answers reach a chat in the order in which their Tasks ended. This counts to one more than MOST_WATCHING."""
    front = list(tx.scalars(_FRONT, {"channel": reply.channel}))
    return front.index(reply.task_id) if reply.task_id in front else len(front)


def close(tx: Connection, job_id: str) -> None:
    """Those that it may have kept asleep are woken."""
    where = {"channel": REPLIES.get(tx, job_id).channel}
    jobs.close(tx, job_id)
    for task_id in [*tx.scalars(_FRONT, where), *tx.scalars(_NOT_ENDED, where)]:
        nudge(tx, task_id)


def is_sending(tx: Connection, owner: str) -> bool:
    """Whether that owner has an answer to send, which no failure is holding up."""
    return bool(TASKS.query(tx, _DUE_FROM.limit(1), owner=owner))
