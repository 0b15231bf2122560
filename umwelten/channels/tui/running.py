"""Running the chat on the real terminal, and what is said on leaving it."""

import asyncio
import shlex
import signal
import sys

from umwelten.channels.terminal.seat import Seat
from umwelten.channels.terminal.text import harmless
from umwelten.channels.tui import reading
from umwelten.channels.tui.app import ChatApp
from umwelten.channels.tui.strays import terminal_reserved
from umwelten.core.store import history

LAST_LINES = 1000


async def run_tui(seat: Seat) -> int:
    """Gives the exit code."""
    chat = await seat.open_chat()  # a broken folder, or the download of a model, shows on the ordinary screen
    loop, on_sigterm = asyncio.get_running_loop(), signal.getsignal(signal.SIGTERM)
    with terminal_reserved() as strays:
        app = ChatApp(seat, strays)
        app.chat.talk.commands.chat = chat
        loop.add_signal_handler(signal.SIGTERM, lambda: app.exit(return_code=128 + signal.SIGTERM))
        try:
            await app.run_async()
        finally:
            loop.remove_signal_handler(signal.SIGTERM)
            signal.signal(signal.SIGTERM, on_sigterm)
        unseen = strays.new_text(LAST_LINES)
    for line in filter(None, [unseen, *await _farewell(seat, app.chat.session_id)]):
        print(harmless(line), file=sys.stderr)
    if app._exception:
        raise app._exception
    return app.return_code or 0


async def _farewell(seat: Seat, current: str) -> list[str]:
    database = seat.habitat._host.database
    busy = await database.read(reading.busy_sessions)
    lines = [
        f"A turn {'waits for approval' if is_parked else 'is unfinished'} in session {session_id}."
        for session_id, is_parked in busy.items()
    ]
    length = await database.read(history.length, current)
    if current in busy or length:
        lines.append(f"Go on later with --session {shlex.quote(current)}")
    return lines
