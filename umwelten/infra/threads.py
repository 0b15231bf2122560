"""Work on threads that never hold up the end of the process."""

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from typing import Any, TypeVar

import uvloop

T = TypeVar("T")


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


class _LoopThread(threading.Thread):
    pass


def on_background_loop() -> bool:
    """Whether this code runs on a loop of ours rather than on the program's."""
    return isinstance(threading.current_thread(), _LoopThread)


class BackgroundLoop:
    """An event loop on a thread of its own, which no other code can block."""

    def __init__(self, name: str) -> None:
        self.loop: asyncio.AbstractEventLoop = uvloop.new_event_loop()
        _LoopThread(target=self.loop.run_forever, name=name, daemon=True).start()

    def submit(self, work: Coroutine[Any, Any, T]) -> Future[T]:
        """Run `work` there, free of the caller's context variables."""
        return contextvars.Context().run(asyncio.run_coroutine_threadsafe, work, self.loop)

    async def run(self, work: Coroutine[Any, Any, T]) -> T:
        """Run `work` there to its end, even if the caller stops waiting."""
        future = asyncio.wrap_future(self.submit(work))
        future.add_done_callback(lambda done: done.cancelled() or done.exception())
        return await asyncio.shield(future)
