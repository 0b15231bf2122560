"""Tool calls that wait for a person. A Task is `input-required` exactly while it or a sub-agent has one parked."""

from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Connection, bindparam

from umwelten.core.context import parse_arguments
from umwelten.core.events import ApprovalEvent
from umwelten.core.store import event_log, jobs, replies, sessions, steps, tasks
from umwelten.core.store.rows import STEPS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import Approval
from umwelten.infra.masking import masked

DENIED = "This call was not run: it needs a person's yes, and they did not approve it."
WENT_ON = "They sent another message instead."

_PARKED = TASKS.table.select().where(TASKS.c.session_id == bindparam("session"), TASKS.c.state == "input-required")


def park(tx: Connection, task_id: str, number: int, reason: str | None = None, connect: str | None = None) -> None:
    task, step = TASKS.get(tx, task_id), STEPS.get(tx, task_id, number)
    line = [task, *tasks.delegators(tx, task)]
    if any([_is_superseded(tx, each) for each in line]):  # noqa: C419 (each is marked)
        task = tasks.alter_course(tx, TASKS.get(tx, task_id), {"superseded": True})
        return steps.record_result(tx, task, step, f"{DENIED} {WENT_ON}", is_error=True)
    STEPS.update(tx, task_id, number, state="parked", owner=None, calls=0, reason=reason, connect=connect)
    event = ApprovalEvent(approval=_approval(task, STEPS.get(tx, task_id, number)))
    for each in line:
        state = tasks.lock(tx, each.id).state
        event_log.append(tx, each.id, [event])
        if state == "working":
            tasks.set_state(tx, each.id, "input-required")
    replies.nudge(tx, tasks.root_of(task))
    return None


def pending(tx: Connection, task: TaskRow) -> tuple[Approval, ...]:
    return tuple(_approval(*each) for each in _parked(tx, task))


def decide(
    tx: Connection, task_id: str, numbers: Collection[int] | None, approved: bool, by: str | None, reason: str | None
) -> tuple[Approval, ...]:
    """Decide the parked steps named, or all of them. Gives those that were still undecided: the first word stands."""
    decided: list[Approval] = []
    for found, seen in list(_parked(tx, tasks.lock(tx, task_id), numbers)):
        task, step = tasks.lock(tx, found.id), STEPS.get(tx, found.id, seen.number)
        if step.state == "parked":
            # Going on after a sign-in is no yes to the call itself.
            verdict = {} if approved and step.connect else {"approved": approved, "decided_by": by}
            STEPS.update(tx, task.id, step.number, state="pending", **verdict)
            if not approved:
                steps.record_result(tx, task, step, f"{DENIED} {reason or ''}".strip(), is_error=True)
            jobs.nudge(tx, task.id)
            go_on_if_free(tx, task)
            replies.nudge(tx, tasks.root_of(task))
            decided.append(_approval(task, step))
    return tuple(decided)


def go_on_if_free(tx: Connection, task: TaskRow) -> None:
    """A Task that has nothing parked any more is working again, and so may be those that wait for it."""
    for each in [task, *tasks.delegators(tx, task)]:
        now = tasks.lock(tx, each.id)
        if now.state == "input-required" and not now.cancel_requested and not any(_parked(tx, now)):
            tasks.set_state(tx, now.id, "working")


def supersede(tx: Connection, new: TaskRow) -> bool:
    """A new message from the person who was asked is a no, so that an approval cannot block their session."""
    parked = next(iter(TASKS.query(tx, _PARKED, session=new.session_id)), None)
    # A tool's message is not the person's own, and only clears away what nobody is being asked about.
    if parked is None or not _follows(new, parked) or (new.parent_task_id and parked.spec.is_attended):
        return False
    denied = decide(tx, parked.id, None, False, new.user_id, WENT_ON)
    for task_id in {parked.id, *(each.task_id for each in denied)}:
        tasks.alter_course(tx, TASKS.get(tx, task_id), {"superseded": True})
    return True


def _follows(later: TaskRow, earlier: TaskRow) -> bool:
    """Two questions of one turn to one sub-agent only take turns."""
    return later.user_id == earlier.user_id and tasks.root_of(later) != tasks.root_of(earlier)


def _is_superseded(tx: Connection, task: TaskRow) -> bool:
    waiting = (TASKS.get(tx, each) for each in sessions.queue_of(tx, task.session_id)[1:])
    if not task.spec.is_attended and any(_follows(each, task) and not each.cancel_requested for each in waiting):
        task = tasks.alter_course(tx, tasks.lock(tx, task.id), {"superseded": True})
    return task.course.superseded


def _parked(tx: Connection, task: TaskRow, numbers: Collection[int] | None = None) -> Iterator[tuple[TaskRow, StepRow]]:
    if task.state != "input-required" or task.cancel_requested:
        return
    for step in steps.unfinished(tx, task.id):
        if numbers is None or step.number in numbers:
            if step.state == "parked":
                yield task, step
            elif step.state == "delegated":
                yield from _parked(tx, TASKS.get(tx, step.child_task_id))


def _approval(task: TaskRow, step: StepRow) -> Approval:
    assert step.call is not None
    arguments: Any = masked(parse_arguments(step.call.arguments) or {})
    agent = tasks.agent_of(task) if task.spec.origin else None
    why = {"reason": masked(step.reason), "connect": step.connect}
    return Approval(task_id=task.id, step=step.number, tool=step.name, arguments=arguments, agent=agent, **why)
