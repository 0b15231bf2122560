"""Starting the next safe steps while Temporal is still scheduling them.

Between one activity's end and the next one's start lie two trips to the server. The next steps are already
in the store, so they can begin meanwhile, and their activities join them. Only a workflow's start and an activity's
end give a head start, so a turn is never more than one round ahead of Temporal. Tools that change things wait.
"""

import asyncio
import dataclasses
import math

from umwelten.core.host import Host
from umwelten.core.plan import Plan
from umwelten.core.store.steps import Claim
from umwelten.core.turn.executions import Step
from umwelten.core.turn.model_step import ModelOutcome, model_step
from umwelten.core.turn.tool_step import tool_step
from umwelten.infra.settings import settings


async def head_start(host: Host, task_id: str, plan: Plan) -> None:
    if plan.action != "run" or not host.runs_steps:
        return
    model = await model_step(host, task_id, plan.model_step) if plan.model_step else None
    for tool in plan.tools:
        if tool.is_read:
            host.executions.begin_early(_leading_to(host, await tool_step(host, task_id, tool.step), model))
    if model and not plan.tools:
        host.executions.begin_early(model)


async def replies_quickly(host: Host, task_id: str, plan: Plan) -> bool:
    """Give a model whose last call was quick the same time for the one that it has begun."""
    limit = settings().quick_model_seconds
    was_quick = host.last_call_seconds.get(plan.model, math.inf) < limit
    return was_quick and await host.executions.succeeds_within(task_id, plan.model_step, limit)


def _leading_to(host: Host, tool: Step[Plan], model: Step[ModelOutcome] | None) -> Step[Plan]:
    """The last result of a round starts the model call that reads it."""

    async def perform(claim: Claim, stop: asyncio.Future[None]) -> Plan:
        rest = await tool.perform(claim, stop)
        if model and rest.model_step == model.number and not rest.tools:
            host.executions.begin_early(model)
        return rest

    return dataclasses.replace(tool, perform=perform)
