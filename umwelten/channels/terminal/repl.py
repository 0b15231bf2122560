"""A conversation in the terminal."""

import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from pathlib import Path

from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.approving import with_commands
from umwelten.channels.terminal.lines import input_lines
from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.one_shot import Adopter, Opener
from umwelten.channels.terminal.text import harmless, spend_line
from umwelten.channels.terminal.turns import finish_adopted, follow
from umwelten.channels.terminal.view import print_footer
from umwelten.core.compaction import strategies
from umwelten.core.errors import ApprovalRequired, TaskCanceled
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.response import ModelResponse, Spend
from umwelten.core.skills.loading import rendered
from umwelten.core.skills.skill import Skill
from umwelten.core.store import reports
from umwelten.infra.errors import InputError, UmweltenError, one_line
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
    """One that the REPL's owner adds. `run` gets the whole line, and gives what is to be said."""

    argument: str
    meaning: str
    run: Callable[[str], Awaitable[str | None]]
    starts_anew: bool = False


class Repl:
    def __init__(
        self,
        title: str,
        open_chat: Opener,
        adopt: Adopter,
        after_turn: Callable[[ModelResponse], None] | None = None,
        commands: Mapping[str, Command] | None = None,
    ) -> None:
        self._commands = commands or {}
        self._title = title
        self._open_chat = open_chat
        self._adopt = adopt
        self._after_turn = after_turn
        self._chat: Interaction | None = None
        self._console = Console()
        self._errors = Console(stderr=True)
        self._is_typed = sys.stdin.isatty()
        self._all_went_well = True

    async def run(self) -> bool:
        """Talk until the input ends. False if it was piped and a turn failed."""
        await self._finish_adopted()
        if self._is_typed:
            chat = await self._open()
            self._say(f"{self._title} · {chat._answerer()} · session {chat.id}", "bold")
            self._say("Ctrl-C cancels a turn, Alt-Enter starts a new line, /help lists commands.")
            await self._reporting(self._take_up_parked(chat))
        async for line in input_lines():
            if line.split()[0].lower() in ("/exit", "/quit"):
                break
            await self._reporting(self._take(await self._open(), line))
            await self._finish_adopted()
        if self._is_typed and self._chat and await self._chat.history():
            self._say(f"Go on later with --session {self._chat.id}")
        return self._all_went_well

    async def _reporting(self, work: Awaitable[None]) -> None:
        try:
            await work
        except TaskCanceled:
            self._say("Canceled.", "yellow")
            if not self._is_typed:
                raise
        except UmweltenError as error:
            self._all_went_well = self._is_typed
            self._errors.print(Text(harmless(str(error)), "red"), soft_wrap=True)
            if isinstance(error, ApprovalRequired):
                for approval in error.approvals:
                    self._errors.print(Text(with_commands(approval, error.task._host.work_dir)), soft_wrap=True)

    async def _open(self) -> Interaction:
        self._chat = self._chat or await self._open_chat()
        return self._chat

    async def _take_up_parked(self, chat: Interaction) -> None:
        await chat.resume()
        await self._finish_adopted()
        host = await chat._host()
        for task in await host.database.read(reports.parked):
            if task.session_id == chat.id:
                self._say(f"> {one_line(task.prompt, 200)}")
                await self._follow(TaskHandle(host, task.id))
            elif host.work_dir:
                self._say(f"Task {task.id} in session {task.session_id} waits for {task.waiting_for}.", "yellow")

    async def _take(self, chat: Interaction, line: str) -> None:
        """`/tmp is full` is a message, and `/tols` a mistyped command."""
        word, rest = [*line.split(maxsplit=1), ""][:2]
        skills = await self._skills(chat) if word.startswith("/") else []
        if word.lower() in COMMANDS:
            await getattr(self, f"_{word.lower()[1:]}_command")(chat, rest)
        elif command := self._commands.get(word.lower()):
            self._say(await command.run(line) or "", "none")
            self._chat = None if command.starts_anew else self._chat
        elif skill := next((each for each in skills if each.user_invocable and f"/{each.name}" == word), None):
            await self._follow(chat._send(rendered(skill, rest), {}, chat._output, skill=skill.name))
        elif re.fullmatch(r"/[A-Za-z]+", line):
            self._say(f"There is no command {word}.", "yellow")
            await self._help_command(chat, "")
        else:
            await self._follow(chat.send(line))

    async def _follow(self, task: TaskHandle | Awaitable[TaskHandle]) -> None:
        response = await follow(task, self._console, show_text=True)
        print_footer(self._console, response, with_spend=True)
        if self._after_turn:
            self._after_turn(response)
        self._console.print()

    async def _attach_command(self, chat: Interaction, path: str) -> None:
        if not path:
            raise InputError("/attach needs the path of a file")
        # A terminal quotes or escapes a path that is dragged onto it.
        await chat.add_attachment_from_path(path if Path(path).exists() else path.strip("'\"").replace("\\ ", " "))  # noqa: ASYNC240
        self._say("It goes with your next message.")

    async def _compact_command(self, chat: Interaction, strategy: str) -> None:
        if strategy == "help":
            for name, function in strategies().items():
                self._say(f"{name}: {one_line(function.__doc__ or '', 100)}", "none")
            return
        response = await follow(chat._compact(strategy or None, None), self._console, show_text=False)
        print_markdown(self._console, response.content or "There is nothing to compact.")
        self._say(spend_line(response.metadata.token_usage, response.metadata.cost))

    async def _context_command(self, chat: Interaction, _: str) -> None:
        messages = await chat.history()
        spend = sum((Spend(usage=task.token_usage, cost=task.cost) for task in await chat.tasks()), Spend())
        size = f"{len(messages):,} messages, {sum(len(each.content) for each in messages):,} characters"
        compacted = next((each.compaction.start for each in reversed(messages) if each.compaction), 0)
        size += f", the first {compacted:,} compacted" if compacted else ""
        self._say(f"{size} · {spend_line(spend.usage, spend.cost)}", "none")

    async def _fork_command(self, chat: Interaction, count: str) -> None:
        if count and not re.fullmatch(r"-?[0-9]{1,9}", count):
            raise InputError(f'/fork takes a number of messages, as /history shows them, not "{count}"')
        self._chat = await chat.fork(int(count) if count else None)
        self._say(f"This is now session {self._chat.id}. Session {chat.id} stays as it was.")

    async def _history_command(self, chat: Interaction, _: str) -> None:
        for number, message in enumerate(await chat.history(), 1):
            named = [each.name for each in message.attachments] + [call.name for call in message.tool_calls]
            self._say(f"{number:>3} {message.role}: {one_line(' '.join([*named, message.content]), 100)}", "none")

    async def _skills_command(self, chat: Interaction, _: str) -> None:
        lines = [f"{each.name}: {one_line(each.description, 100)}" for each in await self._skills(chat)]
        self._say("\n".join(lines) or "There are no skills.", "none")

    async def _tools_command(self, chat: Interaction, _: str) -> None:
        await chat.resume()  # reads the folder again
        for tool in chat.stimulus.tools.values():
            asks = ", needs approval" if tool.needs_approval else ""
            self._say(f"{tool.name} ({tool.effect}{asks}): {one_line(tool.description, 100)}", "none")

    async def _help_command(self, _chat: Interaction, _: str) -> None:
        added = {name: (each.argument, each.meaning) for name, each in self._commands.items() if each.meaning}
        for name, (argument, meaning) in (added | COMMANDS).items():
            self._say(f"{f'{name} {argument}':<27}{meaning}", "none")

    async def _skills(self, chat: Interaction) -> list[Skill]:
        await chat.resume()
        return await in_thread(chat.stimulus.get_skills)

    async def _finish_adopted(self) -> None:
        try:
            await finish_adopted(await self._adopt(), self._console)
        except TaskCanceled as error:
            self._say(f"{error}.", "yellow")

    def _say(self, line: str, style: str = "dim") -> None:
        self._console.print(Text(harmless(line), style), soft_wrap=True)
