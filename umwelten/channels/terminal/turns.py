"""Following a Task in a terminal, where Ctrl-C cancels it."""

import asyncio
import contextlib
import signal
from collections.abc import Awaitable, Iterator

from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.approving import ask_about
from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.text import harmless
from umwelten.channels.terminal.view import TurnView
from umwelten.core.errors import ApprovalRequired, TaskFailed
from umwelten.core.events import ApprovalEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.response import ModelResponse


async def follow(starting: TaskHandle | Awaitable[TaskHandle], console: Console, *, show_text: bool) -> ModelResponse:
    """Show a Task until it ends. A second Ctrl-C leaves without waiting for it to stop."""
    with _interrupts() as interrupted:
        task = starting if isinstance(starting, TaskHandle) else await starting

        view = TurnView(console, show_text=show_text)

        async def cancel_on_interrupt() -> None:
            await interrupted.wait()
            view.stopping()
            await task.cancel()

        canceling = asyncio.create_task(cancel_on_interrupt())
        try:
            with view:
                async for event in task.events():
                    view.show(event)
                    if isinstance(event, ApprovalEvent):
                        with view.set_aside():
                            await ask_about(task, event.approval, console)
        finally:
            canceling.cancel()
    return await task.result()


async def finish_adopted(tasks: list[TaskHandle], console: Console) -> None:
    """See the Tasks of a crashed process to their ends, and say what came of each."""
    for task in tasks:
        console.print(Text(f"The earlier Task {task.id}, from its beginning:", "dim"), soft_wrap=True)
        try:
            response = await follow(task, console, show_text=False)
        except ApprovalRequired as error:
            console.print(Text(f"{error}; `umwelten tasks show` has the details.", "yellow"), soft_wrap=True)
        except TaskFailed as error:
            console.print(Text(harmless(f"Task {task.id} failed: {error}"), "red"), soft_wrap=True)
        else:
            console.print(Text(f"Task {task.id} is finished:", "dim"), soft_wrap=True)
            print_markdown(console, response.content)


@contextlib.contextmanager
def _interrupts() -> Iterator[asyncio.Event]:
    loop, interrupted = asyncio.get_running_loop(), asyncio.Event()

    def on_interrupt(*_: object) -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt
        loop.call_soon_threadsafe(interrupted.set)

    before = signal.signal(signal.SIGINT, on_interrupt)
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, before)
