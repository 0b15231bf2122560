"""The Turn workflow: one Task, from its place in the session to its delivered answer.

The store decides what comes next and remembers what is done, so this workflow can be lost and started
again at any moment. Its part is to keep things moving: to retry, to time out, and to show each step.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Sequence
from dataclasses import replace
from typing import TypeVar

from temporalio import workflow
from temporalio.exceptions import FailureError

from umwelten.activities.contracts import (
    ModelResult,
    StepInput,
    StopInput,
    TaskInput,
    ToolResult,
    TurnInput,
    TurnResult,
)
from umwelten.activities.policies import QUICK, WATCHED
from umwelten.activities.turn import TurnActivities as Do
from umwelten.core.plan import Plan, PlannedTool
from umwelten.workflows.children import start_child
from umwelten.workflows.signalled import Signalled

T = TypeVar("T")


@workflow.defn(name="Turn")
class Turn(Signalled):
    @workflow.init
    def __init__(self, turn: TurnInput) -> None:
        super().__init__()
        self._task = TaskInput(turn.store, turn.task_id)
        self._turn = turn

    @workflow.run
    async def run(self, turn: TurnInput) -> TurnResult:
        try:
            plan = await self._when_ready(turn.plan or Plan("wait"))
            rounds = 0
            while plan.action == "run":
                if rounds >= turn.rounds_per_run or workflow.info().is_continue_as_new_suggested():
                    workflow.continue_as_new(replace(turn, plan=plan))
                results = await asyncio.gather(*map(self._call_tool, plan.tools))
                is_due = plan.model_step and not any(result.child for result in results)
                plan = await self._when_ready(await self._call_model(plan, results) if is_due else Plan("wait"))
                rounds += 1
        except (asyncio.CancelledError, FailureError):
            failed = workflow.cancellation_reason() is None
            await _despite_cancellation(self._finish(StopInput(self._task, failed)))
            raise
        stop = StopInput(self._task, failed=False) if plan.action == "stop" else None
        return await _despite_cancellation(self._finish(stop))

    async def _when_ready(self, plan: Plan) -> Plan:
        """Wait for the session's earlier Tasks, sub-agents or a person's approval. No activity is running meanwhile."""
        while plan.action == "wait":
            self._store_changed = False
            plan = await workflow.execute_local_activity_method(Do.admit, self._task, summary="admit", **QUICK)
            if plan.action == "wait":
                await self._until_signalled()
        return plan

    async def _call_model(self, plan: Plan, results: Sequence[ToolResult]) -> Plan:
        step, label = StepInput(self._task, plan.model_step), plan.model
        result: ModelResult
        if any(each.model_has_replied for each in results):
            result = await workflow.execute_local_activity(label, step, result_type=ModelResult, summary=label, **QUICK)
        else:
            result = await workflow.execute_activity_method(Do.call_model, step, summary=label, **WATCHED)
        return result.next

    async def _call_tool(self, tool: PlannedTool) -> ToolResult:
        step, label = StepInput(self._task, tool.step), f"tool {tool.name}"
        # A read tool gets a moment as a local activity (`quick_step`), which spares a trip to the server. If it needs
        # longer it keeps running, and the regular activity joins it.
        result = ToolResult(is_done=False)
        if tool.is_read:
            result = await workflow.execute_local_activity(label, step, result_type=ToolResult, summary=label, **QUICK)
        if not result.is_done:
            result = await workflow.execute_activity_method(Do.call_tool, step, summary=label, **WATCHED)
        if result.child:
            await start_child(self._turn, result.child)
        return result

    async def _finish(self, stop: StopInput | None) -> TurnResult:
        if stop:
            await workflow.execute_activity_method(Do.stop, stop, summary="stop", **WATCHED)
        return await workflow.execute_local_activity_method(Do.deliver, self._task, summary="deliver", **QUICK)


async def _despite_cancellation(work: Awaitable[T]) -> T:
    finishing = asyncio.ensure_future(work)
    while not finishing.done():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.shield(finishing)
    return finishing.result()
