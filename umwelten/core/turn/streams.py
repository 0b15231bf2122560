"""Streamed text on its way to followers: at once within this process, and through the store in batches."""

import asyncio
import contextlib
from collections.abc import Iterator

from umwelten.core.events import Delta, ReasoningEvent, TextEvent
from umwelten.core.feed import Feed, pause_among
from umwelten.core.models.think_tags import Part
from umwelten.core.store import steps
from umwelten.core.store.steps import Claim
from umwelten.infra.database import Database, DatabaseError

BATCH_SECONDS = 0.05

_EVENTS: dict[Part, type[Delta]] = {"reasoning": ReasoningEvent, "text": TextEvent}


class Stream:
    """The text of one attempt."""

    def __init__(self, claim: Claim, feed: Feed) -> None:
        self.claim = claim
        self._feed = feed
        self._stored = dict.fromkeys(_EVENTS, 0)
        self._unstored = dict.fromkeys(_EVENTS, "")

    def add(self, part: Part, text: str) -> None:
        offset = self._stored[part] + len(self._unstored[part])
        self._unstored[part] += text
        self._feed.publish(self.claim.task.id, self._delta(part, offset, text))

    def unstored(self) -> list[Delta]:
        return [self._delta(part, self._stored[part], text) for part, text in self._unstored.items() if text]

    def mark_stored(self, deltas: list[Delta]) -> None:
        for delta in deltas:
            self._stored[delta.kind] += len(delta.text)
            self._unstored[delta.kind] = self._unstored[delta.kind][len(delta.text) :]

    def _delta(self, part: Part, offset: int, text: str) -> Delta:
        return _EVENTS[part](step=self.claim.step.number, attempt=self.claim.attempt, offset=offset, text=text)


class Streams:
    """All open streams of one store. They share a transaction, so a hundred cost the disk what one does."""

    def __init__(self, database: Database, feed: Feed) -> None:
        self._database = database
        self._feed = feed
        self._open: set[Stream] = set()
        self._writer: asyncio.Task[None] | None = None

    @contextlib.contextmanager
    def open(self, claim: Claim) -> Iterator[Stream]:
        stream = Stream(claim, self._feed)
        self._open.add(stream)
        if self._writer is None or self._writer.done():
            self._writer = asyncio.create_task(self._write_batches())
        try:
            yield stream
        finally:
            self._open.remove(stream)

    async def _write_batches(self) -> None:
        while self._open:
            await asyncio.sleep(BATCH_SECONDS + pause_among(len(self._open)))
            batches = {stream: deltas for stream in self._open if (deltas := stream.unstored())}
            if not batches:
                continue
            with contextlib.suppress(DatabaseError):  # the next batch, or the step's commit, has the text
                await self._database.jot(steps.record_text, [(s.claim, d) for s, d in batches.items()])
                for stream, deltas in batches.items():
                    stream.mark_stored(deltas)
