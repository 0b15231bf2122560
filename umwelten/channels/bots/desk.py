"""The Desk: what a bot does with a message or a pressed button, whichever platform it came from."""

import asyncio
import contextlib
import logging
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from umwelten.channels.bots import cards, uploads
from umwelten.channels.bots.notices import Notices
from umwelten.channels.bots.outlet import NotSent, Outlet
from umwelten.channels.bots.pairing import Pairing
from umwelten.core.handle import TaskHandle
from umwelten.core.reply import ChatAddress
from umwelten.core.store import records, replies
from umwelten.core.store.rows import TASKS
from umwelten.core.store.tables import TaskRow
from umwelten.core.task import OPEN_STATES
from umwelten.habitat import bridge, routing
from umwelten.habitat.bridge import Caller, ChannelBridge
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import ConfigError, InputError, ServiceError, UmweltenError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

COMMANDS = bridge.COMMANDS | {
    "/stop": ("", "stop what I am doing for you here"),
    "/pair": ("CODE", "let somebody in, if you are an operator"),
}
# Longer than either platform keeps a message that it might deliver again.
SEEN_SECONDS = 8 * 86400
REFUSAL_SECONDS = 60
QUOTED_CHARS = 2000
BROKEN = "Something went wrong here, and the message was not taken. The bot's log has the cause."


@dataclass(frozen=True)
class Speaker:
    id: str
    """Such as `telegram:42`."""
    name: str
    channel: str
    parent: str | None = None


@dataclass(frozen=True)
class Incoming:
    id: str
    """No other message to this bot has it."""
    speaker: Speaker
    address: ChatAddress
    text: str
    attention: Literal["addressed", "followed", "overheard"]
    """Whether it names the bot, only belongs to a conversation with it, or neither."""
    quote: str = ""
    files: Sequence[uploads.Upload] = ()

    @property
    def is_command(self) -> bool:
        return not self.files and is_command(self.text)

    @property
    def is_empty(self) -> bool:
        return not (self.text or self.files or self.quote)


def is_command(text: str) -> bool:
    return (text.split() or [""])[0].lower().partition("@")[0] in (*COMMANDS, "/start")


class Desk:
    def __init__(self, habitat: Habitat, outlet: Outlet, say: Callable[[str], None]) -> None:
        self.host, self.bridge, self.pairing = habitat._host, ChannelBridge(habitat), Pairing(habitat._host)
        self.notices, self._outlet, self._say = Notices(self.host.database, outlet), outlet, say
        self.after_switch: Callable[[Caller], Awaitable[None]] | None = None

    async def receive(self, incoming: Incoming, place: Callable[[], Awaitable[Incoming]] | None = None) -> None:
        """Make its Task, or say why there is none. `place` may move a message that will be answered, to a thread."""
        caller = None
        try:
            if not await self._is_for_us(incoming) or await self.host.database.read(records.get, "seen", incoming.id):
                return
            if caller := await self.caller_for(incoming.speaker):
                incoming = await place() if place else incoming
                moved = replace(caller, channel=incoming.speaker.channel, parent=incoming.speaker.parent)
                notice = await self._answer(incoming, moved)
            else:
                notice = await self._turn_away(incoming)
        except Exception as error:
            notice = self.explain(error, is_known=caller is not None)
            notice = notice if caller or incoming.attention == "addressed" else ""
        if notice:
            await self.notices.send(incoming.address, notice, incoming.id)
        with contextlib.suppress(UmweltenError):  # a Task is known by its message's id even so
            await self.host.database.jot(records.put, "seen", incoming.id, True, SEEN_SECONDS)

    async def caller_for(self, speaker: Speaker) -> Caller | None:
        """None for a stranger."""
        role = await in_thread(lambda: self.pairing.role_of(speaker.id, speaker.channel, speaker.parent))
        if role is None:
            return None
        name, is_operator = speaker.name, role == "operator"
        return Caller(
            speaker.channel, user_id=speaker.id, display_name=name, parent=speaker.parent, is_operator=is_operator
        )

    async def refusal_for(self, speaker: Speaker) -> str:
        name = one_line(speaker.name, 64)
        code = await in_thread(lambda: self.pairing.code_for(speaker.id, name, speaker.channel)) or speaker.id
        self._say(f"{name} ({speaker.id}) asks to be let in: {self.pairing.command_for(code)}")
        return (
            f"I answer only people who have been paired with me. Your code is {code}\n\n"
            f"My owner can let you in with:\numwelten habitat pairing approve {code}"
        )

    async def command(self, caller: Caller, text: str) -> str:
        word, *arguments = text.split()
        match word.lower().partition("@")[0]:
            case "/help":
                return "\n".join(f"{f'{name} {given}'.strip()}: {does}" for name, (given, does) in COMMANDS.items())
            case "/stop":
                return await self._stop(caller)
            case "/pair" if not caller.is_operator:
                return "Only an operator can let somebody in."
            case "/pair":
                if not arguments:
                    return "Write it as /pair CODE."
                return await in_thread(lambda: self.pairing.approve(" ".join(arguments)))
            case "/status":
                role = "an operator" if caller.is_operator else "a user"
                status = await self.bridge.command(caller, text)
                return f"{status}\nThis chat is {caller.channel}, and you are {caller.user_id}, {role}."
            case "/reset" | "/start":  # no later message would reach that conversation, to deny its calls
                await self._cancel(caller, lambda task: task.state == "input-required" and _is_of(caller, task))
        reply = await self.bridge.command(caller, text)
        if self.after_switch and caller.is_operator and word.lower().startswith("/switch"):
            await self.after_switch(caller)
        return reply or ""

    async def press(self, speaker: Speaker, data: str) -> str | None:
        """Gives why nothing was done, for the presser's eyes only."""
        caller = None
        try:
            press, caller = cards.Press.read(data), await self.caller_for(speaker)
            task = await self.host.database.read(TASKS.find, press.task_id) if press else None
            if not (press and task):
                return "This button no longer does anything."
            if not (caller and (caller.is_operator or caller.user_id == task.user_id)):
                return "Only the person who asked, or an operator, can press this."
            handle = TaskHandle(self.host, task.id)
            if press.action == cards.STOP:
                await handle.cancel()
                return None if task.state in OPEN_STATES else "That has ended already."
            decide = handle.approve if press.action == cards.APPROVE else handle.deny
            asked = [each for each in (await handle.describe()).approvals if each.id == press.approval_id]
            return None if asked and await decide(asked[0], by=speaker.id) else "That has been decided already."
        except Exception as error:
            return self.explain(error, is_known=caller is not None)

    async def greet_the_newly_paired(self, platform: str) -> None:
        for person in await in_thread(lambda: self.pairing.take_newly_paired(platform)):
            greeting = f"{person.name} is paired now. Send me a message, or /help."
            await self.notices.send(ChatAddress(channel=str(person.channel)), greeting, f"paired {person.code}")

    def explain(self, error: Exception, *, is_known: bool) -> str:
        """A fault of the Habitat's names its files, which is not for strangers."""
        if not isinstance(error, UmweltenError):
            log.error("A message broke the bot's handling of it", exc_info=error)
            return BROKEN
        if isinstance(error, ConfigError | ServiceError):
            log.warning("%s", error)
        return masked(f"{str(error).rstrip('.')}.") if is_known else BROKEN

    async def _is_for_us(self, incoming: Incoming) -> bool:
        speaker, directory = incoming.speaker, self.host.directory
        return incoming.attention != "overheard" or not await in_thread(
            lambda: routing.needs_mention(directory, speaker.channel, speaker.parent)
        )

    async def _turn_away(self, incoming: Incoming) -> str:
        speaker = incoming.speaker
        is_due = incoming.attention == "addressed" and await self.host.database.jot(
            records.put_if_new, "refused", f"{speaker.id} {speaker.channel}", True, REFUSAL_SECONDS
        )
        return await self.refusal_for(speaker) if is_due else ""

    async def _answer(self, incoming: Incoming, caller: Caller) -> str:
        if incoming.is_command:
            return await self.command(caller, incoming.text)
        if incoming.is_empty:
            raise InputError("There is nothing in that for me to read. Send text or a file")
        await asyncio.gather(self._acknowledge(incoming.address), self._submit(incoming, caller))
        return ""

    async def _acknowledge(self, to: ChatAddress) -> None:
        with contextlib.suppress(NotSent):
            await self._outlet.show_typing(to)

    async def _submit(self, incoming: Incoming, caller: Caller) -> None:
        taken = []
        if incoming.files:
            session = await in_thread(lambda: self.bridge._session_of(caller))
            folder = self.host.directory.sessions / file_name_for(session) / "media"
            taken = await uploads.take(incoming.files, folder, self._outlet.most_bytes_in)
        quote = "\n".join(f"> {line}" for line in incoming.quote[:QUOTED_CHARS].splitlines())
        text = "\n\n".join(filter(None, [quote, incoming.text, "\n".join(each.note for each in taken)]))
        shown = [each.attachment for each in taken if each.attachment]
        await self.bridge._send(caller, text, shown, incoming.id, reply_to=incoming.address)

    async def _stop(self, caller: Caller) -> str:
        has_stopped = await self._cancel(caller, lambda task: caller.is_operator or _is_of(caller, task))
        return "" if has_stopped else "Nothing of yours is running here."

    async def _cancel(self, caller: Caller, is_meant: Callable[[TaskRow], bool]) -> bool:
        """Each Task says for itself that it has stopped."""
        owed = await self.host.database.read(replies.owed_to, caller.channel)
        meant = [each for each in owed if each.state in OPEN_STATES and is_meant(each)]
        for task in reversed(meant):  # or the next in line would begin
            await TaskHandle(self.host, task.id).cancel()
        return bool(meant)


def _is_of(caller: Caller, task: TaskRow) -> bool:
    return task.user_id == caller.user_id
