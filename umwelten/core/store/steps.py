"""Steps: who may run one, and the single commit that ends it. This is what keeps work from being repeated."""

import itertools
import math
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import Connection, Executable, bindparam, func, select

from umwelten.core.events import PREVIEW_CHARS, Delta, ProgressEvent, RetryEvent, TextEvent, ToolResultEvent
from umwelten.core.messages import Message, ToolCall
from umwelten.core.models.prices import cost_of
from umwelten.core.response import Cost, Spend, TokenUsage
from umwelten.core.store import budgets, event_log, history, owners, sessions, tasks
from umwelten.core.store.prepared import Prepared
from umwelten.core.store.rows import EVENTS, STEPS, TASKS
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.infra.masking import masked
from umwelten.infra.processes import ProcessId

MAX_INTERRUPTIONS = 4

OUTCOME_UNKNOWN = (
    "The outcome of this call is unknown: it was interrupted after it started, and may or may not have "
    "taken effect. It was not run again. Check what happened before you repeat it."
)
KEEPS_CRASHING = "This call was interrupted every time that it ran, so it was given up."

_IN_ORDER = STEPS.table.select().where(STEPS.c.task_id == bindparam("task")).order_by(STEPS.c.number)
_OF_TASK = Prepared(_IN_ORDER)
_UNFINISHED = Prepared(_IN_ORDER.where(STEPS.c.state != "done"))
_RUNNING = select(STEPS.c.task_id, STEPS.c.number, STEPS.c.attempts).where(
    STEPS.c.task_id.in_(bindparam("tasks", expanding=True)), STEPS.c.state == "running"
)
_RUNNING_AND_WANTED = _RUNNING.join(TASKS.table).where(~TASKS.c.cancel_requested)


@dataclass(frozen=True)
class Claim:
    """The right to make one attempt at a step."""

    task: TaskRow
    step: StepRow
    attempt: int
    effect: str

    @property
    def is_free_to_repeat(self) -> bool:
        return self.step.kind == "tool" and self.effect == "read"


def add(
    tx: Connection,
    task_id: str,
    number: int,
    round: int,
    kind: str,
    name: str,
    effect: str = "read",
    call: ToolCall | None = None,
) -> None:
    identity = {"task_id": task_id, "number": number, "round": round, "kind": kind, "name": name}
    state = {"effect": effect, "call": call, "state": "pending", "attempts": 0, "failures": 0, "calls": 0}
    STEPS.insert(tx, identity | state | _NOTHING_SPENT)


def remove(tx: Connection, step: StepRow) -> None:
    tx.execute(STEPS.table.delete().where(STEPS.c.task_id == step.task_id, STEPS.c.number == step.number))


def of_task(tx: Connection, task_id: str) -> Sequence[StepRow]:
    return STEPS.query(tx, _OF_TASK, task=task_id)


def unfinished(tx: Connection, task_id: str) -> Sequence[StepRow]:
    return STEPS.query(tx, _UNFINISHED, task=task_id)


def count_finished(tx: Connection, task_id: str) -> int:
    done = select(func.count()).where(STEPS.c.task_id == task_id, STEPS.c.state == "done")
    return tx.execute(done).scalar_one()


def claim(
    tx: Connection, task_id: str, number: int, owner: str, unsafe: Collection[str]
) -> Claim | Literal["busy", "settled"]:
    """Take a step, unless a living process has it or there is nothing left to do for it.

    The caller is not running this step, so a claim of its own that it finds here is a dead one.
    `unsafe` names the tools that are `once` now, in case one has become so since the step was planned.
    """
    task = tasks.lock(tx, task_id)
    step = STEPS.find(tx, task_id, number)
    if step is None or step.state in ("done", "parked", "delegated"):
        return "settled"
    effect = "once" if step.call and step.name in unsafe else step.effect
    if step.state == "running":
        if step.owner != owner and owners.is_alive(tx, step.owner):
            return "busy"
        end_processes(step)
        # A tool's failures are its crashes. Its attempts also count each return from an approval or a sub-agent.
        failures = step.failures + bool(step.call)
        if effect == "once" or (step.call and failures >= MAX_INTERRUPTIONS):
            record_result(tx, task, step, OUTCOME_UNKNOWN if effect == "once" else KEEPS_CRASHING, is_error=True)
            return "settled"
        if step.kind == "model":
            event_log.append(tx, task_id, [RetryEvent(step=number, attempt=step.attempts, reason="interrupted")])
        STEPS.update(tx, task_id, number, state="pending", processes=None, failures=failures)
    if task.cancel_requested:
        return "settled"
    if step.kind == "model":
        # An earlier call has parked or delegated, or a power cut undid a result that Temporal had heard of.
        if unfinished(tx, task_id)[0].number != number:
            return "settled"
        history.join_inbox(tx, task)
    elif step.call and task.spec.limits and not step.calls and (refusal := budgets.refusal_of_tool(tx, task)):
        record_result(tx, task, step, refusal, is_error=True)
        return "settled"
    attempt = step.attempts + 1
    running = {
        "state": "running",
        "owner": owner,
        "attempts": attempt,
        "effect": effect,
        "calls": 1 if step.call else step.calls,
    }
    STEPS.update(tx, task_id, number, **running, started_at=step.started_at or time.time())
    return Claim(task, step, attempt, effect)


def lock_if_held(tx: Connection, held: Claim) -> tuple[TaskRow, StepRow] | None:
    """The compare of every compare-and-set: the rows as they are now, if the claim still stands."""
    task = tasks.lock(tx, held.task.id)
    step = STEPS.find(tx, task.id, held.step.number)
    return (task, step) if step and step.state == "running" and step.attempts == held.attempt else None


def confirm(tx: Connection, held: Claim) -> bool:
    """Write a claim again, to be synced: one that a power cut could undo would let a `once` tool run twice."""
    return bool(lock_if_held(tx, held)) and STEPS.update(tx, held.task.id, held.step.number, started_at=time.time())


def reserve(tx: Connection, held: Claim, need: budgets.Need) -> budgets.Room | None:
    """Set aside the most that a request can come to. None if it has to wait for other requests to end."""
    rows = lock_if_held(tx, held)
    if rows is None:
        return None
    task, step = rows
    if step.held_tokens:  # a crash cut off the same request, whose prompt was probably billed
        lost = TokenUsage(prompt_tokens=need.prompt_tokens, estimated=True)
        spent = spend_of(step) + Spend(usage=lost, cost=cost_of(lost, need.price))
        STEPS.update(tx, task.id, step.number, **spend_columns(spent))
    room = budgets.room_for(tx, task, need)
    output = min(room.tokens, need.most_output_tokens)
    if output < 1:
        return room
    if room.unheld_tokens < output:
        return None
    price = need.price
    micros = need.prompt_tokens * price.dearest_prompt + output * price.dearest_completion if price else 0
    hold = {"held_tokens": need.prompt_tokens + math.ceil(output), "held_micros": math.ceil(micros)}
    STEPS.update(tx, task.id, step.number, calls=step.calls + 1, **hold)
    return room


def abandon(tx: Connection, held: Claim) -> None:
    """Leave an attempt as a crash would have, so that nobody waits for it."""
    if lock_if_held(tx, held):
        STEPS.update(tx, held.task.id, held.step.number, owner=None)


def must_stop(tx: Connection, claims: Sequence[Claim]) -> list[bool]:
    """For each claim, whether its Task was canceled or its step was taken from it."""
    return [not stands for stands in _standing(tx, claims, _RUNNING_AND_WANTED)]


def _standing(tx: Connection, claims: Sequence[Claim], running: Executable) -> list[bool]:
    rows = {tuple(row) for row in tx.execute(running, {"tasks": [held.task.id for held in claims]})}
    return [(held.task.id, held.step.number, held.attempt) in rows for held in claims]


def record_process(tx: Connection, held: Claim, process: ProcessId) -> bool:
    rows = lock_if_held(tx, held)
    if rows:
        STEPS.update(tx, held.task.id, held.step.number, processes=[*(rows[1].processes or ()), str(process)])
    return rows is not None


def end_processes(step: StepRow) -> None:
    for process in step.processes or ():
        ProcessId.parse(process).end_group()


def record_text(tx: Connection, batches: Sequence[tuple[Claim, Sequence[Delta]]]) -> None:
    """Store streamed text for followers elsewhere."""
    claims = [held for held, _ in batches]
    sessions.lock_all(tx, {held.task.session_id for held in claims})
    kept = itertools.compress(batches, _standing(tx, claims, _RUNNING))
    EVENTS.insert(tx, *({"task_id": held.task.id, "event": delta} for held, deltas in kept for delta in deltas))


def record_result(tx: Connection, task: TaskRow, step: StepRow, content: str, *, is_error: bool) -> None:
    assert step.call is not None
    STEPS.update(tx, task.id, step.number, state="done", ended_at=time.time())
    if task.spec.call:
        return _conclude(tx, task, step, content, is_error)
    result = Message(role="tool", content=content, tool_call_id=step.call.id, is_error=is_error)
    history.append(tx, task.session_id, task.id, result)
    preview = content[:PREVIEW_CHARS]
    event = ToolResultEvent(step=step.number, name=step.call.name, preview=preview, is_error=is_error)
    return event_log.append(tx, task.id, [event])


def record_progress(tx: Connection, task: TaskRow, number: int, text: str) -> None:
    """For the Task's followers, and those of every Task that waits for it."""
    line = masked(text)[:PREVIEW_CHARS]
    event_log.append(tx, tasks.lock(tx, task.id).id, [ProgressEvent(step=number, text=line)])
    pass_progress_up(tx, task, line)


def pass_progress_up(tx: Connection, task: TaskRow, text: str) -> None:
    if task.spec.origin and task.parent_task_id:
        parent = TASKS.get(tx, task.parent_task_id)
        record_progress(tx, parent, task.spec.origin.step, f"{tasks.agent_of(task)}: {text}")


def record_spend(tx: Connection, held: Claim, spend: Spend) -> None:
    """What a tool has paid a model of its own."""
    if rows := lock_if_held(tx, held):
        STEPS.update(tx, held.task.id, held.step.number, **spend_columns(spend_of(rows[1]) + spend))


def _conclude(tx: Connection, task: TaskRow, step: StepRow, content: str, is_error: bool) -> None:
    """End a Task that is this one call."""
    if is_error:
        tasks.end(tx, task, "canceled" if task.cancel_requested else "failed", error=content[:PREVIEW_CHARS])
    else:
        history.append(tx, task.session_id, task.id, Message(role="assistant", content=content))
        event_log.append(tx, task.id, [TextEvent(step=step.number, attempt=step.attempts, offset=0, text=content)])
        tasks.end(tx, task, "completed", finish_reason="stop")


def spend_of(step: StepRow) -> Spend:
    usage = TokenUsage(**{name: getattr(step, name) for name in TokenUsage.model_fields})
    if step.prompt_micros is None or step.completion_micros is None:
        return Spend(usage=usage, cost=None)
    cost = Cost(prompt_micros=step.prompt_micros, completion_micros=step.completion_micros, usage=usage)
    return Spend(usage=usage, cost=cost)


def spend_columns(spend: Spend) -> dict[str, object]:
    """What is spent is no longer held."""
    money = {name: getattr(spend.cost, name, None) for name in ("prompt_micros", "completion_micros")}
    return spend.usage.model_dump(exclude={"total"}) | money | {"held_tokens": 0, "held_micros": 0}


_NOTHING_SPENT = spend_columns(Spend())
