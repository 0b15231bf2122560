"""A step that calls a model, to reply, compact or remember: doing it, and deciding what a failure leads to."""

import asyncio
import functools
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from typing import cast

from umwelten.core.events import RetryEvent
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import Message
from umwelten.core.models.failures import ProviderError, retry_or_stop
from umwelten.core.plan import Plan
from umwelten.core.response import Spend
from umwelten.core.spec import StepKind
from umwelten.core.store import steps, turns
from umwelten.core.store.rows import STEPS
from umwelten.core.store.steps import Claim
from umwelten.core.store.turns import End, Outcome
from umwelten.core.turn import compacting, remembering, replying
from umwelten.core.turn.executions import Step
from umwelten.core.turn.model_call import Canceled, GiveUp, ModelCall, OverBudget, StrategyFailed
from umwelten.infra.errors import ConfigError, InputError

_PERFORM: dict[str, Callable[[ModelCall], Awaitable[Outcome]]] = {
    "model": replying.reply,
    "compact": compacting.compact,
    "remember": remembering.remember,
}


class ModelFailed(Exception):
    """A request failed and that is on record. The message is a category, never the provider's words."""

    def __init__(self, category: str, retry_in_seconds: float | None = None) -> None:
        super().__init__(category)
        self.retry_in_seconds = retry_in_seconds


@dataclass(frozen=True)
class ModelOutcome:
    plan: Plan
    spend: Spend


async def model_step(host: Host, task_id: str, number: int) -> Step[ModelOutcome]:
    return Step(task_id, number, functools.partial(_attempt, host, await host.equip(task_id)))


async def call_model(host: Host, task_id: str, number: int) -> ModelOutcome:
    """Make the call unless it has been made, and say what follows it."""
    outcome = await host.executions.run(await model_step(host, task_id, number))
    if outcome is not None:
        return outcome
    step = await host.database.read(STEPS.find, task_id, number)
    plan = await host.database.write(turns.admit, task_id)
    return ModelOutcome(plan, steps.spend_of(step) if step else Spend())


async def _attempt(host: Host, equipment: Equipment, claim: Claim, stop: asyncio.Future[None]) -> ModelOutcome:
    call, category = ModelCall(host, equipment, claim, stop), None
    try:
        if claim.attempt - claim.step.failures > steps.MAX_INTERRUPTIONS:
            raise GiveUp(f"The call to {call.model} was interrupted every time, and was given up")
        await call.connect()
        outcome = await _PERFORM[claim.step.kind](call)
    except Canceled:
        outcome = _cut_off(call, End("canceled"))
    except OverBudget as error:
        outcome = _cut_off(call, End("failed", "budget", str(error)))
        if claim.step.kind == "remember":
            outcome = remembering.without_facts(call, str(error))
    except ProviderError as error:
        outcome, category = await _after_failure(call, error), error.category
    except (GiveUp, ConfigError, InputError) as error:
        given_up = error if isinstance(error, GiveUp) else GiveUp(str(error))
        outcome, category = await _give_up(call, given_up), given_up.finish_reason or "the model cannot be called"
    outcome = replace(outcome, events=[*call.unstored, *outcome.events])
    failed = call.spend is not None and not call.succeeded
    plan = await host.executions.commit(turns.finish_model, claim, outcome, call.spend, failed)
    if plan.action == "ended" or any(each.needs_approval for each in outcome.calls):
        host.feed.publish(claim.task.id, is_end=True)
    if category and isinstance(outcome.then, End) and outcome.then.state == "failed":
        raise ModelFailed(category)
    return ModelOutcome(plan, call.spend or Spend())


def _cut_off(call: ModelCall, end: End) -> Outcome:
    """Keep what the user had already seen of the reply."""
    if call.claim.step.kind == "model" and call.reply and call.reply.content:
        return Outcome(end, [Message(role="assistant", content=call.reply.content, model=call.model)])
    return Outcome(end)


async def _after_failure(call: ModelCall, error: ProviderError) -> Outcome:
    """Ask again without what was refused, or raise for Temporal to retry, or give this model up."""
    claim, reason = call.claim, call.runner.explain(error)
    if refused := call.refused_field(error):
        return _again(call, reason, dropped=(*claim.task.course.dropped, refused))
    failures = claim.step.failures + 1
    if retry := retry_or_stop(error, failures, claim.task.spec.model_attempts, _has_fallback(call)):
        await call.host.executions.commit(turns.retry_model, claim, call.spend or Spend(), reason)
        raise ModelFailed(error.category, retry.delay_seconds)
    return await _give_up(call, GiveUp(reason + (f" ({failures} attempts)" if failures > 1 else "")))


async def _give_up(call: ModelCall, error: GiveUp) -> Outcome:
    task = call.claim.task
    if _has_fallback(call) and not isinstance(error, StrategyFailed):
        index = task.course.model + 1
        reason = f"{error}. Turning to {task.spec.models[index].name}"
        return replace(_again(call, reason, model=index, window=None, overflows=0, dropped=()), messages=error.notes)
    if call.claim.step.kind == "remember":
        return remembering.without_facts(call, str(error))
    if call.claim.step.kind == "compact" and task.spec.purpose == "reply":
        return await compacting.without_summary(call, str(error))
    return Outcome(End("failed", error.finish_reason, str(error)), error.notes)


def _again(call: ModelCall, reason: str, **course: object) -> Outcome:
    event = RetryEvent(step=call.claim.step.number, attempt=call.claim.attempt, reason=reason)
    return Outcome(cast("StepKind", call.claim.step.kind), events=[event], course=course)


def _has_fallback(call: ModelCall) -> bool:
    return call.claim.task.course.model + 1 < len(call.claim.task.spec.models)
