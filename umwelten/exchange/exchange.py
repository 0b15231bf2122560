"""One process of the Exchange: the requests that it has under way, and its share in keeping the books tidy."""

import asyncio
import logging
import os
import time
from typing import Protocol

from sqlalchemy import Connection

from umwelten.exchange import connections, holds, parties, repeats
from umwelten.exchange.buyers import Buyers
from umwelten.exchange.dispatch import Dispatch, Means, send_again
from umwelten.exchange.orders import Order
from umwelten.exchange.refusals import unavailable
from umwelten.exchange.relay import Line
from umwelten.exchange.tables import SUPPLIERS
from umwelten.exchange.upstream import Upstream
from umwelten.infra.database import Database, DatabaseError
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.processes import ProcessId

log = logging.getLogger(__name__)

TICK_SECONDS = 0.5
# A request that Temporal has not moved on for so long is refused.
PATIENCE_SECONDS = 10
TIDY_SECONDS = 3600


class Workflows(Protocol):
    async def start(self, request_id: str) -> None:
        """Raises ServiceError if that cannot be done now."""

    async def end(self, request_id: str) -> None:
        """For that of a process which is gone."""

    async def is_well(self) -> bool: ...


class Exchange:
    workflows: Workflows

    def __init__(self, database: Database, audience: str, stall_seconds: float) -> None:
        self.database, self.buyers = database, Buyers(database, audience)
        self.connections = connections.Connections(database)
        owner = str(ProcessId.of(os.getpid()))
        self._means = Means(database, self.connections, Upstream(self.connections), owner, stall_seconds)
        self.dispatches: dict[str, Dispatch] = {}
        self.is_leaving = False

    async def serve(self, order: Order, line: Line) -> None:
        """Until the buyer has had an answer of some kind."""
        if self.is_leaving:
            raise unavailable("it is shutting down")
        try:
            if order.repeat_key:  # it needs neither an Offer nor credit
                await self.database.read(repeats.check, order)
        except repeats.Repeated as repeated:
            return await send_again(line, order, repeated)
        dispatch = Dispatch(self._means, order, line)
        self.dispatches[dispatch.id] = dispatch
        try:
            await self.workflows.start(dispatch.id)
        except ServiceError as error:
            log.warning("A request is refused: %s", error)
            dispatch.give_up("Temporal does not answer")
        await dispatch.has_concluded.wait()
        return None

    async def keep_up(self) -> None:
        """Until canceled."""
        tidied, told = -float("inf"), ""
        while True:
            try:
                await self._tick()
                if time.monotonic() - tidied > TIDY_SECONDS:
                    await self.database.write(repeats.forget_old)
                    tidied = time.monotonic()
                told = ""
            except DatabaseError as error:
                if told != (told := one_line(error)):
                    log.warning("%s", told)
            except Exception:
                log.exception("The Exchange's upkeep broke, and will be tried again")
            await asyncio.sleep(TICK_SECONDS)

    async def drain(self, grace_seconds: float) -> None:
        """Take no more requests, let those under way finish for a while, and settle the rest."""
        self.is_leaving, began = True, time.monotonic()
        while self.dispatches and time.monotonic() - began < grace_seconds + PATIENCE_SECONDS:
            for each in self.dispatches.values() if time.monotonic() - began > grace_seconds else ():
                each.interrupt("it is shutting down")
            await asyncio.sleep(0.05)
        for name in list(self.connections.open):
            self.connections.end(name, "shutdown", connections.SHUTDOWN)
        await self._means.upstream.close()

    async def _tick(self) -> None:
        for name, each in list(self.dispatches.items()):
            if each.has_concluded.is_set():
                del self.dispatches[name]
            elif time.monotonic() - each.moved_at > PATIENCE_SECONDS:
                each.give_up("Temporal or its database does not answer")
        if relayed := {name: it.relayed_tokens for name, it in self.dispatches.items() if it.is_held}:
            for name in await self.database.jot(holds.checkpoint, relayed):
                if (lost := self.dispatches.get(name)) and not lost.concluded:
                    lost.interrupt("this request was given up for lost")
        if await self.database.read(holds.abandoned):
            left = await self.database.write(holds.settle_abandoned)
            log.warning("Requests that another process had left are settled: %d.", len(left))
            await asyncio.gather(*map(self.workflows.end, left))
        for name in await self.database.read(self._unwelcome) if self.connections.open else ():
            self.connections.end(name, "the Supplier is disabled, or has a new key", connections.REJECTED)

    def _unwelcome(self, tx: Connection) -> list[str]:
        keys = {each.id: each.key_hash for each in parties.all_of(tx, SUPPLIERS) if each.enabled}
        return [name for name, each in list(self.connections.open.items()) if keys.get(name) != each.supplier.key_hash]
