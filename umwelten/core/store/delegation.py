"""A tool call that hands its work to a sub-agent's Task, and gets its result when that ends."""

import uuid

from sqlalchemy import Connection, select

from umwelten.core.plan import Child
from umwelten.core.store import approvals, history, jobs, steps, tasks
from umwelten.core.store.rows import JOBS, STEPS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow

_NAMESPACE = uuid.UUID("6f1d3c0a-5b7e-4a52-9c1f-2d8e4b6a7c90")


def child_id(task_id: str, number: int) -> str:
    return str(uuid.uuid5(_NAMESPACE, f"{task_id}:{number}"))


def bind(tx: Connection, task: TaskRow, step: StepRow, child: str) -> None:
    """Make a step wait for a Task that has just been submitted."""
    STEPS.update(tx, task.id, step.number, state="delegated", owner=None, child_task_id=child)
    # The original of a copied store may delegate the very same step, and its workflow must be left alone.
    JOBS.update(tx, child, workflow_id=child + JOBS.get(tx, task.id).workflow_id.removeprefix(task.id))


def child_of(tx: Connection, task_id: str, number: int) -> Child | None:
    """The Task that a step is waiting for."""
    step = STEPS.find(tx, task_id, number)
    if step is None or step.state != "delegated":
        return None
    child = TASKS.get(tx, step.child_task_id)
    envelope = tasks.envelope_of(child).model_dump(exclude_none=True)
    return Child(child.id, JOBS.get(tx, child.id).workflow_id, f"agent {tasks.agent_of(child)}", envelope)


def is_waiting(tx: Connection, task_id: str) -> bool:
    waiting = select(STEPS.c.number).where(STEPS.c.task_id == task_id, STEPS.c.state == "delegated")
    return tx.execute(waiting.limit(1)).first() is not None


def needs_waking(tx: Connection, child: TaskRow) -> bool:
    """Whether the end of a delegated Task gives its parent something to do."""
    assert child.spec.origin is not None
    return child.spec.origin.calls_back or not is_waiting(tx, str(child.parent_task_id))


def answer_of(tx: Connection, task_id: str) -> str:
    return history.answer_of(history.of_task(tx, task_id)).content


def hand_back(tx: Connection, task_id: str) -> None:
    """Give the outcome of a delegated Task to the call that waits for it, in the commit that ends the Task."""
    child = TASKS.get(tx, task_id)
    assert child.spec.origin is not None
    parent = tasks.lock(tx, str(child.parent_task_id))
    step = STEPS.get(tx, parent.id, child.spec.origin.step)
    if step.state != "delegated":
        return
    if child.state != "completed":
        why = "it was canceled. It may have done part of its work." if child.state == "canceled" else child.error
        steps.record_result(tx, parent, step, f"There is no answer from {tasks.agent_of(child)}: {why}", is_error=True)
    elif child.spec.origin.calls_back:
        STEPS.update(tx, parent.id, step.number, state="pending")
    else:
        steps.record_result(tx, parent, step, answer_of(tx, child.id), is_error=False)
    approvals.go_on_if_free(tx, parent)
    if needs_waking(tx, child):
        jobs.nudge(tx, parent.id)
