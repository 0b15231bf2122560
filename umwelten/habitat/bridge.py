"""ChannelBridge: the one way in for every channel. It finds the session and the agent, and knows the commands."""

import re
import time
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

from umwelten.core.attachments import File, attachment
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction, TurnOptions
from umwelten.core.reply import ChatAddress
from umwelten.core.store import history, sessions
from umwelten.core.task import checked_id
from umwelten.habitat import routing
from umwelten.habitat.agents.roster import MAIN
from umwelten.habitat.conversation import Conversation
from umwelten.habitat.habitat import Habitat, new_session_id
from umwelten.habitat.model_choice import vision_model
from umwelten.habitat.routing import TERMINAL, Route
from umwelten.habitat.runtimes.running import find_runtime
from umwelten.habitat.threads import session_for
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.json_files import editing_json, read_json_object
from umwelten.infra.threads import in_thread

COMMANDS = {
    "/reset": ("", "start a new conversation; so does /start"),
    "/agents": ("", "list the sub-agents"),
    "/switch": ("ID|main [RUNTIME]", "have another agent answer here"),
    "/switch-claude": ("ID", "have Claude Code answer here, in that agent's project"),
    "/status": ("", "show who answers here"),
    "/help": ("", "list the commands"),
}
# A chat's id is only a number, so its session has the platform in front. All who are in it share that.
_NUMBERED = ("discord", "telegram")


@dataclass(frozen=True)
class Caller:
    """Who speaks, and where.

    Args:
        channel: The platform and its id for the conversation, such as `discord:42` or `web:thread-1`.
        parent: The channel that a thread belongs to, whose route it has unless it has its own.
        agent: The sub-agent that answers, whatever the channel's route is.
        chain: The remote agents through which the message has come.
    """

    channel: str
    _: KW_ONLY
    user_id: str | None = None
    display_name: str | None = None
    parent: str | None = None
    is_operator: bool = False
    agent: str | None = None
    chain: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[\w-]+:.+", checked_id("A channel", self.channel)):
            raise InputError(
                f'A channel is written platform:id, such as discord:42, not "{one_line(self.channel, 60)}"'
            )

    @property
    def platform(self) -> str:
        return self.channel.partition(":")[0]


class ChannelBridge:
    def __init__(self, habitat: Habitat) -> None:
        self._habitat, self._directory = habitat, habitat._host.directory
        # What is switched or reset in a terminal lasts for that visit, and leaves no file behind.
        self._terminal_routes: dict[str, Route] = {}
        self._terminal_sessions: dict[str, str] = {}

    async def handle_message(
        self,
        caller: Caller,
        text: str,
        *,
        attachments: Sequence[File] = (),
        message_id: str | None = None,
        run_id: str | None = None,
        prepare: Callable[[Interaction], None] | None = None,
    ) -> str | TaskHandle:
        """The reply to a command, or else the Task that answers. A repeated `message_id` gives the same Task.

        `prepare` is called on a thread with the conversation, just before the message is sent to it.
        """
        if (reply := await self.command(caller, text)) is not None:
            return reply
        return await self._send(caller, text, attachments, message_id, run_id=run_id, prepare=prepare)

    async def conversation(self, caller: Caller) -> Interaction:
        """The channel's current conversation. It follows the channel's route from turn to turn."""
        return await self._conversation(caller)

    async def command(self, caller: Caller, text: str) -> str | None:
        """The reply to a slash command. None for any other text, such as `/tmp is full`."""
        word, *arguments = text.split() or [""]
        match word.lower().partition("@")[0], arguments:  # in a group, Telegram adds the bot's name
            case "/reset" | "/start", _:
                await in_thread(lambda: self._reset(caller))
                return "This is a new conversation. The last one is kept."
            case "/agents", _:
                listed = [f"{each.id}: {each.title}" for each in self._habitat.get_agents()]
                return "\n".join(listed) or "There are no sub-agents."
            case "/switch" | "/switch-claude", _ if not caller.is_operator:
                return "Only an operator can change who answers here."
            case "/switch", [agent, *runtime] if len(runtime) < 2:
                return await in_thread(lambda: self._switched(caller, Route.to(agent, *runtime)))
            case "/switch-claude", [agent]:
                return await in_thread(lambda: self._switched(caller, Route.to(agent, "claude-sdk")))
            case "/switch" | "/switch-claude" as name, _:
                return f"Write it as {name} {COMMANDS[name][0]}."
            case "/status", _:
                return await self._status(caller)
            case "/help", _:
                return "\n".join(f"{f'{name} {given}'.strip()}: {does}" for name, (given, does) in COMMANDS.items())
        return None

    async def _send(
        self,
        caller: Caller,
        text: str,
        attachments: Sequence[File],
        message_id: str | None,
        *,
        run_id: str | None = None,
        prepare: Callable[[Interaction], None] | None = None,
        reply_to: ChatAddress | None = None,
    ) -> TaskHandle:
        chat = await self._conversation(caller)
        chat._is_for_one_message, chat._reply_to = True, reply_to
        files = await in_thread(lambda: list(map(attachment, attachments))) if attachments else []
        if prepare:
            await in_thread(lambda: prepare(chat))
        if any(each.media_type.startswith("image/") for each in files):
            chat.model = vision_model(self._directory) or chat.model
        # A platform numbers the messages of each chat anew.
        unique = message_id and f"{caller.channel}:{message_id}" if caller.platform in _NUMBERED else message_id
        options = TurnOptions(attachments=files, message_id=unique, run_id=run_id)
        return await chat.send(text, **options)

    def _switch(self, caller: Caller, route: Route) -> Route:
        route = Route(route.agent_id and self._habitat.get_agent(route.agent_id).id, route.runtime)
        if route.runtime:
            find_runtime(self._habitat._host.offering().runtimes, route.runtime)
        if caller.platform == TERMINAL:
            self._terminal_routes[caller.channel] = route
        else:
            routing.bind(self._directory, caller.channel, route)
        return route

    def _switched(self, caller: Caller, route: Route) -> str:
        try:
            return f"Now {_described(self._switch(caller, route))} answers here."
        except ConfigError as error:
            return f"{error}."

    async def _conversation(self, caller: Caller) -> Conversation:
        def route() -> Route:
            known = Route(caller.agent) if caller.agent else self._terminal_routes.get(caller.channel)
            return known or routing.route_for(self._directory, caller.channel, caller.parent)

        session_id = await in_thread(lambda: self._session_of(caller))
        chat = await self._habitat._converse(session_id, caller.user_id, caller.platform, route, caller.is_operator)
        chat._speaker, chat._chain = caller.display_name or caller.user_id, caller.chain
        chat._context_id = None if caller.platform in (*_NUMBERED, TERMINAL) else caller.channel.partition(":")[2]
        return chat

    async def _status(self, caller: Caller) -> str:
        chat = await self._conversation(caller)
        count = await self._habitat._host.database.read(history.length, chat.id)
        return f"{self._habitat.name} · {chat._answerer()} · session {chat.id}, with {count:,} messages"

    def _session_of(self, caller: Caller) -> str:
        if caller.platform == TERMINAL:
            return self._terminal_sessions.get(caller.channel, self._first_session(caller))
        return str(read_json_object(self._pointer(caller)).get("sessionId") or self._first_session(caller))

    def _rewind(self, caller: Caller, task_id: str) -> None:
        """Go on in a copy of the session from before that Task's message, unless others have spoken in it."""
        session_id, copy_id = self._session_of(caller), self._next_session(caller)
        with self._habitat._host.database.transaction("write") as tx:
            at = history.beginning_of(tx, session_id, task_id)
            if at is None or sessions.users_of(tx, session_id) - {caller.user_id}:
                return
            sessions.fork(tx, session_id, copy_id, caller.platform, at)
        self._point_at(caller, copy_id)

    def _reset(self, caller: Caller) -> None:
        if caller.platform == TERMINAL:
            self._terminal_sessions[caller.channel] = new_session_id(TERMINAL)
        else:
            self._point_at(caller, self._next_session(caller))

    def _next_session(self, caller: Caller) -> str:
        return f"{self._first_session(caller)[:180]}-{time.time_ns() // 10**6}"

    def _point_at(self, caller: Caller, session_id: str) -> None:
        with editing_json(self._pointer(caller)) as pointer:
            pointer["sessionId"] = session_id

    def _pointer(self, caller: Caller) -> Path:
        return self._directory.sessions / file_name_for(self._first_session(caller)) / "current.json"

    def _first_session(self, caller: Caller) -> str:
        platform, _, name = caller.channel.partition(":")
        if platform in _NUMBERED:
            return f"{platform}-{name}"
        if platform in (TERMINAL, "schedule") and caller.is_operator:
            return name
        return session_for(self._directory, name, caller.user_id, caller.is_operator)


def _described(route: Route) -> str:
    return (route.agent_id or f"the {MAIN} agent") + (f" on {route.runtime}" if route.runtime else "")
