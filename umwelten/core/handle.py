"""TaskHandle: following, steering and canceling a Task from any process that has its store."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Callable
from typing import TypeVar

from sqlalchemy import Connection

from umwelten.core.engine import default_engine
from umwelten.core.events import AnswerEvent, Delta, Event, RetryEvent
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import checked_text
from umwelten.core.response import ModelResponse
from umwelten.core.store import event_log, jobs, reports, tasks
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.task import OPEN_STATES, Task
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import ServiceError

log = logging.getLogger(__name__)
T = TypeVar("T")

# How often the store is read when the Task runs in this process, which announces changes, and elsewhere.
POLL_HERE_SECONDS = 0.5
POLL_ELSEWHERE_SECONDS = 0.03
STORE_OUTAGE_SECONDS = 60


class TaskHandle:
    """The Task goes on whether or not anybody holds its handle."""

    def __init__(self, host: Host, task_id: str) -> None:
        self.id = task_id
        self._host = host
        self._offer: Equipment | None = None

    def __repr__(self) -> str:
        return f"TaskHandle({self.id!r})"

    async def describe(self) -> Task:
        return await self._host.database.read(reports.describe, self.id)

    async def wait(self) -> None:
        """Wait until the Task has ended, in whatever way."""
        with self._host.feed.subscribe(self.id, only_the_end=True) as news:
            while await self._read(self._is_open):
                await news.next(self._poll_seconds())
        await self._host.copy_out(self.id)  # its delivery does too, but may come after we have returned

    async def result(self) -> ModelResponse:
        """Wait for the answer. Raises TaskFailed or TaskCanceled if there will be none."""
        await self.wait()
        return await self._read(lambda tx: reports.response(tx, self.id))

    async def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        """The Task's events from a cursor on. The last is an AnswerEvent, or else this raises like `result`."""
        seen = _Seen(after)
        with self._host.feed.subscribe(self.id) as news:
            delta: Delta | None = None
            is_open = True
            while is_open:
                if delta is None or seen.begins_attempt(delta):
                    # In this order, an ended Task means that the events read after it are all there are.
                    is_open, stored = await self._read(
                        lambda tx: (self._is_open(tx), event_log.after(tx, self.id, seen.cursor))
                    )
                    for event in filter(None, map(seen.new_part_of, stored)):
                        yield event
                if is_open and delta and (live := seen.new_part_of(delta)):
                    yield live
                if is_open:
                    delta = await news.next(self._poll_seconds())
        yield AnswerEvent(cursor=seen.cursor, response=await self.result())

    async def steer(self, message: str) -> bool:
        """Add a message that the model sees from its next call on. False if the Task has ended."""
        return await self._host.database.write(tasks.steer, self.id, checked_text(message))

    async def cancel(self) -> None:
        """Ask the Task, and every Task that it started, to stop. `wait` tells when it has."""
        flagged = await self._host.database.write(tasks.request_cancel, self.id)
        try:
            for task_id in flagged:
                await (await default_engine()).cancel(self._host, task_id)
        except ServiceError as error:
            log.debug("The flag will have to do: %s", error)

    async def adopt(self) -> None:
        """Run the Task in this process if its owner is gone, now or while this handle is kept."""
        host = self._host
        if (await host.database.read(JOBS.get, self.id)).is_open:
            task = await host.database.read(TASKS.get, self.id)
            self._offer = host.offers.setdefault(task.session_id, Equipment(None, {}))
            await host.database.write(jobs.release_hold, self.id)
            await (await default_engine()).reconcile(host)

    def _is_open(self, tx: Connection) -> bool:
        return TASKS.get(tx, self.id).state in OPEN_STATES

    def _poll_seconds(self) -> float:
        return POLL_HERE_SECONDS if self.id in self._host.equipped else POLL_ELSEWHERE_SECONDS

    async def _read(self, work: Callable[[Connection], T]) -> T:
        deadline = time.monotonic() + STORE_OUTAGE_SECONDS
        while True:
            try:
                return await self._host.database.read(work)
            except DatabaseError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(POLL_HERE_SECONDS)


class _Seen:
    """Text reaches a follower twice, live and from the store. This lets each character through once."""

    def __init__(self, cursor: int) -> None:
        self.cursor = cursor
        self._attempt = (0, 0)
        self._length: dict[str, int] = {}

    def begins_attempt(self, delta: Delta) -> bool:
        return (delta.step, delta.attempt) > self._attempt

    def new_part_of(self, event: Event) -> Event | None:
        is_stored = event.cursor > 0
        self.cursor = max(self.cursor, event.cursor)
        if isinstance(event, RetryEvent):
            self._move_to((event.step, event.attempt + 1))
        if not isinstance(event, Delta):
            return event
        self._move_to((event.step, event.attempt))
        if (event.step, event.attempt) < self._attempt:
            return None
        known = self._length.get(event.kind, event.offset if is_stored else 0)
        if not event.offset <= known < event.offset + len(event.text):
            return None  # seen already, or beyond a gap that the store will fill
        self._length[event.kind] = event.offset + len(event.text)
        fresh = {"cursor": self.cursor, "offset": known, "text": event.text[known - event.offset :]}
        return event.model_copy(update=fresh)

    def _move_to(self, attempt: tuple[int, int]) -> None:
        if attempt > self._attempt:
            self._attempt, self._length = attempt, {}
