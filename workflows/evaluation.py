"""The Evaluation workflow: one activity for each case and model, a few at a time for each provider.

Every call to a model is kept under a hash of its request, so an activity that runs again pays for nothing twice.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from temporalio import workflow

from umwelten.activities.contracts import BatchInput
from umwelten.activities.evaluation import EvaluationActivities as Do
from umwelten.activities.policies import QUICK, WATCHED


@workflow.defn(name="Evaluation")
class Evaluation:
    def __init__(self) -> None:
        self._room = 0

    @workflow.run
    async def run(self, batch: BatchInput) -> None:
        due = await workflow.execute_activity_method(Do.next_cases, batch, summary="next cases", **QUICK)
        if due.providers:
            self._room, lanes = due.most, []
            for provider, cases in sorted(due.providers.items()):
                waiting = iter(cases.positions)
                lanes += [self._work_through(batch, provider, waiting) for _ in range(cases.at_once)]
            await asyncio.gather(*lanes)
            workflow.continue_as_new(batch)

    async def _work_through(self, batch: BatchInput, provider: str, waiting: Iterator[int]) -> None:
        while self._room > 0 and (position := next(waiting, None)) is not None:
            self._room -= 1
            case, label = replace(batch, position=position), f"case {position + 1} on {provider}"
            if not await workflow.execute_activity_method(Do.evaluate, case, summary=label, **WATCHED):
                self._room = 0
