"""Tool calls that wait for a person. A Task is `input-required` exactly while one of its steps is parked."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import Connection, bindparam, select

from umwelten.core.context import parse_arguments
from umwelten.core.events import ApprovalEvent
from umwelten.core.store import event_log, jobs, sessions, steps, tasks
from umwelten.core.store.rows import STEPS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import Approval, Envelope

DENIED = "This call was not run: it needs a person's yes, and they did not approve it."
WENT_ON = "They sent another message instead."

_PARKED = select(TASKS.c.id, TASKS.c.user_id, TASKS.c.spec).where(
    TASKS.c.session_id == bindparam("session"), TASKS.c.state == "input-required"
)


def park(tx: Connection, task_id: str, number: int, reason: str | None = None) -> None:
    task, step = TASKS.get(tx, task_id), STEPS.get(tx, task_id, number)
    waiting = (TASKS.get(tx, each) for each in sessions.queue_of(tx, task.session_id)[1:])
    if not task.spec.is_attended and any(
        each.user_id == task.user_id and not each.cancel_requested for each in waiting
    ):
        task = tasks.alter_course(tx, task, {"superseded": True})
    if task.course.superseded:
        return steps.record_result(tx, task, step, f"{DENIED} {WENT_ON}", is_error=True)
    STEPS.update(tx, task_id, number, state="parked", owner=None, calls=0, reason=reason)
    event_log.append(tx, task_id, [ApprovalEvent(approval=_approval(STEPS.get(tx, task_id, number)))])
    if task.state != "input-required":
        tasks.set_state(tx, task_id, "input-required")
    return None


def pending(tx: Connection, task: TaskRow) -> tuple[Approval, ...]:
    return tuple(map(_approval, _parked(tx, task)))


def decide(
    tx: Connection, task_id: str, numbers: Collection[int] | None, approved: bool, by: str | None, reason: str | None
) -> tuple[Approval, ...]:
    """Decide the parked steps named, or all of them. Gives those that were still undecided: the first word stands."""
    task = tasks.lock(tx, task_id)
    parked = _parked(tx, task)
    decided = [step for step in parked if numbers is None or step.number in numbers]
    for step in decided:
        STEPS.update(tx, task_id, step.number, state="pending", approved=approved, decided_by=by)
        if not approved:
            steps.record_result(tx, task, step, f"{DENIED} {reason or ''}".strip(), is_error=True)
    if decided:
        jobs.nudge(tx, task_id)
        if len(decided) == len(parked):
            tasks.set_state(tx, task_id, "working")
    return tuple(map(_approval, decided))


def supersede(tx: Connection, new: Envelope) -> bool:
    """A new message from the person who was asked is a no, so that an approval cannot block their session."""
    parked = tx.execute(_PARKED, {"session": new.session_id}).first()
    # A tool's message is not the person's own, and only clears away what nobody is being asked about.
    if parked is None or parked.user_id != new.user_id or (new.parent_task_id and parked.spec.is_attended):
        return False
    decide(tx, parked.id, None, False, new.user_id, WENT_ON)
    tasks.alter_course(tx, TASKS.get(tx, parked.id), {"superseded": True})
    return True


def _parked(tx: Connection, task: TaskRow) -> list[StepRow]:
    if task.state != "input-required" or task.cancel_requested:
        return []
    return [step for step in steps.unfinished(tx, task.id) if step.state == "parked"]


def _approval(step: StepRow) -> Approval:
    assert step.call is not None
    arguments: Any = parse_arguments(step.call.arguments) or {}
    return Approval(task_id=step.task_id, step=step.number, tool=step.name, arguments=arguments, reason=step.reason)
