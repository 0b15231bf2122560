"""The Textual application around the chat screen."""

import asyncio
import contextlib

from textual.app import App
from textual.binding import Binding

from umwelten.channels.terminal.seat import Seat
from umwelten.channels.tui.chat import Chat
from umwelten.channels.tui.strays import Strays

LEAVING_SECONDS = 5
STRAYS_SECONDS = 0.5


class ChatApp(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    # With priority, Ctrl-Q would overtake the Enter before it.
    BINDINGS = [Binding("ctrl+q", "quit"), Binding("ctrl+z", "suspend_process", priority=True)]

    def __init__(self, seat: Seat, strays: Strays | None = None) -> None:
        super().__init__()
        self.chat = Chat(seat)
        self._strays = strays

    def get_default_screen(self) -> Chat:
        return self.chat

    def on_mount(self) -> None:
        if self._strays:
            self._strays.catch_prints()
            self.set_interval(STRAYS_SECONDS, self._show_strays)

    async def action_quit(self) -> None:
        """A message that has just been sent is stored first."""
        self.run_worker(self._leave())

    async def _leave(self) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self.chat.talk.settle(), LEAVING_SECONDS)
        self.exit()

    def _print_error_renderables(self) -> None:
        """Textual's report of a fault lists local variables, and those may hold secrets. `run_tui` raises it."""

    def _show_strays(self) -> None:
        if self._strays and (text := self._strays.new_text()):
            self.chat.say(text, "dim")
