"""What the person's lines and keys do to the session. They take effect one at a time, in the order given."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable
from typing import Protocol

from umwelten.channels.terminal.commands import Command, Commands
from umwelten.channels.terminal.seat import Seat
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.store import sessions, tasks
from umwelten.core.store.rows import TASKS
from umwelten.core.task import Approval
from umwelten.habitat.habitat import new_session_id
from umwelten.habitat.routing import TERMINAL
from umwelten.infra.errors import ConfigError, UmweltenError

Deed = Callable[[], Awaitable[object]]

_ASSENT = re.compile(r"(y|yes|ok|okay|sure|yeah|yep|go|go ahead|approve)[.!]?", re.IGNORECASE)


class Stage(Protocol):
    def say(self, text: str, style: str) -> None: ...

    def give_back(self, line: str) -> None: ...

    async def show(self, chat: Interaction) -> None:
        """Called after each deed, which may have changed the session or who answers in it."""

    async def choose_session(self) -> None: ...

    def show_help(self) -> None: ...


class Talk:
    def __init__(self, seat: Seat, stage: Stage) -> None:
        self._seat, self._stage, self._host = seat, stage, seat.habitat._host
        own = {
            "/new": Command("", "start a new session", self._new_command),
            "/sessions": Command("[ID]", "list the sessions, or go to one", self._sessions_command),
        }
        self.commands = Commands(seat.open_chat, self, {**own, **seat.commands}, seat.move_to)
        self.is_sending = False
        self._deeds: asyncio.Queue[Deed] = asyncio.Queue()
        self._said: list[tuple[str, str]] = []

    async def run(self) -> None:
        while True:
            deed = await self._deeds.get()
            await self._trying(deed)
            await self._trying(self._show)
            for text, style in self._said:
                self._stage.say(text, style)
            self._said.clear()
            self._deeds.task_done()

    async def settle(self) -> None:
        """Wait until all that was asked for has been done."""
        await self._deeds.join()

    def start(self) -> None:
        self._deeds.put_nowait(self._take_up)

    def enter(self, line: str) -> None:
        self._deeds.put_nowait(lambda: self._enter(line))

    def stop(self) -> None:
        self._deeds.put_nowait(self._stop)

    def decide(self, approval: Approval, is_yes: bool) -> None:
        async def decide() -> None:
            task, user = TaskHandle(self._host, approval.task_id), (await self.commands.open()).user_id
            if not await (task.approve(approval, by=user) if is_yes else task.deny(approval, by=user)):
                self.say("That was decided elsewhere.")

        self._deeds.put_nowait(decide)

    def go_to(self, session_id: str | None) -> None:
        """None starts a new one."""
        self._deeds.put_nowait(lambda: self._go_to(session_id))

    def say(self, line: str, style: str = "dim") -> None:
        """It is held until the deed is done, so that it is said in the session that the deed leads to."""
        self._said.append((line, style))

    async def answer(self, starting: Awaitable[TaskHandle]) -> None:
        self.is_sending = True
        try:
            await starting
        finally:
            self.is_sending = False

    compact = answer

    async def _trying(self, deed: Deed) -> None:
        try:
            await deed()
        except UmweltenError as error:
            if (str(error), "red") not in self._said:
                self.say(str(error), "red")

    async def _show(self) -> None:
        await self._stage.show(await self.commands.open())

    async def _take_up(self) -> None:
        """The history is on the screen first, since taking over a Task may have to wait for Temporal."""
        await self._show()
        await (await self.commands.open()).resume()
        await self._seat.habitat.resume()

    async def _go_to(self, session_id: str | None) -> None:
        before = await self.commands.open()
        self._seat.move_to(session_id or new_session_id(TERMINAL))
        try:
            self.commands.chat = await self._seat.open_chat()
        except UmweltenError:
            self._seat.move_to(before.id)
            raise
        await self._take_up()

    async def _enter(self, line: str) -> None:
        if line.lower() == "/help":
            return self._stage.show_help()
        chat, began = await self.commands.open(), time.time()
        try:
            if not await self.commands.obey(line):
                await self._send(chat, line)
        except UmweltenError as error:
            last = await self._host.database.read(tasks.latest_of, chat.id)
            if last is None or last.created_at < began:
                self._stage.give_back(line)
            elif isinstance(error, ConfigError) and last.error:  # the session shows it, as that Task's end
                return None
            raise
        return None

    async def _send(self, chat: Interaction, text: str) -> None:
        """It steers the person's own turn. Behind anybody else's, or one that cannot be steered, it waits."""
        if line := await self._host.database.read(sessions.queue_of, chat.id):
            last = await self._host.database.read(TASKS.get, line[-1])
            if last.state == "input-required" and _ASSENT.fullmatch(text):
                return self.say("That was not sent, since a message denies the call. Ctrl-Y runs it.", "yellow")
            if last.user_id == chat.user_id and await TaskHandle(self._host, last.id).steer(text):
                return None
        return await self.answer(chat.send(text))

    async def _stop(self) -> None:
        if line := await self._host.database.read(sessions.queue_of, (await self.commands.open()).id):
            await TaskHandle(self._host, line[0]).cancel()

    async def _new_command(self, _: str) -> None:
        await self._go_to(None)

    async def _sessions_command(self, line: str) -> None:
        named = line.split(maxsplit=1)[1:]
        await (self._go_to(named[0]) if named else self._stage.choose_session())
