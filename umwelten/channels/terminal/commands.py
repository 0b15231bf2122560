"""What a line that is typed at a terminal means: a slash command, a skill or a message."""

import os
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Protocol

from umwelten.channels.terminal.one_shot import Opener
from umwelten.channels.terminal.text import spend_line
from umwelten.core.compaction import strategies
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.response import Spend
from umwelten.core.skills.loading import rendered
from umwelten.core.skills.skill import Skill
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.threads import in_thread

COMMANDS = {
    "/attach": ("PATH", "add an image, a PDF or a text file to the next message"),
    "/compact": ("[STRATEGY]", "replace the conversation so far by a summary; `/compact help` lists strategies"),
    "/context": ("", "show this session's size and spend"),
    "/fork": ("[N]", "go on in a copy of this session, or of its first N messages"),
    "/history": ("", "list the messages, with their numbers"),
    "/skills": ("", "list the skills; /NAME uses one"),
    "/tools": ("", "list the tools"),
    "/help": ("", "show this"),
    "/exit": ("", "leave; so do /quit and Ctrl-D"),
}


@dataclass(frozen=True)
class Command:
    """One that the terminal's owner adds. `run` gets the whole line, and gives what is to be said."""

    argument: str
    meaning: str
    run: Callable[[str], Awaitable[str | None]]
    starts_anew: bool = False


class Display(Protocol):
    """Where a line takes effect."""

    def say(self, line: str, style: str = "dim") -> None: ...

    async def answer(self, starting: Awaitable[TaskHandle]) -> None: ...

    async def compact(self, starting: Awaitable[TaskHandle]) -> None: ...


def is_exit(line: str) -> bool:
    return line.split(maxsplit=1)[0].lower() in ("/exit", "/quit")


class Commands:
    """It holds the conversation, since a command may go on in another. `on_move` is told the id of a fork."""

    def __init__(
        self,
        open_chat: Opener,
        display: Display,
        added: Mapping[str, Command] | None = None,
        on_move: Callable[[str], None] | None = None,
    ) -> None:
        self.chat: Interaction | None = None
        self._open_chat = open_chat
        self._display = display
        self._added = added or {}
        self._on_move = on_move

    async def open(self) -> Interaction:
        self.chat = self.chat or await self._open_chat()
        return self.chat

    async def obey(self, line: str) -> bool:
        """False for a message, which is left to the caller. `/tmp is full` is one, and `/tols` a mistyped command."""
        word, rest = [*line.split(maxsplit=1), ""][:2]
        if not word.startswith("/"):
            return False
        chat = await self.open()
        skills = await _skills(chat)
        if word.lower() in COMMANDS:
            await getattr(self, f"_{word.lower()[1:]}_command")(chat, rest)
        elif command := self._added.get(word.lower()):
            self._display.say(await command.run(line) or "", "none")
            self.chat = None if command.starts_anew else self.chat
        elif skill := next((each for each in skills if each.user_invocable and f"/{each.name}" == word), None):
            await self._display.answer(chat._send(rendered(skill, rest), {}, chat._output, skill=skill.name))
        elif re.fullmatch(r"/[A-Za-z]+", line):
            self._display.say(f"There is no command {word}; /help lists them.", "yellow")
        else:
            return False
        return True

    def meanings(self) -> dict[str, tuple[str, str]]:
        """Each command's argument and meaning."""
        return {name: (each.argument, each.meaning) for name, each in self._added.items() if each.meaning} | COMMANDS

    async def skill_meanings(self) -> dict[str, tuple[str, str]]:
        usable = (each for each in await _skills(await self.open()) if each.user_invocable)
        return {f"/{each.name}": ("", one_line(each.description, 100)) for each in usable}

    async def _attach_command(self, chat: Interaction, path: str) -> None:
        if not path:
            raise InputError("/attach needs the path of a file")
        # A terminal quotes or escapes a path that is dragged onto it.
        is_as_typed = await in_thread(lambda: os.path.exists(path))  # noqa: PTH110 - Path's raises for a long name
        await chat.add_attachment_from_path(path if is_as_typed else path.strip("'\"").replace("\\ ", " "))
        self._display.say("It goes with your next message.")

    async def _compact_command(self, chat: Interaction, strategy: str) -> None:
        if strategy == "help":
            for name, function in strategies().items():
                self._display.say(f"{name}: {one_line(function.__doc__ or '', 100)}", "none")
            return
        await self._display.compact(chat._compact(strategy or None, None))

    async def _context_command(self, chat: Interaction, _: str) -> None:
        messages = await chat.history()
        spend = sum((Spend(usage=task.token_usage, cost=task.cost) for task in await chat.tasks()), Spend())
        size = f"{len(messages):,} messages, {sum(len(each.content) for each in messages):,} characters"
        compacted = next((each.compaction.start for each in reversed(messages) if each.compaction), 0)
        size += f", the first {compacted:,} compacted" if compacted else ""
        self._display.say(f"{size} · {spend_line(spend.usage, spend.cost)}", "none")

    async def _fork_command(self, chat: Interaction, count: str) -> None:
        if count and not re.fullmatch(r"-?[0-9]{1,9}", count):
            raise InputError(f'/fork takes a number of messages, as /history shows them, not "{count}"')
        self.chat = await chat.fork(int(count) if count else None)
        if self._on_move:
            self._on_move(self.chat.id)
        self._display.say(f"This is now session {self.chat.id}. Session {chat.id} stays as it was.")

    async def _history_command(self, chat: Interaction, _: str) -> None:
        for number, message in enumerate(await chat.history(), 1):
            named = [each.name for each in message.attachments] + [call.name for call in message.tool_calls]
            self._display.say(
                f"{number:>3} {message.role}: {one_line(' '.join([*named, message.content]), 100)}", "none"
            )

    async def _skills_command(self, chat: Interaction, _: str) -> None:
        lines = [f"{each.name}: {one_line(each.description, 100)}" for each in await _skills(chat)]
        self._display.say("\n".join(lines) or "There are no skills.", "none")

    async def _tools_command(self, chat: Interaction, _: str) -> None:
        await chat.resume()  # reads the folder again
        for tool in chat.stimulus.tools.values():
            asks = ", needs approval" if tool.needs_approval else ""
            self._display.say(f"{tool.name} ({tool.effect}{asks}): {one_line(tool.description, 100)}", "none")

    async def _help_command(self, _chat: Interaction, _: str) -> None:
        for name, (argument, meaning) in self.meanings().items():
            self._display.say(f"{f'{name} {argument}':<27}{meaning}", "none")


async def _skills(chat: Interaction) -> list[Skill]:
    await chat.resume()
    return await in_thread(chat.stimulus.get_skills)
