"""Tasks as people and programs see them."""

from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection

from umwelten.core.errors import TaskCanceled, TaskFailed
from umwelten.core.models.runner import ModelDetails
from umwelten.core.response import ModelResponse, ResponseMetadata, Spend
from umwelten.core.store import history, owners, steps, tasks
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import OPEN_STATES, StepReport, Task


def describe(tx: Connection, task_id: str) -> Task:
    row = TASKS.get(tx, task_id)
    taken = steps.of_task(tx, task_id)
    spend = total_spend(taken)
    return Task(
        id=row.id,
        state=row.state,
        prompt=history.prompt_of(tx, task_id),
        answer=history.of_task(tx, task_id)[-1].content if row.state == "completed" else None,
        error=row.error,
        waiting_for=_waiting_for(tx, row),
        model=row.spec.model,
        created_at=moment(row.created_at),
        ended_at=moment(row.ended_at) if row.ended_at else None,
        token_usage=spend.usage,
        cost=spend.cost,
        steps=tuple(map(_step_report, taken)),
        **tasks.envelope_of(row).model_dump(exclude={"task_id"}),
    )


def newest(tx: Connection, limit: int | None, session_id: str | None = None) -> list[Task]:
    query = TASKS.table.select().order_by(TASKS.c.created_at.desc(), TASKS.c.sequence.desc()).limit(limit)
    if session_id is not None:
        query = query.where(TASKS.c.session_id == session_id)
    return [describe(tx, row.id) for row in TASKS.query(tx, query)]


def ids_starting_with(tx: Connection, prefix: str) -> list[str]:
    query = TASKS.table.select().where(TASKS.c.id.startswith(prefix, autoescape=True)).limit(5)
    return [row.id for row in TASKS.query(tx, query)]


def response(tx: Connection, task_id: str) -> ModelResponse:
    """The answer of a Task that has ended, or the reason that it has none."""
    task = TASKS.get(tx, task_id)
    if task.state == "canceled":
        raise TaskCanceled(f"Task {task_id} was canceled", task_id)
    if task.state != "completed" or task.ended_at is None:
        raise TaskFailed(task.error or f"Task {task_id} failed", task_id)
    messages = history.of_task(tx, task_id)
    spend = total_spend(steps.of_task(tx, task_id))
    model = ModelDetails.parse(task.spec.model)
    metadata = ResponseMetadata(
        task_id=task_id,
        session_id=task.session_id,
        provider=model.provider,
        model=model.name,
        start_time=moment(task.created_at),
        end_time=moment(task.ended_at),
        token_usage=spend.usage,
        cost=spend.cost,
        finish_reason=task.finish_reason or "stop",
    )
    reasoning = "\n\n".join(message.reasoning for message in messages if message.reasoning)
    return ModelResponse(content=messages[-1].content, reasoning=reasoning or None, metadata=metadata)


def total_spend(taken: Sequence[StepRow]) -> Spend:
    return sum((steps.spend_of(step) for step in taken if step.kind == "model"), Spend())


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def _step_report(step: StepRow) -> StepReport:
    seconds = round(step.ended_at - step.started_at, 3) if step.ended_at and step.started_at else None
    name = step.call.name if step.call else step.name
    return StepReport(
        number=step.number,
        kind=step.kind,
        name=name,
        state=step.state,
        attempts=step.attempts,
        seconds=seconds,
    )


def _waiting_for(tx: Connection, task: TaskRow) -> str | None:
    if task.state not in OPEN_STATES:
        return None
    job = JOBS.get(tx, task.id)
    if job.is_held:
        return "a person to name it with `umwelten tasks wait` or `cancel`, because this store was copied or moved"
    if not owners.is_alive(tx, job.owner):
        tools = f" and the tools {', '.join(task.spec.tools)}" if task.spec.tools else ""
        way = "`umwelten habitat` or `umwelten worker`" if task.habitat else "the program that started it"
        return f"a process with the model {task.spec.model}{tools}, such as {way}"
    ahead = tasks.ahead_of(tx, task)
    return f"Task {ahead[0]}, which is ahead of it in the session" if ahead else None
