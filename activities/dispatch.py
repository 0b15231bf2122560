"""The activities of the Dispatch workflow. A request that has been answered already needs no more of them."""

import logging

from temporalio import activity
from temporalio.exceptions import ApplicationError

from umwelten.activities.dispatch_contracts import Attempt, Receipt
from umwelten.exchange import holds
from umwelten.exchange.exchange import Exchange

log = logging.getLogger(__name__)


class DispatchActivities:
    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange

    @activity.defn
    async def choose(self, request_id: str) -> list[str]:
        dispatch = self._exchange.dispatches.get(request_id)
        return await dispatch.choose() if dispatch else []

    @activity.defn
    async def hold(self, attempt: Attempt) -> str:
        dispatch = self._exchange.dispatches.get(attempt.request_id)
        return await dispatch.hold(attempt.place) if dispatch else "settle"

    @activity.defn
    async def relay(self, attempt: Attempt) -> str:
        dispatch = self._exchange.dispatches.get(attempt.request_id)
        return await dispatch.relay(attempt.place) if dispatch else "settle"

    @activity.defn
    async def settle(self, request_id: str) -> Receipt:
        if dispatch := self._exchange.dispatches.get(request_id):
            dispatch.give_up()
            await dispatch.has_concluded.wait()
        found = await self._exchange.database.read(holds.request, request_id)
        if found is None:
            return Receipt("refused")
        return Receipt(found.outcome or "open", found.prompt_tokens, found.completion_tokens, found.charge, found.cost)


def for_temporal(error: BaseException) -> ApplicationError:
    if isinstance(error, Exception) and activity.info().attempt == 1:
        log.error("Activity %s failed", activity.info().activity_type, exc_info=error)
    return ApplicationError("see the Exchange's log", type=type(error).__name__)
