"""The course of a turn. Each change is one transaction, and leaves in the store what is to be done next."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.core.events import PREVIEW_CHARS, Delta, Event, RetryEvent, StatusEvent, ToolCallEvent
from umwelten.core.messages import Message
from umwelten.core.plan import Plan, PlannedTool
from umwelten.core.response import Spend
from umwelten.core.store import event_log, history, jobs, owners, steps, tasks
from umwelten.core.store.rows import STEPS, TASKS
from umwelten.core.store.steps import Claim
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import OPEN_STATES

UNKNOWN_TOOL = "(unknown)"
NOT_RUN = "This call was not run, because its turn was stopped."
NO_PROGRESS = f"The turn was restarted {jobs.MAX_RESTARTS} times without getting any further, and was given up"


@dataclass(frozen=True)
class Attempt:
    """What came of one request to the model, whole or not."""

    message: Message
    spend: Spend
    unstored: Sequence[Delta]
    finish_reason: str | None = None


def admit(tx: Connection, task_id: str) -> Plan:
    """Let a Task begin if it is first in its session. Its message joins the history here."""
    task = tasks.lock(tx, task_id)
    if task.state == "submitted" and not task.cancel_requested:
        if ahead := tasks.ahead_of(tx, task):
            event_log.append(tx, task_id, [StatusEvent(state="submitted", detail=f"waiting for Task {ahead[0]}")])
            return Plan("wait")
        history.join_inbox(tx, task)
        TASKS.update(tx, task_id, state="working")
        steps.add(tx, task_id, 1, 0, task.spec.model, "read")
        event_log.append(tx, task_id, [StatusEvent(state="working")])
        return Plan("run", model=task.spec.model, model_step=1)
    return _plan(tx, task)


def _plan(tx: Connection, task: TaskRow) -> Plan:
    """What remains of the current round of an admitted Task."""
    if task.state not in OPEN_STATES:
        return Plan("ended")
    if task.cancel_requested:
        return Plan("stop")
    remaining = steps.unfinished(tx, task.id)
    tools = [PlannedTool(step.number, step.name, step.effect == "read") for step in remaining if step.call]
    return Plan("run", tools, task.spec.model, remaining[-1].number)


def finish_model(tx: Connection, held: Claim, attempt: Attempt, effects: Mapping[str, str]) -> Plan:
    """Commit a reply with its usage, and with it either the next round's steps or the Task's end."""
    if rows := steps.lock_if_held(tx, held):
        task, step = rows
        _close_attempt(tx, step, attempt, state="done", ended_at=time.time())
        history.append(tx, task.session_id, task.id, attempt.message)
        events: list[Event] = [*attempt.unstored]
        number, next_round = step.number + 1, step.round + 1
        for call in attempt.message.tool_calls:
            # A name that the model made up is its own words, which must not reach Temporal.
            name = call.name if call.name in effects else UNKNOWN_TOOL
            steps.add(tx, task.id, number, next_round, name, effects.get(name, "read"), call)
            events.append(ToolCallEvent(step=number, name=call.name, arguments=call.arguments[:PREVIEW_CHARS]))
            number += 1
        event_log.append(tx, task.id, events)
        if attempt.message.tool_calls or history.join_inbox(tx, task):
            steps.add(tx, task.id, number, next_round, task.spec.model, "read")
        else:
            tasks.end(tx, task, "completed", finish_reason=attempt.finish_reason)
            return Plan("ended")
    return _plan(tx, rows[0] if rows else TASKS.get(tx, held.task.id))


def finish_tool(tx: Connection, held: Claim, content: str, is_error: bool) -> Plan:
    if rows := steps.lock_if_held(tx, held):
        steps.record_result(tx, *rows, content, is_error=is_error)
    return _plan(tx, rows[0] if rows else TASKS.get(tx, held.task.id))


def fail_model(tx: Connection, held: Claim, attempt: Attempt, reason: str, *, final: bool) -> None:
    """Count a failed request. The step waits for its retry, or the Task fails."""
    if rows := steps.lock_if_held(tx, held):
        task, step = rows
        if final:
            _close_attempt(tx, step, attempt, state="done", failures=step.failures + 1, ended_at=time.time())
            tasks.end(tx, task, "failed", error=reason)
        else:
            _close_attempt(tx, step, attempt, state="pending", failures=step.failures + 1)
            event_log.append(tx, task.id, [RetryEvent(step=step.number, attempt=held.attempt, reason=reason)])


def cancel_model(tx: Connection, held: Claim, attempt: Attempt) -> None:
    """Keep what the user had already seen of a canceled reply, and end the Task."""
    if rows := steps.lock_if_held(tx, held):
        task, step = rows
        _close_attempt(tx, step, attempt, state="done", ended_at=time.time())
        if attempt.message.content:
            seen = Message(role="assistant", content=attempt.message.content, model=attempt.message.model)
            history.append(tx, task.session_id, task.id, seen)
        event_log.append(tx, task.id, attempt.unstored)
        tasks.end(tx, task, "canceled")


def stop(tx: Connection, task_id: str, error: str | None = None, idle_owner: str | None = None) -> bool:
    """End a Task early, giving each open call a result. False while a living process is still in a step.

    `idle_owner` is a living process which knows that it is in none.
    """
    task = tasks.lock(tx, task_id)
    if task.state not in OPEN_STATES:
        return True
    remaining = steps.unfinished(tx, task_id)
    if any(step.owner != idle_owner for step in _at_work(tx, remaining)):
        return False
    for step in remaining:
        steps.end_processes(step)
        if step.call:
            steps.record_result(tx, task, step, steps.OUTCOME_UNKNOWN if step.attempts else NOT_RUN, is_error=True)
        elif step.attempts:
            STEPS.update(tx, task_id, step.number, state="done", ended_at=time.time())
        else:
            tx.execute(STEPS.table.delete().where(STEPS.c.task_id == task_id, STEPS.c.number == step.number))
    if task.cancel_requested:
        tasks.end(tx, task, "canceled")
    else:
        tasks.end(tx, task, "failed", error=error)
    return True


def note_restart(tx: Connection, task_id: str) -> None:
    """Fail a Task that keeps being restarted in the same place. Waiting is not being stuck."""
    task = tasks.lock(tx, task_id)
    if task.state not in OPEN_STATES or tasks.ahead_of(tx, task) or _at_work(tx, steps.unfinished(tx, task_id)):
        return
    if not jobs.count_restart(tx, task_id, steps.count_finished(tx, task_id)):
        stop(tx, task_id, NO_PROGRESS)


def _at_work(tx: Connection, remaining: Sequence[StepRow]) -> list[StepRow]:
    return [step for step in remaining if step.state == "running" and owners.is_alive(tx, step.owner)]


def _close_attempt(tx: Connection, step: StepRow, attempt: Attempt, **values: object) -> None:
    spent = steps.spend_columns(steps.spend_of(step) + attempt.spend)
    STEPS.update(tx, step.task_id, step.number, **values, **spent)
