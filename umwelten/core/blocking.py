"""Waiting for Umwelten from code that is not async, also where an event loop is running, as in a notebook."""

import asyncio
import concurrent.futures
import contextvars
import functools
import os
from collections.abc import AsyncIterator, Awaitable, Iterator
from typing import TypeVar

from umwelten.infra.errors import InputError
from umwelten.infra.threads import BackgroundLoop

T = TypeVar("T")

CANCEL_SECONDS = 5
# Any thread may take a signal, and the main one then hears of it only when it wakes.
WAKE_SECONDS = 0.2


def run_sync(work: Awaitable[T]) -> T:
    """Wait for any of Umwelten's awaitables. Ctrl-C cancels it, as canceling its asyncio task would."""
    loop = _background(os.getpid()).loop
    if asyncio._get_running_loop() is loop:
        getattr(work, "close", lambda: None)()
        raise InputError("An async tool or callback cannot use the blocking form; await the async one")
    done: concurrent.futures.Future[T] = concurrent.futures.Future()
    running: list[asyncio.Task[None]] = []

    async def run() -> None:
        try:
            done.set_result(await work)
        except BaseException as error:
            done.set_exception(error)

    loop.call_soon_threadsafe(lambda: running.append(loop.create_task(run())), context=contextvars.copy_context())
    try:
        while not done.done():
            concurrent.futures.wait([done], WAKE_SECONDS)
        return done.result()
    except KeyboardInterrupt:
        loop.call_soon_threadsafe(lambda: running[0].cancel())
        concurrent.futures.wait([done], CANCEL_SECONDS)
        raise


def iterate_sync(items: AsyncIterator[T]) -> Iterator[T]:
    while True:
        try:
            yield run_sync(anext(items))
        except StopAsyncIteration:
            return


@functools.cache
def _background(_pid: int) -> BackgroundLoop:
    """One for each process, since a fork takes no threads along."""
    return BackgroundLoop("umwelten-blocking")
