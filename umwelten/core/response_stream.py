"""ResponseStream: a turn that can be iterated for its pieces and awaited for its response."""

import asyncio
import contextlib
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Generator, Iterator
from typing import Any, Generic, TypeVar, cast

from pydantic import JsonValue

from umwelten.core.blocking import iterate_sync
from umwelten.core.events import AnswerEvent, ApprovalEvent, Event, RetryEvent, TextEvent, ToolCallEvent
from umwelten.core.handle import Decider, TaskHandle, outcome, settle
from umwelten.core.output import partial_object
from umwelten.core.response import ModelResponse

Item = TypeVar("Item")
R = TypeVar("R", bound=ModelResponse)
Reader = Callable[[AsyncIterator[Event]], AsyncIterator[Item]]


class ResponseStream(Generic[Item, R]):
    """Use `async for` or `for`, and `await` it or give it to `run_sync`. The turn starts with the first of these."""

    def __init__(
        self,
        send: Callable[[], Awaitable[TaskHandle]],
        read: Reader[Item],
        decider: Decider | None,
        *,
        waits: bool = False,
    ) -> None:
        self._send = send
        self._read = read
        self._decider = decider
        self._waits = waits and decider is None
        self._sending: asyncio.Future[TaskHandle] | None = None

    def __await__(self) -> Generator[Any, None, R]:
        return self._response().__await__()

    def __aiter__(self) -> AsyncIterator[Item]:
        return self._read(self._events())

    def __iter__(self) -> Iterator[Item]:
        return iterate_sync(aiter(self))

    async def _response(self) -> R:
        async with self._canceling_with_the_caller() as task:
            return cast("R", await (task.result() if self._waits else outcome(task, self._decider)))

    async def _events(self) -> AsyncGenerator[Event, None]:
        async with self._canceling_with_the_caller() as task:
            events = task.events()
        event: Event | None = None
        async with contextlib.aclosing(events):
            while True:
                # Not around the yield: a generator that was left behind is canceled there when its loop ends.
                async with self._canceling_with_the_caller():
                    if isinstance(event, ApprovalEvent) and not self._waits:
                        await settle(task, event.approval, self._decider)
                    event = await anext(events, None)
                if event is None:
                    return
                yield event

    @contextlib.asynccontextmanager
    async def _canceling_with_the_caller(self) -> AsyncIterator[TaskHandle]:
        sending = self._sending = self._sending or asyncio.ensure_future(self._send())
        try:
            yield sending.result() if sending.done() else await asyncio.shield(sending)
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                await (await sending).cancel()
            raise


def as_events(events: AsyncIterator[Event]) -> AsyncIterator[Event]:
    return events


async def as_text(events: AsyncIterator[Event]) -> AsyncIterator[str]:
    """Text that was given out cannot be taken back, so a retry gives only what is new, or else starts a new line."""
    shown = written = gap = ""
    async for event, begins_reply in _marking_replies(events):
        if begins_reply:
            shown, written, gap = "", "", "\n\n" if shown else gap
        if isinstance(event, RetryEvent):
            written = ""
        elif isinstance(event, TextEvent) and written == shown:
            yield gap + event.text
            shown = written = written + event.text
            gap = ""
        elif isinstance(event, TextEvent) and not shown.startswith(written := written + event.text):
            yield written[len(shown) :] if written.startswith(shown) else f"\n{written}"
            shown = written


async def as_partial_objects(events: AsyncIterator[Event]) -> AsyncIterator[JsonValue]:
    """Each is all that has come so far, as plain JSON values. After a retry or a repair they start again."""
    text, parsed, last = "", 0, None
    async for event, begins_reply in _marking_replies(events):
        if begins_reply or isinstance(event, RetryEvent):
            text, parsed = "", 0
        if isinstance(event, TextEvent | AnswerEvent):
            text = text + event.text if isinstance(event, TextEvent) else event.response.content
            # Parsing it all again for every token would take quadratic time.
            if isinstance(event, AnswerEvent) or len(text) - parsed > parsed // 200:
                parsed, partial = len(text), partial_object(text)
                if partial is not None and partial != last:
                    yield (last := partial)


async def _marking_replies(events: AsyncIterator[Event]) -> AsyncIterator[tuple[Event, bool]]:
    """With each event, whether the text so far is a whole reply: a tool call follows it, or the turn was steered."""
    step = None
    async for event in events:
        is_steered = isinstance(event, TextEvent) and step not in (None, event.step)
        if isinstance(event, TextEvent | RetryEvent):  # a retry may be a new step, and is still the same reply
            step = event.step if isinstance(event, TextEvent) else None
        yield event, is_steered or isinstance(event, ToolCallEvent)
