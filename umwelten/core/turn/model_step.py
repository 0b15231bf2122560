"""A model step: send the conversation, stream the reply, and commit it or its failure."""

import asyncio
import contextlib
import functools
import json
from dataclasses import dataclass, replace

from umwelten.core import context
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import Message
from umwelten.core.models.assembler import StreamAssembler
from umwelten.core.models.failures import ProviderError, retry_or_stop
from umwelten.core.models.prices import cost_of
from umwelten.core.models.runner import ModelRequest, ModelRunner
from umwelten.core.plan import Plan
from umwelten.core.response import Spend, TokenUsage
from umwelten.core.store import steps, tasks, turns
from umwelten.core.store.rows import STEPS
from umwelten.core.store.steps import Claim
from umwelten.core.turn.executions import Step
from umwelten.core.turn.read_more import read_more_tool
from umwelten.infra import telemetry
from umwelten.infra.errors import UmweltenError

CHARS_PER_TOKEN = 4

_NOTHING = turns.Attempt(Message(role="assistant"), Spend(), ())


class ModelFailed(Exception):
    """A request failed and that is on record. The message is a category, never the provider's words."""

    def __init__(self, category: str, retry_in_seconds: float | None = None) -> None:
        super().__init__(category)
        self.retry_in_seconds = retry_in_seconds


@dataclass(frozen=True)
class ModelOutcome:
    plan: Plan
    spend: Spend


async def model_step(host: Host, task_id: str, number: int) -> Step[ModelOutcome | None]:
    return Step(task_id, number, functools.partial(_attempt, host, await host.equip(task_id)))


async def call_model(host: Host, task_id: str, number: int) -> ModelOutcome:
    """Make the call unless it has been made, and say what follows it."""
    outcome = await host.executions.run(await model_step(host, task_id, number))
    if outcome is not None:
        return outcome
    step = await host.database.read(STEPS.find, task_id, number)
    plan = await host.database.write(turns.admit, task_id)
    return ModelOutcome(plan, steps.spend_of(step) if step else Spend())


async def _attempt(host: Host, equipment: Equipment, claim: Claim, stop: asyncio.Future[None]) -> ModelOutcome | None:
    task, commit = claim.task, host.executions.commit
    try:
        if claim.attempt - claim.step.failures > steps.MAX_INTERRUPTIONS:
            raise UmweltenError(f"The call to {task.spec.model} was interrupted every time, and was given up")
        runner = host.runner(task, equipment)
    except UmweltenError as error:
        await commit(turns.fail_model, claim, _NOTHING, str(error), final=True)
        raise ModelFailed("the model cannot be called") from None
    request = await _request(host, equipment, runner, claim)
    attributes = tasks.envelope_of(task).span_attributes() | {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": runner.details.provider,
        "gen_ai.request.model": runner.details.name,
    }
    with telemetry.span(f"chat {runner.details.name}", attributes, task.spec.traceparent) as span:
        with host.streams.open(claim) as stream:
            reply = StreamAssembler(task.spec.model, stream.add)
            failure = await _listen(runner, request, reply, stop)
        spend = await _spend(runner, request, reply)
        span.set_attribute("gen_ai.usage.input_tokens", spend.usage.prompt_tokens)
        span.set_attribute("gen_ai.usage.output_tokens", spend.usage.completion_tokens)
        attempt = turns.Attempt(reply.message(), spend, stream.unstored(), _finish_reason(reply))

        if failure is None and reply.finish_reason:
            if not request.may_call_tools:
                without_calls = attempt.message.model_copy(update={"tool_calls": (), "provider_blocks": None})
                attempt = replace(attempt, message=without_calls, finish_reason="max_tool_steps")
            effects = {tool.name: tool.effect for tool in request.tools}
            plan = await commit(turns.finish_model, claim, attempt, effects)
            if plan.action == "ended":
                host.feed.publish(task.id, is_end=True)
            return ModelOutcome(plan, spend)
        if stop.done():
            await commit(turns.cancel_model, claim, attempt)
            return None
        failure = failure or ProviderError("the stream ended before the reply did")
        failures = claim.step.failures + 1
        retry = retry_or_stop(failure, failures, task.spec.model_attempts)
        reason = runner.explain(failure) + (f" ({failures} attempts)" if failures > 1 and not retry else "")
        await commit(turns.fail_model, claim, attempt, reason, final=retry is None)
        raise ModelFailed(failure.category, retry.delay_seconds if retry else None)


async def _request(host: Host, equipment: Equipment, runner: ModelRunner, claim: Claim) -> ModelRequest:
    spec = claim.task.spec
    history = await host.database.read(host.history.load, claim.task.session_id)
    prepared = context.prepare(history, spec.model, runner.caps)
    tools = list(equipment.tools.values())
    if prepared.is_shortened:
        tools.append(read_more_tool(host, runner.caps))
    may_call_tools = claim.step.round < spec.max_tool_steps
    return ModelRequest(spec.system, prepared.messages, tools, spec.options, may_call_tools)


async def _listen(
    runner: ModelRunner, request: ModelRequest, reply: StreamAssembler, stop: asyncio.Future[None]
) -> ProviderError | None:
    """Feed `reply` until the stream ends, fails or is stopped. Stopping closes the connection."""

    async def consume() -> None:
        async with contextlib.aclosing(runner.stream(request)) as chunks:
            async for chunk in chunks:
                reply.feed(chunk)

    listening = asyncio.create_task(consume())
    await asyncio.wait([listening, stop], return_when=asyncio.FIRST_COMPLETED)
    listening.cancel()
    try:
        await listening
    except asyncio.CancelledError:
        return None
    except ProviderError as error:
        # A connection that breaks after the finish reason has cost us the usage figures at most.
        return None if reply.finish_reason and error.status is None else error
    return None


async def _spend(runner: ModelRunner, request: ModelRequest, reply: StreamAssembler) -> Spend:
    usage = reply.usage
    if usage is None:
        if not (reply.characters or reply.finish_reason):
            return Spend()  # a request that was refused is not billed
        usage = TokenUsage(
            prompt_tokens=-(-_characters(request) // CHARS_PER_TOKEN),
            completion_tokens=-(-reply.characters // CHARS_PER_TOKEN),
            estimated=True,
        )
    return Spend(usage=usage, cost=cost_of(usage, await runner.rates(usage.prompt_tokens), reply.reported_dollars))


def _characters(request: ModelRequest) -> int:
    said = sum(len(m.content) + sum(len(call.arguments) for call in m.tool_calls) for m in request.messages)
    described = sum(len(tool.description) + len(json.dumps(tool.parameters)) for tool in request.tools)
    return len(request.system) + said + described


def _finish_reason(reply: StreamAssembler) -> str:
    return reply.finish_reason if reply.finish_reason in ("length", "content_filter") else "stop"
