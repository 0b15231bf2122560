"""Showing a turn's events as they come."""

import asyncio
import contextlib
from collections.abc import Iterator
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from umwelten.channels.terminal.markdown import end_of_whole_blocks, last_screenful, print_markdown
from umwelten.channels.terminal.text import harmless, shortcoming, turn_line
from umwelten.core.events import (
    AnswerEvent,
    CompactionEvent,
    Event,
    ProgressEvent,
    ReasoningEvent,
    RetryEvent,
    StatusEvent,
    TextEvent,
    ToolCallEvent,
    ToolResultEvent,
)
from umwelten.core.response import ModelResponse
from umwelten.infra.errors import one_line

LINE_CHARS = 160
REDRAW_SECONDS = 0.08


class TurnView:
    """Tool calls, and with `show_text` the model's words as Markdown.

    Finished paragraphs are printed for good, and only the unfinished one is redrawn, so a long answer
    scrolls like any other output.
    """

    def __init__(self, console: Console, *, show_text: bool) -> None:
        self._console = console
        self._show_text = show_text
        self._unprinted = ""
        self._has_printed = False
        self._activity = "waiting for the model"
        self._timer: asyncio.TimerHandle | None = None
        self._spinner = Spinner("dots", style="dim")
        self._live = Live(console=console, get_renderable=self._draft, transient=True, auto_refresh=False)

    def __enter__(self) -> Self:
        if self._console.is_interactive:
            self._live.start()
            self._redraw()
        return self

    def __exit__(self, *_: object) -> None:
        self._print_text(len(self._unprinted))
        self._live.stop()

    @contextlib.contextmanager
    def set_aside(self) -> Iterator[None]:
        """Leave the terminal to a question."""
        was_live = self._live.is_started
        self._live.stop()
        yield
        if was_live:
            self._live.start()
            self._redraw()

    def stopping(self) -> None:
        self._activity = "stopping"

    def _redraw(self) -> None:
        """From the event loop. Rich's own thread would race with printing, and erase finished lines."""
        if self._timer:
            self._timer.cancel()
        if self._live.is_started:
            self._live.refresh()
            self._timer = asyncio.get_running_loop().call_later(REDRAW_SECONDS, self._redraw)

    def show(self, event: Event) -> None:
        match event:
            case TextEvent():
                self._activity = "writing"
                self._unprinted += event.text if self._show_text else ""
                if "\n" in event.text and self._console.is_interactive:
                    self._print_text(end_of_whole_blocks(self._unprinted))
            case ReasoningEvent():
                self._activity = "thinking"
            case RetryEvent():
                if self._has_printed:
                    self._note("The reply broke off, and starts again.", "yellow")
                self._unprinted, self._has_printed = "", False
                self._activity = f"trying again: {event.reason}"
            case ToolCallEvent():
                self._print_text(len(self._unprinted))
                self._has_printed, self._activity = False, f"running {event.name}"
                self._note(f"→ {event.name} {event.arguments}", "cyan")
            case ToolResultEvent():
                self._activity = "working"
                self._note(
                    f"{'✗' if event.is_error else '←'} {event.name}: {event.preview}",
                    "red" if event.is_error else "dim",
                )
            case ProgressEvent():
                self._note(f"  · {event.text}", "dim")
            case CompactionEvent():
                self._note(f"Compacted the first {event.messages:,} messages ({event.strategy}).", "dim")
            case StatusEvent(state="submitted" | "working"):
                self._activity = event.detail or "waiting for the model"
            case AnswerEvent():
                self._print_text(len(self._unprinted))

    def _print_text(self, length: int) -> None:
        done, self._unprinted = self._unprinted[:length], self._unprinted[length:]
        if done.strip():
            if self._has_printed:
                self._console.print()
            print_markdown(self._console, done)
            self._has_printed = True

    def _note(self, line: str, style: str) -> None:
        self._console.print(Text(one_line(harmless(line), LINE_CHARS), style), soft_wrap=True)

    def _draft(self) -> RenderableType:
        self._spinner.update(text=Text(one_line(harmless(self._activity), LINE_CHARS), "dim"))
        if not self._unprinted.strip():
            return self._spinner
        text = last_screenful(self._console, self._unprinted)
        # The cursor rests on the spinner's short line. After a full one, an echoed ^C would wrap, and the text stay.
        return Group(*([""] if self._has_printed else []), text, self._spinner)


def print_footer(console: Console, response: ModelResponse, *, with_spend: bool) -> None:
    if problem := shortcoming(response.metadata.finish_reason, response.content):
        console.print(Text(problem, "yellow"), soft_wrap=True)
    if with_spend:
        about = response.metadata
        line = turn_line(about.token_usage, about.cost, about.end_time - about.start_time)
        console.print(Text(line, "dim"), soft_wrap=True)
