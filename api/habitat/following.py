"""A Task's events as a stream's reader needs them: each piece of text once, and an end when a person is asked."""

import asyncio
import contextlib
from collections import deque
from collections.abc import AsyncGenerator
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.api.habitat.door import Door
from umwelten.core.errors import TaskError
from umwelten.core.events import AnswerEvent, Delta, Event, RetryEvent, StatusEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.store import approvals, event_log
from umwelten.core.store.rows import TASKS


@dataclass
class Said:
    kind: str
    """`text` or `reasoning`."""
    step: int
    text: str
    begins_anew: bool = False
    """A retry has departed from what was told of this step, which no longer counts."""


async def follow(door: Door, handle: TaskHandle, after: int = 0) -> AsyncGenerator[Said | Event, None]:
    """Until the Task has ended or is parked, or the server closes. Text that a reader is late for is joined."""
    ready: deque[Said | Event] = deque()
    news = asyncio.Event()

    async def gather() -> None:
        async with contextlib.aclosing(_told_once(handle, after)) as items:
            async for item in items:
                last = ready[-1] if ready else None
                if isinstance(item, Said) and isinstance(last, Said) and _continues(item, last):
                    last.text += item.text
                else:
                    ready.append(item)
                news.set()

    gathering = door.watch(gather())
    gathering.add_done_callback(lambda _: news.set())
    try:
        while ready or not gathering.done():
            if ready:
                yield ready.popleft()
            else:
                news.clear()
                await news.wait()
        if not gathering.cancelled():
            gathering.result()
    finally:
        gathering.cancel()


def _continues(new: Said, last: Said) -> bool:
    return (new.kind, new.step, new.begins_anew) == (last.kind, last.step, False)


async def _told_once(handle: TaskHandle, after: int) -> AsyncGenerator[Said | Event, None]:
    database, retelling = handle._host.database, _Retelling()
    until = await database.read(_cursor_if_parked, handle.id)
    if until is not None and until <= after:
        return
    with contextlib.suppress(TaskError):  # the reader asks how it has ended
        async with contextlib.aclosing(handle.events(after)) as events:
            async for event in events:
                if isinstance(event, Delta):
                    if said := retelling.news_in(event):
                        yield said
                elif isinstance(event, AnswerEvent):
                    for said in retelling.corrections():
                        yield said
                elif not isinstance(event, RetryEvent):
                    yield event
                if isinstance(event, StatusEvent) and event.state == "input-required":
                    until = await database.read(_cursor_if_parked, handle.id)
                if until is not None and event.cursor >= until:
                    until = await database.read(_cursor_if_parked, handle.id)
                    if until == event.cursor:
                        return


def _cursor_if_parked(tx: Connection, task_id: str) -> int | None:
    cursor = event_log.last_cursor(tx, task_id)
    return cursor if approvals.pending(tx, TASKS.get(tx, task_id)) else None


class _Retelling:
    """A model call that is made again often begins as it did before. Only what goes beyond that is news."""

    def __init__(self) -> None:
        self._step = self._attempt = 0
        self._told: dict[str, list[str]] = {}
        self._again: dict[str, str] = {}
        """The new attempt's text, for as long as it only repeats."""

    def news_in(self, delta: Delta) -> Said | None:
        if delta.step != self._step:
            self._told, self._again = {}, {}
        elif delta.attempt != self._attempt:
            self._again = dict.fromkeys(self._told, "")
        self._step, self._attempt = delta.step, delta.attempt
        told = self._told.setdefault(delta.kind, [])
        if delta.kind not in self._again:
            told.append(delta.text)
            return Said(delta.kind, delta.step, delta.text)
        before, now = "".join(told), self._again[delta.kind] + delta.text
        if before.startswith(now):
            self._again[delta.kind], told[:] = now, [before]
            return None
        del self._again[delta.kind]
        told[:] = [now]
        goes_on = now.startswith(before)
        return Said(delta.kind, delta.step, now[len(before) :] if goes_on else now, begins_anew=not goes_on)

    def corrections(self) -> list[Said]:
        """For a last attempt that was shorter than what had been told."""
        shorter = ((kind, now) for kind, now in self._again.items() if now and now != "".join(self._told[kind]))
        return [Said(kind, self._step, now, begins_anew=True) for kind, now in shorter]
