"""Running a tool's function where it cannot stall the worker: on a thread, or on somebody else's event loop."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from umwelten.core.tool_context import ToolContext, running_tool
from umwelten.infra.threads import BackgroundLoop, in_thread, start_thread

LOOP_CHECK_SECONDS = 1

Outcome = tuple[object, BaseException | None]


class Invocation:
    """One call of a function. `outcome` is done only when the function has really ended."""

    def __init__(
        self, call: Callable[[], object], context: ToolContext, callers_loop: asyncio.AbstractEventLoop | None
    ) -> None:
        self._home = asyncio.get_running_loop()
        self.outcome: asyncio.Future[Outcome] = self._home.create_future()
        self._context = context
        self._callers_loop = callers_loop
        self._task: asyncio.Task[None] | None = None
        variables = contextvars.copy_context()
        variables.run(running_tool.set, context)
        if inspect.iscoroutinefunction(call):
            variables.run(self._run_plainly, call)  # this only makes the coroutine
        else:
            variables.run(start_thread, lambda: self._run_plainly(call))

    def interrupt(self) -> None:
        """Cancel a coroutine. A thread has only `context.canceled` to go by."""
        if self._task:
            with contextlib.suppress(RuntimeError):
                self._task.get_loop().call_soon_threadsafe(self._task.cancel)

    def _run_plainly(self, call: Callable[[], object]) -> None:
        try:
            value = call()
            if inspect.isawaitable(value):
                self._hand_to_loop(value)
            else:
                self._end(value, None)
        except BaseException as error:  # even sys.exit() in a tool is only that tool's failure
            self._end(None, error)

    def _hand_to_loop(self, work: Awaitable[object]) -> None:
        loop = self._callers_loop if self._callers_loop and self._callers_loop.is_running() else _tool_loop().loop

        async def run() -> None:
            try:
                self._end(await work, None)
            except BaseException as error:
                self._end(None, error)

        def begin() -> None:
            self._task = loop.create_task(run())
            # A task that is canceled before its first step never reaches the handler above.
            self._task.add_done_callback(lambda _: self._end(None, asyncio.CancelledError()))
            if self._context.canceled.is_set():
                self._task.cancel()

        loop.call_soon_threadsafe(begin)
        self._home.call_soon_threadsafe(self._check, loop)

    def _check(self, loop: asyncio.AbstractEventLoop) -> None:
        if loop.is_closed():
            self._end(None, asyncio.CancelledError())
        elif not self.outcome.done():
            self._home.call_later(LOOP_CHECK_SECONDS, self._check, loop)

    def _end(self, value: object, error: BaseException | None) -> None:
        def settle() -> None:
            if not self.outcome.done():
                self.outcome.set_result((value, error))

        self._home.call_soon_threadsafe(settle)


async def call_back(function: Callable[[Any], Any], argument: object, loop: asyncio.AbstractEventLoop | None) -> Any:
    """Call any other function of the user's in the same way: a sync one on a thread, an async one on their loop."""
    value = function(argument) if inspect.iscoroutinefunction(function) else await in_thread(lambda: function(argument))

    async def result() -> Any:
        return await value

    if not inspect.isawaitable(value):
        return value
    if loop is asyncio.get_running_loop():
        return await value
    theirs = loop if loop and loop.is_running() else _tool_loop().loop
    running = asyncio.wrap_future(asyncio.run_coroutine_threadsafe(result(), theirs))
    try:
        while not (running.done() or theirs.is_closed()):
            await asyncio.wait([running], timeout=LOOP_CHECK_SECONDS)
    except asyncio.CancelledError:
        running.cancel()
        raise
    return running.result() if running.done() else await call_back(function, argument, None)


@functools.cache
def _tool_loop() -> BackgroundLoop:
    return BackgroundLoop("umwelten-tools")
