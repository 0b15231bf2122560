"""The agent at work: it stays dialled in, watches its models, and keeps its Offers true."""

import asyncio
import contextlib
import time

from umwelten.infra.errors import ConfigError, ServiceError
from umwelten.infra.json_types import Json
from umwelten.infra.settings import settings
from umwelten.supplier.dialling import Connection, Mycel
from umwelten.supplier.runtimes import Served
from umwelten.supplier.stock import Report, Stock

FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 1, 30


class Agent:
    def __init__(self, stock: Stock, mycel: Mycel, report: Report) -> None:
        self._stock, self._mycel, self._report = stock, mycel, report
        self._connection = self._new_connection()
        self._published: list[Json] | None = None
        self._publishing = asyncio.Lock()
        self._is_leaving = False
        self._pause = FIRST_PAUSE_SECONDS

    async def run(self, stopping: asyncio.Event, *, afresh: bool) -> None:
        """Each model is offered as soon as it has been probed. At the end, requests under way get time to finish."""
        if afresh:
            self._stock.state.findings.clear()
        self._stock.report_kept_failures()
        work = [asyncio.create_task(each) for each in (self._keep_dialled(), self._keep_healthy(), self._keep_probed())]
        try:
            done, _ = await asyncio.wait([*work, asyncio.create_task(stopping.wait())], return_when="FIRST_COMPLETED")
            done.pop().result()
            self._is_leaving, deadline = True, time.monotonic() + settings().grace_seconds
            if self._connection.requests:
                await self._publish()
            while self._connection.requests and time.monotonic() < deadline:
                await asyncio.sleep(0.05)
        finally:
            for each in work:
                each.cancel()
            await asyncio.wait(work)
            self._note(is_connected=False)

    def _offers(self) -> list[Json]:
        return [] if self._is_leaving else self._stock.offers()

    def _body(self, offers: list[Json]) -> Json:
        claimed = self._stock.options.guarantees
        return {"offers": offers} | ({} if claimed is None else {"guarantees": claimed})

    def _new_connection(self) -> Connection:
        def find(model: str) -> Served | None:
            return self._stock.served.get(model) if any(it["model"] == model for it in self._stock.offers()) else None

        return Connection(self._mycel, self._stock.backend, find)

    async def _keep_dialled(self) -> None:
        told = ""
        while True:
            self._connection, self._greeting = self._new_connection(), self._offers()
            reason = await self._connection.run(self._body(self._greeting), self._welcomed)
            was_connected = self._stock.state.is_connected
            self._note(is_connected=False)
            if reason.startswith("guarantee_not_granted") and self._published is None:
                raise ConfigError(f"Mycel refused: {reason.partition(': ')[2]}")
            if self._connection.was_displaced:  # or two with one credential would throw each other out every second
                self._pause, reason = LONGEST_PAUSE_SECONDS, "another agent has dialled in with this credential"
            if was_connected or reason != told:
                self._report(f"Not connected to Mycel: {(told := reason)}. This keeps trying.")
            await asyncio.sleep(self._pause)
            self._pause = min(2 * self._pause, LONGEST_PAUSE_SECONDS)

    def _welcomed(self, supplier_id: str) -> None:
        self._pause, self._stock.state.supplier_id = FIRST_PAUSE_SECONDS, supplier_id
        self._report(f"Connected to {self._mycel.url} as {supplier_id}.")
        self._stock.state.is_connected, self._published = True, None
        self._has_published(self._greeting)

    async def _keep_healthy(self) -> None:
        stock, looked = self._stock, time.monotonic()
        while True:
            await asyncio.sleep(min(stock.options.health_seconds, 1))
            has_died = stock.managed is not None and not stock.managed.is_alive
            is_news = has_died and any(each.mode == "managed" for each in stock.served.values())
            if is_news or time.monotonic() - looked >= stock.options.health_seconds:
                await stock.look()
                await self._publish()
                if stock.managed and has_died:
                    self._report("The managed runtime has died, and is started again.")
                    try:
                        await stock.managed.start()
                        await stock.look()
                    except (ConfigError, ServiceError) as error:
                        self._report(str(error))
                looked = time.monotonic()
            await self._publish()

    async def _keep_probed(self) -> None:
        while True:
            if due := self._stock.due(is_idle=not self._connection.requests):
                await self._stock.examine(due[0])
                await self._publish()
            else:
                await asyncio.sleep(min(self._stock.options.health_seconds, 1))

    async def _publish(self) -> None:
        """Only what has changed. If that fails, the next look or the next hello tries again."""
        async with self._publishing:
            if self._stock.state.is_connected and (offers := self._offers()) != self._published:
                with contextlib.suppress(ServiceError):
                    try:
                        await self._mycel.publish(self._stock.backend.session, self._body(offers))
                        self._has_published(offers)
                    except ConfigError as error:
                        self._published = offers
                        self._report(str(error))

    def _has_published(self, offers: list[Json]) -> None:
        names = [each["model"] for each in offers]
        if names != [each["model"] for each in self._published or ()]:
            self._report(f"Offering {', '.join(names) or 'nothing'}.")
        self._published, self._stock.state.offered = offers, names
        self._stock.save()

    def _note(self, *, is_connected: bool) -> None:
        if self._stock.state.is_connected != is_connected:
            self._stock.state.is_connected = is_connected
            self._stock.save()
