"""The Digest workflow: a few sessions at a time, the newest first, until none is left.

Each call to the model is a Task of its own, named after what it asks. So this workflow can be lost and started again
without a finished call being paid for twice.
"""

import asyncio
from collections.abc import Iterator
from dataclasses import replace

from temporalio import workflow

from umwelten.activities.contracts import BatchInput
from umwelten.activities.digest import DigestActivities as Do
from umwelten.activities.policies import QUICK, WATCHED


@workflow.defn(name="Digest")
class Digest:
    @workflow.run
    async def run(self, batch: BatchInput) -> None:
        due = await workflow.execute_activity_method(Do.next_sessions, batch, summary="next sessions", **QUICK)
        if due.positions:
            waiting = iter(due.positions)
            await asyncio.gather(*(self._work_through(batch, waiting) for _ in range(due.at_once)))
            workflow.continue_as_new(batch)

    async def _work_through(self, batch: BatchInput, waiting: Iterator[int]) -> None:
        for position in waiting:
            session, label = replace(batch, position=position), f"digest session {position + 1}"
            if not await workflow.execute_activity_method(Do.digest_session, session, summary=label, **WATCHED):
                return
