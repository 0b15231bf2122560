"""The activities of the Turn workflow."""

import asyncio
import contextlib
from collections.abc import Mapping, Sequence

from temporalio import activity
from temporalio.common import RawValue
from temporalio.service import RPCError

from umwelten.activities.contracts import (
    LOOK,
    ModelResult,
    Spent,
    StepInput,
    StopInput,
    TaskInput,
    ToolResult,
    TurnResult,
)
from umwelten.activities.failures import host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host
from umwelten.core.plan import Plan
from umwelten.core.response import Spend
from umwelten.core.store import delegation, turns
from umwelten.core.turn import delivery, model_step, tool_step
from umwelten.core.turn.head_start import head_start, replies_quickly
from umwelten.infra.temporal_client import RPC_TIMEOUT

QUICK_TOOL_SECONDS = 1
BROKE = "The turn broke on an error inside Umwelten; the worker's log has it"


class TurnActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def admit(self, task: TaskInput) -> Plan:
        host = self._host(task)
        plan = await host.database.jot(turns.admit, task.task_id)
        host.feed.publish(task.task_id)
        await head_start(host, task.task_id, plan)
        return plan

    @activity.defn
    async def call_model(self, step: StepInput) -> ModelResult:
        return await heartbeating(self._call_model(step))

    @activity.defn
    async def call_tool(self, step: StepInput) -> ToolResult:
        result, _ = await heartbeating(self._call_tool(step))
        return result

    @activity.defn(dynamic=True)
    async def quick_step(self, arguments: Sequence[RawValue]) -> ToolResult | ModelResult:
        """Start a tool and say whether it finished quickly, or record a model call that has finished.

        This answers to any name, such as `tool read_file`: the UI's timeline shows a local activity's
        name but not its summary.
        """
        step = activity.payload_converter().from_payload(arguments[0].payload, StepInput)
        if not activity.info().activity_type.startswith("tool "):
            return await self._call_model(step)
        try:
            async with asyncio.timeout(QUICK_TOOL_SECONDS):
                result, rest = await self._call_tool(step)
        except TimeoutError:
            return ToolResult(is_done=False)
        if rest and await replies_quickly(self._host(step.task), step.task.task_id, rest):
            return ToolResult(True, model_has_replied=True)
        return result

    @activity.defn
    async def stop(self, stop: StopInput) -> None:
        await heartbeating(delivery.stop(self._host(stop.task), stop.task.task_id, BROKE if stop.failed else None))

    @activity.defn
    async def deliver(self, task: TaskInput) -> TurnResult:
        delivered = await delivery.deliver(self._host(task), task.task_id)
        for workflow_id in delivered.waiters:
            with contextlib.suppress(RPCError):  # it has not started yet, or the reconciler will tell it
                waiter = activity.client().get_workflow_handle(workflow_id)
                await waiter.signal(LOOK, rpc_timeout=RPC_TIMEOUT)
        return TurnResult(delivered.state, delivered.steps, _spent(delivered.spend))

    async def _call_model(self, step: StepInput) -> ModelResult:
        host, task_id = self._host(step.task), step.task.task_id
        host.heard_from.add(task_id)
        await host.copy_out(task_id)
        outcome = await model_step.call_model(host, task_id, step.step)
        await head_start(host, task_id, outcome.plan)
        return ModelResult(_spent(outcome.spend), outcome.plan)

    async def _call_tool(self, step: StepInput) -> tuple[ToolResult, Plan | None]:
        """Also gives the plan, if only the model call is left of it."""
        host, task_id = self._host(step.task), step.task.task_id
        plan = await tool_step.call_tool(host, task_id, step.step)
        if plan is None or not plan.model_step:
            return ToolResult(True, await host.database.read(delegation.child_of, task_id, step.step)), None
        if plan.tools:
            return ToolResult(True), None
        await head_start(host, task_id, plan)
        return ToolResult(True), plan

    def _host(self, task: TaskInput) -> Host:
        return host_of(self._hosts, task.store)


def _spent(spend: Spend) -> Spent:
    cost = spend.cost.total_micros if spend.cost else None
    return Spent(spend.usage.prompt_tokens, spend.usage.completion_tokens, cost)
