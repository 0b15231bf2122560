"""A conversation in the terminal."""

import sys
from collections.abc import Awaitable, Callable, Mapping

from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.approving import with_commands
from umwelten.channels.terminal.commands import Command, Commands, is_exit
from umwelten.channels.terminal.lines import input_lines
from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import Adopter, Opener
from umwelten.channels.terminal.text import harmless, spend_line
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.errors import ApprovalRequired, TaskCanceled
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.response import ModelResponse
from umwelten.core.store import reports
from umwelten.infra.errors import UmweltenError, one_line


class Repl:
    def __init__(
        self,
        title: str,
        open_chat: Opener,
        adopt: Adopter,
        after_turn: Callable[[ModelResponse], None] | None = None,
        commands: Mapping[str, Command] | None = None,
        on_move: Callable[[str], None] | None = None,
    ) -> None:
        self._commands = Commands(open_chat, self, commands, on_move)
        self._title = title
        self._adopt = adopt
        self._after_turn = after_turn
        self._console = Console()
        self._errors = Console(stderr=True)
        self._is_typed = sys.stdin.isatty()
        self._all_went_well = True
        self._taken_up: set[str] = set()
        """Parked Tasks that were shown at the start. Deciding adopts them, and they are not to be shown again."""

    async def run(self) -> bool:
        """Talk until the input ends. False if it was piped and a turn failed."""
        await self._finish_adopted()
        if self._is_typed:
            chat = await self._commands.open()
            self.say(f"{self._title} · {chat._answerer()} · session {chat.id}", "bold")
            self.say("Ctrl-C cancels a turn, Alt-Enter starts a new line, /help lists commands.")
            await self._reporting(self._take_up_parked(chat))
        async for line in input_lines():
            if is_exit(line):
                break
            await self._reporting(self._take(await self._commands.open(), line))
            await self._finish_adopted()
        if self._is_typed and (last := self._commands.chat) and await last.history():
            self.say(f"Go on later with --session {last.id}")
        return self._all_went_well

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except TaskCanceled:
            self.say("Canceled.", "yellow")
            if not self._is_typed:
                raise
        except UmweltenError as error:
            self._all_went_well = self._is_typed
            self._errors.print(Text(harmless(str(error)), "red"), soft_wrap=True)
            if isinstance(error, ApprovalRequired):
                for approval in error.approvals:
                    self._errors.print(Text(with_commands(approval, error.task._host.work_dir)), soft_wrap=True)

    async def _take_up_parked(self, chat: Interaction) -> None:
        await chat.resume()
        await self._finish_adopted()
        host = await chat._host()
        for task in await host.database.read(reports.parked):
            if task.session_id == chat.id:
                self.say(f"> {one_line(task.prompt, 200)}")
                self._taken_up.add(task.id)
                await self.answer(TaskHandle(host, task.id))
            elif host.work_dir:
                self.say(f"Task {task.id} in session {task.session_id} waits for {task.waiting_for}.", "yellow")

    async def _take(self, chat: Interaction, line: str) -> None:
        if not await self._commands.obey(line):
            await self.answer(chat.send(line))

    async def answer(self, task: TaskHandle | Awaitable[TaskHandle]) -> None:
        response = await follow(task, self._console, show_text=True)
        print_footer(self._console, response, with_spend=True)
        if self._after_turn:
            self._after_turn(response)
        self._console.print()

    async def compact(self, starting: Awaitable[TaskHandle]) -> None:
        response = await follow(starting, self._console, show_text=False)
        print_markdown(self._console, response.content or "There is nothing to compact.")
        self.say(spend_line(response.metadata.token_usage, response.metadata.cost))

    async def _finish_adopted(self) -> None:
        try:
            await finish_adopted([each for each in await self._adopt() if each.id not in self._taken_up], self._console)
        except TaskCanceled as error:
            self.say(f"{error}.", "yellow")

    def say(self, line: str, style: str = "dim") -> None:
        self._console.print(Text(harmless(line), style), soft_wrap=True)
