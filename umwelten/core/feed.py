"""News of Tasks for followers inside this process, who thus need not wait for the store."""

import asyncio
import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from umwelten.core.events import Delta


@dataclass(eq=False)
class Subscription:
    only_the_end: bool
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    queue: asyncio.Queue[Delta | None] = field(default_factory=asyncio.Queue)
    is_elsewhere: bool = False
    """Whether the Task may be running in another process, which announces nothing here."""
    is_due: bool = False
    """A call to look at the store is in the queue, and one is enough."""

    async def next(self, timeout: float) -> Delta | None:
        """Streamed text, or None when it is time to look at the store."""
        delta = None
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                delta = await self.queue.get()
        if delta is None:
            self.is_due = False
            return None
        return delta


class Feed:
    def __init__(self) -> None:
        self._subscriptions: dict[str, tuple[Subscription, ...]] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def subscribe(self, task_id: str, *, only_the_end: bool = False) -> Iterator[Subscription]:
        subscription = Subscription(only_the_end)
        with self._lock:
            self._subscriptions[task_id] = (*self._subscriptions.get(task_id, ()), subscription)
        try:
            yield subscription
        finally:
            with self._lock:
                others = tuple(each for each in self._subscriptions.pop(task_id) if each is not subscription)
                if others:
                    self._subscriptions[task_id] = others

    def followed_elsewhere(self) -> set[str]:
        with self._lock:
            return {task_id for task_id, all_ in self._subscriptions.items() if any(each.is_elsewhere for each in all_)}

    def publish(self, task_id: str, delta: Delta | None = None, *, is_end: bool = False) -> None:
        """Pass on text, or without it say that the store has changed. A slow follower holds up nobody."""
        for subscription in self._subscriptions.get(task_id, ()):
            if (is_end or not subscription.only_the_end) and (delta or not subscription.is_due):
                if delta is None:
                    subscription.is_due = True
                with contextlib.suppress(RuntimeError):  # its loop has closed
                    subscription.loop.call_soon_threadsafe(subscription.queue.put_nowait, delta)
