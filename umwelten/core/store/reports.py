"""Tasks as people and programs see them."""

import shlex
from collections.abc import Sequence
from datetime import UTC, datetime

from sqlalchemy import Connection

from umwelten.core.errors import (
    AttachmentRefused,
    BudgetExceeded,
    ContextOverflow,
    InvalidObject,
    TaskCanceled,
    TaskFailed,
)
from umwelten.core.models.assembler import reasoning_details
from umwelten.core.models.runner import ModelDetails
from umwelten.core.response import ModelResponse, ResponseMetadata, Spend
from umwelten.core.spec import OutputSpec
from umwelten.core.store import approvals, artifacts, history, owners, steps, tasks
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import OPEN_STATES, StepReport, Task
from umwelten.infra.masking import masked

# By the finish reason of a Task that failed.
_FAILURES = {
    "budget": BudgetExceeded,
    "invalid_object": InvalidObject,
    "attachment": AttachmentRefused,
    "context_overflow": ContextOverflow,
}


def describe(tx: Connection, task_id: str) -> Task:
    row = TASKS.get(tx, task_id)
    taken = steps.of_task(tx, task_id)
    spend = spend_with_sub_agents(tx, taken)
    return Task(
        id=row.id,
        state=row.state,
        prompt=masked(history.prompt_of(tx, task_id)),
        answer=masked(history.answer_of(history.of_task(tx, task_id)).content) if row.state == "completed" else None,
        error=masked(row.error),
        finish_reason=row.finish_reason,
        waiting_for=_waiting_for(tx, row),
        approvals=approvals.pending(tx, row),
        model=tasks.model_of(row),
        created_at=moment(row.created_at),
        changed_at=moment(row.changed_at),
        ended_at=moment(row.ended_at) if row.ended_at else None,
        token_usage=spend.usage,
        cost=spend.cost,
        steps=tuple(map(_step_report, taken)),
        artifacts=artifacts.of_task(tx, task_id),
        **tasks.envelope_of(row).model_dump(exclude={"task_id"}),
    )


def newest(tx: Connection, limit: int | None, session_id: str | None = None) -> list[Task]:
    query = TASKS.table.select().order_by(TASKS.c.created_at.desc(), TASKS.c.sequence.desc()).limit(limit)
    if session_id is not None:
        query = query.where(TASKS.c.session_id == session_id)
    return [describe(tx, row.id) for row in TASKS.query(tx, query)]


def parked(tx: Connection) -> list[Task]:
    """Without the Tasks of sub-agents, whose approvals are those of the Tasks that wait for them too."""
    rows = (TASKS.get(tx, each) for each in tasks.undelivered(tx))
    found = [describe(tx, row.id) for row in rows if row.state == "input-required" and not row.spec.origin]
    return [task for task in found if task.approvals]


def ids_starting_with(tx: Connection, prefix: str) -> list[str]:
    query = TASKS.table.select().where(TASKS.c.id.startswith(prefix, autoescape=True)).limit(5)
    return [row.id for row in TASKS.query(tx, query)]


def response(tx: Connection, task_id: str) -> tuple[ModelResponse, OutputSpec | None]:
    """The answer of a Task that has ended and the schema that it is to fit, or the reason that it has none."""
    task = TASKS.get(tx, task_id)
    if task.state == "canceled":
        raise TaskCanceled(f"Task {task_id} was canceled", task_id)
    messages = history.without_results(tx, task_id)
    answer = history.answer_of(messages)
    if task.state != "completed" or task.ended_at is None:
        failure = _FAILURES.get(task.finish_reason or "", TaskFailed)(
            masked(task.error) or f"Task {task_id} failed", task_id
        )
        if isinstance(failure, InvalidObject):
            failure.text = answer.content
        raise failure
    spend = spend_with_sub_agents(tx, steps.of_task(tx, task_id))
    model = ModelDetails.parse(answer.model or tasks.model_of(task))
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
    details = tuple(detail for message in messages for detail in reasoning_details(message))
    found = ModelResponse(
        content=answer.content, reasoning=reasoning or None, reasoning_details=details, metadata=metadata
    )
    return found, task.spec.output


def total_spend(taken: Sequence[StepRow]) -> Spend:
    return sum((steps.spend_of(step) for step in taken if step.kind != "tool" or step.prompt_tokens), Spend())


def spend_with_sub_agents(tx: Connection, taken: Sequence[StepRow]) -> Spend:
    children = (steps.of_task(tx, step.child_task_id) for step in taken if step.child_task_id)
    return sum((spend_with_sub_agents(tx, each) for each in children), total_spend(taken))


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
        approved=step.approved,
        decided_by=step.decided_by,
        child_task_id=step.child_task_id,
    )


def _waiting_for(tx: Connection, task: TaskRow) -> str | None:
    if task.state not in OPEN_STATES:
        return None
    job = JOBS.get(tx, task.id)
    if job.is_held:
        return "a person to name it with `umwelten tasks wait` or `cancel`, because this store was copied or moved"
    if parked := approvals.pending(tx, task):
        return f"a person to approve or deny {', '.join(each.tool for each in parked)}"
    if not owners.is_alive(tx, job.owner):
        tools = _tools_needed(tx, task)
        way = "the program that started it"
        if task.habitat:
            way = "`umwelten habitat` or `umwelten worker`"
        elif task.channel == "cli":
            way = f"`umwelten run --session {shlex.quote(task.session_id)}` with the same --tools and no prompt"
        return f"a process with the model {tasks.model_of(task)}{tools}, such as {way}"
    if children := [str(step.child_task_id) for step in steps.unfinished(tx, task.id) if step.state == "delegated"]:
        return f"its sub-agent's Task {children[0]}" + (f" and {len(children) - 1} more" if children[1:] else "")
    ahead = tasks.ahead_of(tx, task)
    if ahead and TASKS.get(tx, ahead[0]).state == "input-required":
        return f"Task {ahead[0]}, which is ahead of it in the session and waits for its sender's approval"
    return f"Task {ahead[0]}, which is ahead of it in the session" if ahead else None


def _tools_needed(tx: Connection, task: TaskRow) -> str:
    """Of a Habitat's dozens, only those that it is calling are named."""
    if len(tools := task.spec.tools) < 6:
        return f" and the tools {', '.join(tools)}" if tools else ""
    calling = sorted({step.name for step in steps.unfinished(tx, task.id) if step.call})
    return f" and its {len(tools)} tools" + (f" (it is calling {', '.join(calling)})" if calling else "")
