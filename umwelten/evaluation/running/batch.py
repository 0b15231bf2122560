"""The job behind a run or a ranking: items by provider, which the Evaluation workflow has done in this process."""

import asyncio
import contextlib
import itertools
import logging
import time
import uuid
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from sqlalchemy import Connection

from umwelten.core.budget import Budget
from umwelten.core.engine import default_engine
from umwelten.core.host import Host, plain_host
from umwelten.core.store import batches, jobs, model_calls
from umwelten.core.store.rows import BATCH_ITEMS, BATCHES, JOBS
from umwelten.core.turn.executions import Interrupted
from umwelten.core.turn.model_step import ModelFailed
from umwelten.evaluation.running.allowance import Allowance, Stopped
from umwelten.evaluation.running.caller import Caller, Concurrency, Flights
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import ServiceError, UmweltenError, one_line
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)
T = TypeVar("T")

# Each takes six events, so a history stays far below the 10,240 at which Temporal warns.
ITEMS_A_ROUND = 1000
# More items are under way than a provider takes calls, so that no slot waits for Temporal or for a scorer.
SPARE_LANES = 8
LOOK_SECONDS = 0.1
LEFT = "its process left it"

_held: dict[str, "Batch[Any]"] = {}


async def caller_for(run_id: str, budget: Budget | None, concurrency: Concurrency, timeout: float) -> Caller:
    """What the run has spent before counts toward its budget."""
    database = (await plain_host()).database
    allowance = await database.read(lambda tx: Allowance(budget, model_calls.spends_of(tx, run_id)))
    return Caller(database, run_id, allowance, concurrency, timeout)


class Batch(Generic[T]):
    def __init__(self, caller: Caller, items: Mapping[str, Sequence[T]], do: Callable[[T], Awaitable[None]]) -> None:
        """`items` are by provider. `do` runs on the Engine's loop, and may be given an item a second time."""
        self.id = f"evaluation-{uuid.uuid4()}"
        self.done = 0
        self._caller, self._do = caller, do
        self._items = list(itertools.chain.from_iterable(items.values()))
        ends = list(itertools.accumulate(map(len, items.values())))
        self._places = dict(zip(items, itertools.pairwise([0, *ends]), strict=True))
        self._flights: Flights[int, bool] = Flights()

    async def run(self, on_look: Callable[[], object] = lambda: None) -> str | None:
        """Until it ends. Gives the reason if items are left. Canceling this lets the calls under way finish."""
        if not self._items:
            return None
        host, engine = await plain_host(), await default_engine()
        await host.lease.hold()
        self._host, placement = host, jobs.Placement(host.lease.token, engine.private_queue)
        _held[self.id] = self
        try:
            spec, rows = {"run_id": self._caller.run_id}, [dict[str, Any]()] * len(self._items)
            await host.database.write(batches.create, self.id, batches.EVALUATION, spec, rows, placement)
            await engine.start(host, self.id)
            await self._follow(on_look)
        except BaseException:
            self._caller.stop_reason = self._caller.stop_reason or batches.CANCELED
            await cancel(self.id)
            await self._let_calls_finish(lambda: None)
            raise
        else:
            await self._let_calls_finish(on_look)  # a workflow that was terminated has not waited for them
        finally:
            del _held[self.id]
        return (self._caller.stop_reason or LEFT) if self.done < len(self._items) else None

    async def _follow(self, on_look: Callable[[], object]) -> None:
        is_open = True
        while is_open:
            await asyncio.sleep(LOOK_SECONDS)
            with contextlib.suppress(DatabaseError):
                is_open, reason = await self._host.database.read(self._look)
                self._caller.stop_reason = self._caller.stop_reason or reason
            on_look()

    def _look(self, tx: Connection) -> tuple[bool, str | None]:
        return JOBS.get(tx, self.id).is_open, BATCHES.get(tx, self.id).stop_reason

    async def _let_calls_finish(self, on_look: Callable[[], object]) -> None:
        began, is_told = time.monotonic(), False
        while self._flights.running and time.monotonic() - began < settings().grace_seconds:
            if not is_told and (is_told := time.monotonic() - began > 1):
                log.warning("Waiting for the calls under way, so that they are kept; Ctrl-C leaves at once.")
            await asyncio.sleep(0.02)
            on_look()

    async def _do_item(self, position: int) -> bool:
        caller, database = self._caller, self._host.database
        if (item := await database.read(BATCH_ITEMS.find, self.id, position)) is None or item.state != "pending":
            return True
        if not self._host.executions.accepting:
            raise Interrupted
        try:
            if caller.stop_reason is None:
                await self._do(self._items[position])
                await database.jot(batches.finish_item, self.id, position, None)
                self.done += 1
        except Stopped as stop:
            caller.stop_reason = caller.stop_reason or str(stop)
        except (ModelFailed, Interrupted, DatabaseError):
            raise
        except Exception as error:
            log.log(logging.DEBUG if isinstance(error, UmweltenError) else logging.ERROR, "A run broke", exc_info=error)
            caller.stop_reason = one_line(error if isinstance(error, UmweltenError) else repr(error))
        return caller.stop_reason is None

    def _next(self, tx: Connection, most: int) -> dict[str, tuple[list[int], int]]:
        if self._caller.stop_reason:
            batches.stop(tx, self.id, self._caller.stop_reason)
        if BATCHES.get(tx, self.id).stop_reason:
            return {}
        due = {name: batches.pending_between(tx, self.id, *place, most) for name, place in self._places.items()}
        lanes = {name: (limit := self._caller.limit_of(name)) + min(limit, SPARE_LANES) for name in due}
        return {name: (positions, lanes[name]) for name, positions in due.items() if positions}


async def cancel(batch_id: str) -> None:
    """From any process that has the store."""
    with contextlib.suppress(ServiceError):
        if await (database := (await plain_host()).database).read(JOBS.find, batch_id):
            await database.write(batches.stop, batch_id)


async def next_round(host: Host, batch_id: str) -> tuple[dict[str, tuple[list[int], int]], int]:
    """By provider, the next positions and how many to do at once. With none, the job is closed."""
    most = min(ITEMS_A_ROUND, 10 * settings().rounds_per_run)

    def look(tx: Connection) -> dict[str, tuple[list[int], int]]:
        due = batch._next(tx, most) if (batch := _held.get(batch_id)) else {}
        if not due:
            batches.close_and_clear(tx, batch_id)
        return due

    return await host.database.write(look), most


async def do_item(batch_id: str, position: int) -> bool:
    """False if the run is to stop."""
    batch = _held.get(batch_id)
    return batch is not None and await batch._flights.join(position, lambda: batch._do_item(position))
