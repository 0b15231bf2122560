"""The Dispatch workflow: one request to the Exchange. Neither its text nor its reply passes through here."""

import contextlib

from temporalio import workflow
from temporalio.exceptions import FailureError

from umwelten.activities.dispatch_contracts import BOOKKEEPING, RELAY, Attempt, Receipt


@workflow.defn(name="Dispatch")
class Dispatch:
    @workflow.run
    async def run(self, request_id: str) -> Receipt:
        # Whatever fails, the hold has to be settled. If even that is never asked for, its process sees to it.
        with contextlib.suppress(FailureError):
            await self._try_suppliers(request_id)
        receipt: Receipt = await workflow.execute_local_activity(
            "settle", request_id, result_type=Receipt, summary="settle", **BOOKKEEPING
        )
        return receipt

    async def _try_suppliers(self, request_id: str) -> None:
        suppliers = await workflow.execute_local_activity("choose", request_id, summary="choose", **BOOKKEEPING)
        for place, supplier in enumerate(suppliers):
            attempt = Attempt(request_id, place)
            then = await workflow.execute_local_activity("hold", attempt, summary=f"hold for {supplier}", **BOOKKEEPING)
            if then == "relay":
                then = await workflow.execute_activity("relay", attempt, summary=f"relay from {supplier}", **RELAY)
            if then == "settle":
                return
