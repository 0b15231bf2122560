"""News of Tasks for followers inside this process, who thus need not wait for the store."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterator

from umwelten.core.events import Delta

# Passing on a piece of text costs the same whatever its length. So where many Tasks are followed at once, each
# follower pauses between pieces, and gets what came meanwhile as one.
FOLLOWED_WITHOUT_A_PAUSE = 20
PAUSE_SECONDS_A_TASK = 0.003
LONGEST_PAUSE_SECONDS = 0.25


class Subscription:
    def __init__(self, only_the_end: bool, pause: Callable[[], float]) -> None:
        self.only_the_end = only_the_end
        self.is_elsewhere = False
        """Whether the Task may be running in another process, which announces nothing here."""
        self._pause = pause
        self._loop = asyncio.get_running_loop()
        self._news: deque[Delta | None] = deque()
        self._woken = asyncio.Event()
        self._is_waiting = self._is_due = self._is_streaming = False

    def put(self, delta: Delta | None) -> None:
        """From any thread."""
        if delta is None:
            if self._is_due:  # one call to look at the store is enough
                return
            self._is_due = True
        self._news.append(delta)
        if self._is_waiting:
            self._is_waiting = False
            with contextlib.suppress(RuntimeError):  # its loop has closed
                self._loop.call_soon_threadsafe(self._woken.set)

    async def next(self, timeout: float) -> Delta | None:
        """Streamed text, or None when it is time to look at the store."""
        if self._is_streaming and not self._news and (pause := self._pause()):
            await asyncio.sleep(pause)
        if not self._news:
            await self._wait(timeout)
        delta = self._news.popleft() if self._news else None
        self._is_streaming = delta is not None
        if delta is None:
            self._is_due = False
            return None
        return self._with_what_follows(delta)

    async def _wait(self, timeout: float) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while not self._news:  # a wake-up from another thread may be for news that was taken already
                    self._woken.clear()
                    self._is_waiting = True
                    if not self._news:  # asked again, since `put` wakes only a follower that was waiting already
                        await self._woken.wait()
        self._is_waiting = False

    def _with_what_follows(self, first: Delta) -> Delta:
        texts, end = [first.text], first.offset + len(first.text)
        while self._news and (more := self._news[0]):
            if (more.kind, more.step, more.attempt, more.offset) != (first.kind, first.step, first.attempt, end):
                break
            self._news.popleft()
            texts.append(more.text)
            end += len(more.text)
        return first if len(texts) == 1 else first.model_copy(update={"text": "".join(texts)})


class Feed:
    def __init__(self) -> None:
        self._subscriptions: dict[str, tuple[Subscription, ...]] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def subscribe(self, task_id: str, *, only_the_end: bool = False) -> Iterator[Subscription]:
        subscription = Subscription(only_the_end, lambda: pause_among(len(self._subscriptions)))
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
            if is_end or not subscription.only_the_end:
                subscription.put(delta)


def pause_among(streams: int) -> float:
    return min(max(0, streams - FOLLOWED_WITHOUT_A_PAUSE) * PAUSE_SECONDS_A_TASK, LONGEST_PAUSE_SECONDS)
