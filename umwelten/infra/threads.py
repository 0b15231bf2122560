"""Work on threads that never hold up the end of the process."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")

_this_thread = threading.local()


async def in_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, for work of unknown length: no pool to fill, and nothing to join at exit."""
    return await asyncio.wrap_future(start_thread(work))


def start_thread(work: Callable[[], T]) -> Future[T]:
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    try:
        threading.Thread(target=contextvars.copy_context().run, args=[run], daemon=True).start()
    except RuntimeError:  # early Python 3.12 starts no thread during exit, when a transcript may still be due
        run()
    return future


def on_our_loop() -> bool:
    """Whether this code runs on a loop of ours rather than on the program's."""
    return getattr(_this_thread, "is_ours", False)


def run_on_our_loop(work: Coroutine[Any, Any, T]) -> T:
    """Like `asyncio.run`, for a command whose process runs nobody else's code on that loop."""
    _this_thread.is_ours = True
    try:
        return uvloop.run(work)
    finally:
        _this_thread.is_ours = False


class Turns:
    """A lock for coroutines of different loops, which hold it briefly."""

    def __init__(self) -> None:
        self._lock = threading.Lock()

    async def __aenter__(self) -> None:
        while not self._lock.acquire(blocking=False):
            await asyncio.sleep(0.005)

    async def __aexit__(self, *_: object) -> None:
        self._lock.release()


class BackgroundLoop:
    """An event loop on a thread of its own, which no other code can block."""

    def __init__(self, name: str) -> None:
        self.loop: asyncio.AbstractEventLoop = uvloop.new_event_loop()
        threading.Thread(target=self._run_forever, name=name, daemon=True).start()

    def _run_forever(self) -> None:
        _this_thread.is_ours = True
        self.loop.run_forever()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` there, free of the caller's context variables."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` there to its end, even if the caller stops waiting."""
        future = asyncio.wrap_future(self.submit(work))
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(future)
