"""A conversation in the terminal."""

import re
import sys
from collections.abc import AsyncIterator

from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.text import harmless, spend_line
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.errors import TaskCanceled
from umwelten.core.interaction import Interaction
from umwelten.core.response import Spend
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.files import decode_text
from umwelten.infra.threads import in_thread

COMMANDS = {
    "/tools": "list the tools",
    "/context": "show this session's size and spend",
    "/help": "show this",
    "/exit": "leave; so do /quit and Ctrl-D",
}


class Repl:
    def __init__(self, habitat: Habitat, session_id: str | None, user_id: str | None) -> None:
        self._habitat = habitat
        self._session_id = session_id
        self._user_id = user_id
        self._chat: Interaction | None = None
        self._console = Console()
        self._errors = Console(stderr=True)

    async def run(self) -> bool:
        """Talk until the input ends. False if it was piped and a turn failed."""
        await self._finish_adopted()
        is_typed, all_went_well = sys.stdin.isatty(), True
        if is_typed:
            chat = await self._open()
            self._say(f"{self._habitat.name} · {chat.model} · session {chat.id}", "bold")
            self._say("Ctrl-C cancels a turn, Alt-Enter starts a new line, /help lists commands.")
        async for line in _typed_lines() if is_typed else _piped_lines():
            command = _command_in(line)
            if command in ("/exit", "/quit"):
                break
            chat = await self._open()
            try:
                await (self._command(chat, command) if command else self._turn(chat, line))
            except TaskCanceled:
                self._say("Canceled.", "yellow")
                if not is_typed:
                    raise
            except UmweltenError as error:
                all_went_well = is_typed
                self._errors.print(Text(harmless(str(error)), "red"), soft_wrap=True)
            await self._finish_adopted()
        if is_typed and self._chat and await self._chat.history():
            self._say(f"Go on later with --session {self._chat.id}")
        return all_went_well

    async def _open(self) -> Interaction:
        if self._chat is None:
            self._chat = await self._habitat.create_interaction(self._session_id, user_id=self._user_id, channel="cli")
        return self._chat

    async def _turn(self, chat: Interaction, message: str) -> None:
        response = await follow(chat.send(message), self._console, show_text=True)
        print_footer(self._console, response, with_spend=True)
        self._console.print()

    async def _command(self, chat: Interaction, command: str) -> None:
        if command == "/tools":
            await chat.resume()  # reads the folder again
            for tool in chat.stimulus.tools.values():
                self._say(f"{tool.name} ({tool.effect}): {one_line(tool.description, 100)}", "none")
        elif command == "/context":
            messages, tasks = await chat.history(), await self._habitat.tasks(session_id=chat.id)
            spend = sum((Spend(usage=task.token_usage, cost=task.cost) for task in tasks), Spend())
            size = f"{len(messages):,} messages, {sum(len(each.content) for each in messages):,} characters"
            self._say(f"{size} · {spend_line(spend.usage, spend.cost)}", "none")
        else:
            if command != "/help":
                self._say(f"There is no command {command}.", "yellow")
            for name, meaning in COMMANDS.items():
                self._say(f"{name:<10}{meaning}", "none")

    async def _finish_adopted(self) -> None:
        try:
            await finish_adopted(await self._habitat.resume(), self._console)
        except TaskCanceled as error:
            self._say(f"{error}.", "yellow")

    def _say(self, line: str, style: str = "dim") -> None:
        self._console.print(Text(harmless(line), style), soft_wrap=True)


def _command_in(line: str) -> str | None:
    """`/tmp is full` is a message, and `/tols` a mistyped command."""
    first = line.split()[0].lower()
    return first if first in (*COMMANDS, "/quit") or re.fullmatch(r"/[A-Za-z]+", line) else None


async def _typed_lines() -> AsyncIterator[str]:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.key_binding import KeyBindings
    from prompt_toolkit.patch_stdout import patch_stdout

    keys = KeyBindings()
    keys.add("escape", "enter")(lambda event: event.current_buffer.insert_text("\n"))
    session: PromptSession[str] = PromptSession([("bold", "> ")], key_bindings=keys)
    while True:
        try:
            with patch_stdout(raw=True):
                line = await session.prompt_async()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line.strip():
            yield line.strip()


async def _piped_lines() -> AsyncIterator[str]:
    # Unbuffered, because a thread that holds a buffer's lock at exit brings the interpreter down.
    with open(sys.stdin.fileno(), "rb", buffering=0, closefd=False) as pipe:  # noqa: ASYNC230
        while data := await in_thread(pipe.readline):
            if line := decode_text(data).strip():
                yield line
