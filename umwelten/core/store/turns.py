"""The course of a turn. Each change is one transaction, and leaves in the store what is to be done next."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from umwelten.core.events import PREVIEW_CHARS, Event, RetryEvent, StatusEvent, ToolCallEvent
from umwelten.core.messages import Message, ToolCall
from umwelten.core.plan import Plan, PlannedTool
from umwelten.core.response import Spend
from umwelten.core.spec import StepKind, TaskSpec
from umwelten.core.store import approvals, budgets, delegation, event_log, history, jobs, owners, steps, tasks
from umwelten.core.store.rows import JOBS, STEPS, TASKS
from umwelten.core.store.steps import Claim
from umwelten.core.store.tables import StepRow, TaskRow
from umwelten.core.task import OPEN_STATES, Envelope, TaskState
from umwelten.infra.masking import masked

NOT_RUN = "This call was not run, because its turn was stopped."
NO_PROGRESS = f"The turn was restarted {jobs.MAX_RESTARTS} times without getting any further, and was given up"


@dataclass(frozen=True)
class End:
    state: TaskState
    finish_reason: str | None = None
    error: str | None = None


@dataclass(frozen=True)
class NextCall:
    """A tool call that a reply asks for, and what is to become of it."""

    call: ToolCall
    name: str
    effect: str
    needs_approval: bool = False
    refusal: str | None = None


@dataclass(frozen=True)
class Outcome:
    """What came of a step that is not a tool call."""

    then: StepKind | End
    messages: Sequence[Message] = ()
    events: Sequence[Event] = ()
    calls: Sequence[NextCall] = ()
    course: Mapping[str, object] = field(default_factory=dict)
    """Changes to the Task's Course."""


def submit(
    tx: Connection, envelope: Envelope, spec: TaskSpec, prompt: Message | None, placement: jobs.Placement
) -> bool:
    """Accept a Task. True if that denied an approval, whose Task now has something to go on with."""
    tasks.submit(tx, envelope, spec, prompt, placement)
    return approvals.supersede(tx, TASKS.get(tx, envelope.task_id))


def submit_once(
    tx: Connection, envelope: Envelope, spec: TaskSpec, prompt: Message | None, placement: jobs.Placement
) -> bool | None:
    """`submit` for a message that may be a repeat. None if its Task exists."""
    tasks.lock_family_ties(tx)
    return None if TASKS.find(tx, envelope.task_id) else submit(tx, envelope, spec, prompt, placement)


def steer(tx: Connection, task_id: str, text: str) -> bool:
    """Add to an unfinished Task's conversation, from its next model call on. That denies what is parked."""
    task = tasks.lock(tx, task_id)
    accepted = task.state in OPEN_STATES and not task.cancel_requested and task.spec.purpose == "reply"
    if accepted:
        history.receive(tx, task_id, Message(role="user", content=text))
        approvals.decide(tx, task_id, None, False, task.user_id, approvals.WENT_ON)
    return accepted


def admit(tx: Connection, task_id: str) -> Plan:
    """Let a Task begin if it is first in its session. Its message joins the history here."""
    task = tasks.lock(tx, task_id)
    if task.state == "submitted" and not task.cancel_requested:
        if ahead := tasks.ahead_of(tx, task):
            event_log.append(tx, task_id, [StatusEvent(state="submitted", detail=f"waiting for Task {ahead[0]}")])
            return Plan("wait")
        history.join_inbox(tx, task)
        if task.spec.memory_file and (before := tasks.latest_of(tx, task.session_id, before=task.sequence)):
            tasks.alter_course(tx, task, {"learned": before.course.learned})
        tasks.set_state(tx, task_id, "working")
        if call := task.spec.call:  # it is run as `once` if the tool is, and asks if the tool does
            steps.add(tx, task_id, 1, 0, "tool", call.name, "idempotent", call)
            return _plan(tx, task)
        kind, model = "compact" if task.spec.purpose == "compact" else "model", tasks.model_of(task)
        steps.add(tx, task_id, 1, 0, kind, model)
        return Plan("run", model=f"{kind} {model}", model_step=1)
    return _plan(tx, task)


def _plan(tx: Connection, task: TaskRow) -> Plan:
    """What remains of the current round of an admitted Task."""
    if task.state not in OPEN_STATES:
        return Plan("ended")
    if task.cancel_requested:
        return Plan("stop")
    if not (remaining := steps.unfinished(tx, task.id)):  # it was one call, whose result has just ended it
        return Plan("ended")
    due = [step for step in remaining if step.call and step.state not in ("parked", "delegated")]
    tools = [PlannedTool(step.number, step.name, step.effect == "read") for step in due]
    if task.spec.call or len(tools) < len(remaining) - 1:
        return Plan("run", tools) if tools else Plan("wait")
    return Plan("run", tools, f"{remaining[-1].kind} {remaining[-1].name}", remaining[-1].number)


def finish_model(tx: Connection, held: Claim, outcome: Outcome, spend: Spend | None, failed: bool = False) -> Plan:
    """Commit a step with its messages and usage, and with it either the next steps or the Task's end.

    `spend` is None if the step found that it had nothing to do, and then it leaves no row.
    """
    rows = steps.lock_if_held(tx, held)
    if rows is None:
        return _plan(tx, TASKS.get(tx, held.task.id))
    task, step = tasks.alter_course(tx, rows[0], outcome.course), rows[1]
    if spend is None and step.attempts == 1:
        steps.remove(tx, step)
    else:
        _close_attempt(tx, step, spend or Spend(), failed, state="done", ended_at=time.time())
    for message in outcome.messages:
        history.append(tx, task.session_id, task.id, message)
    event_log.append(tx, task.id, outcome.events)
    then = outcome.then
    if isinstance(then, End):
        inbox = history.waiting(tx, task.id)
        if then.state != "completed" or all(row.is_for_later for row in inbox):
            tasks.end(tx, task, then.state, error=then.error, finish_reason=then.finish_reason, inbox=inbox)
            if task.spec.origin:
                delegation.hand_back(tx, task.id)
            return Plan("ended")
        task, then = tasks.alter_course(tx, task, {"answered": None}), "model"  # it was steered meanwhile
    next_round = step.round + bool(outcome.calls)
    for number, planned in enumerate(outcome.calls, step.number + 1):
        _add_call(tx, task, number, next_round, planned)
    steps.add(tx, task.id, step.number + len(outcome.calls) + 1, next_round, then, tasks.model_of(task))
    return _plan(tx, task)


def _add_call(tx: Connection, task: TaskRow, number: int, round: int, planned: NextCall) -> None:
    call = planned.call
    steps.add(tx, task.id, number, round, "tool", planned.name, planned.effect, call)
    arguments = masked(call.arguments)[:PREVIEW_CHARS]
    event_log.append(tx, task.id, [ToolCallEvent(step=number, name=call.name, arguments=arguments)])
    steps.pass_progress_up(tx, task, f"{call.name} {arguments}")
    refusal = planned.refusal
    if planned.needs_approval and task.spec.limits:  # nobody is asked about a call that there is no budget for
        refusal = refusal or budgets.refusal_of_tool(tx, task)
    if refusal:
        steps.record_result(tx, task, STEPS.get(tx, task.id, number), refusal, is_error=True)
    elif planned.needs_approval:
        approvals.park(tx, task.id, number)


def retry_model(tx: Connection, held: Claim, spend: Spend, reason: str) -> None:
    """Count a failed request. The step waits for its retry."""
    if rows := steps.lock_if_held(tx, held):
        _close_attempt(tx, rows[1], spend, True, state="pending")
        event_log.append(tx, held.task.id, [RetryEvent(step=held.step.number, attempt=held.attempt, reason=reason)])


def finish_tool(tx: Connection, held: Claim, content: str, is_error: bool) -> Plan:
    if rows := steps.lock_if_held(tx, held):
        steps.record_result(tx, *rows, content, is_error=is_error)
    return _plan(tx, rows[0] if rows else TASKS.get(tx, held.task.id))


def park_tool(tx: Connection, held: Claim, reason: str | None, connect: str | None) -> Plan:
    if steps.lock_if_held(tx, held):
        approvals.park(tx, held.task.id, held.step.number, reason, connect)
    return _plan(tx, TASKS.get(tx, held.task.id))


def delegate_tool(tx: Connection, held: Claim, envelope: Envelope, spec: TaskSpec, prompt: Message, owner: str) -> Plan:
    """Submit a sub-agent's Task, to run on the queue of the call that waits for it."""
    tasks.lock_family_ties(tx)
    if rows := steps.lock_if_held(tx, held):
        submit(tx, envelope, spec, prompt, jobs.Placement(owner, JOBS.get(tx, held.task.id).queue))
        delegation.bind(tx, *rows, envelope.task_id)
    return _plan(tx, TASKS.get(tx, held.task.id))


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
    children = [str(step.child_task_id) for step in remaining if step.state == "delegated"]
    for child in children:
        tasks.request_cancel(tx, child)
    if not all([stop(tx, child) for child in children]):  # noqa: C419 (all that can be are stopped)
        return False
    for step in steps.unfinished(tx, task_id) if children else remaining:
        steps.end_processes(step)
        if step.call:
            steps.record_result(tx, task, step, steps.OUTCOME_UNKNOWN if step.calls else NOT_RUN, is_error=True)
        elif step.attempts:
            STEPS.update(tx, task_id, step.number, state="done", ended_at=time.time())
        else:
            steps.remove(tx, step)
    if task.spec.call and TASKS.get(tx, task_id).state not in OPEN_STATES:
        return True
    if task.cancel_requested:
        tasks.end(tx, task, "canceled")
    else:
        tasks.end(tx, task, "failed", error=error)
    if task.spec.origin:
        delegation.hand_back(tx, task_id)
    return True


def note_restart(tx: Connection, task_id: str) -> None:
    """Fail a Task that keeps being restarted in the same place. Waiting is not being stuck."""
    task = tasks.lock(tx, task_id)
    if task.state not in ("submitted", "working") or tasks.ahead_of(tx, task):
        return
    if _at_work(tx, steps.unfinished(tx, task_id)) or delegation.is_waiting(tx, task_id):
        return
    if not jobs.count_restart(tx, task_id, steps.count_finished(tx, task_id)):
        stop(tx, task_id, NO_PROGRESS)


def _at_work(tx: Connection, remaining: Sequence[StepRow]) -> list[StepRow]:
    return [step for step in remaining if step.state == "running" and owners.is_alive(tx, step.owner)]


def _close_attempt(tx: Connection, step: StepRow, spend: Spend, failed: bool, **values: object) -> None:
    spent = steps.spend_columns(steps.spend_of(step) + spend)
    STEPS.update(tx, step.task_id, step.number, failures=step.failures + failed, **values, **spent)
