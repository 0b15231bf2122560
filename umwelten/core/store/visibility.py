"""Which Tasks and sessions somebody may see. An operator sees all."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Connection, Select, func, select, true, tuple_

from umwelten.core.store.rows import TASKS
from umwelten.core.store.tables import TaskRow


@dataclass(frozen=True)
class Viewer:
    user_id: str | None
    is_operator: bool

    def own_tasks(self) -> ColumnElement[bool]:
        """What an operator did stays closed to a user who merely has the same name."""
        return true() if self.is_operator else (TASKS.c.user_id == (self.user_id or "")) & ~TASKS.c.is_operator

    def sessions(self) -> Select[str]:
        """The ids of those in which they have had a Task."""
        return select(TASKS.c.session_id).where(self.own_tasks())


OPERATOR = Viewer(None, is_operator=True)


@dataclass(frozen=True)
class TaskQuery:
    context_id: str | None = None
    session_id: str | None = None
    run_id: str | None = None
    states: Sequence[str] | None = None
    changed_since: float | None = None


def find_task(tx: Connection, viewer: Viewer, task_id: str) -> TaskRow | None:
    if not task_id.isprintable():  # a database may refuse even to look for it
        return None
    return next(iter(TASKS.query(tx, TASKS.table.select().where(TASKS.c.id == task_id, viewer.own_tasks()))), None)


def has_session(tx: Connection, viewer: Viewer, session_id: str) -> bool:
    own = viewer.sessions().where(TASKS.c.session_id == session_id).limit(1)
    return viewer.is_operator or tx.execute(own).first() is not None


def has_others(tx: Connection, viewer: Viewer, session_id: str) -> bool:
    """Whether some other user, who is no operator, has spoken in the session and so can read it."""
    theirs = select(TASKS.c.id).where(TASKS.c.session_id == session_id, ~TASKS.c.is_operator)
    return tx.execute(theirs.where(true() if viewer.is_operator else ~viewer.own_tasks()).limit(1)).first() is not None


def find_tasks(
    tx: Connection, viewer: Viewer, wanted: TaskQuery, limit: int, after: tuple[float, str] | None = None
) -> tuple[Sequence[TaskRow], int]:
    """A page of the Tasks that were asked for directly, the latest change first, and how many there are in all."""
    conditions = [viewer.own_tasks(), TASKS.c.parent_task_id.is_(None)]
    for name in ("context_id", "session_id", "run_id"):
        if (value := getattr(wanted, name)) is not None:
            conditions.append(TASKS.c[name] == value)
    conditions += [] if wanted.states is None else [TASKS.c.state.in_(wanted.states)]
    conditions += [] if wanted.changed_since is None else [TASKS.c.changed_at >= wanted.changed_since]
    total = tx.execute(select(func.count()).select_from(TASKS.table).where(*conditions)).scalar_one()
    conditions += [tuple_(TASKS.c.changed_at, TASKS.c.id) < after] if after else []
    page = TASKS.table.select().where(*conditions).order_by(TASKS.c.changed_at.desc(), TASKS.c.id.desc()).limit(limit)
    return TASKS.query(tx, page), total


def count_by_state(tx: Connection, viewer: Viewer) -> dict[str, int]:
    counts = select(TASKS.c.state, func.count()).where(viewer.own_tasks()).group_by(TASKS.c.state)
    return {row[0]: row[1] for row in tx.execute(counts)}
