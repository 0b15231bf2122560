"""Talking to a Habitat from a terminal. A server is spared what this imports."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Self

from umwelten.channels.terminal.commands import Command
from umwelten.channels.terminal.one_shot import one_shot
from umwelten.channels.terminal.repl import Repl
from umwelten.channels.terminal.seat import Seat
from umwelten.cli import common
from umwelten.core.budget import Budget
from umwelten.core.interaction import Interaction
from umwelten.core.submission import merged
from umwelten.core.task import checked_id
from umwelten.habitat.agents.roster import session_of
from umwelten.habitat.bridge import COMMANDS, Caller, ChannelBridge
from umwelten.habitat.habitat import Habitat, new_session_id
from umwelten.habitat.routing import TERMINAL, Route
from umwelten.habitat.schedules import are_fired, read_schedules
from umwelten.infra.processes import login_name
from umwelten.infra.threads import in_thread


@dataclass(frozen=True)
class Visit:
    """One use of a Habitat from a terminal."""

    habitat: Habitat
    session: str | None
    user: str | None
    budget: Budget | None
    route: Route | None

    @classmethod
    def to(
        cls,
        habitat: Habitat,
        session: str | None,
        user: str | None,
        budget: Budget | None,
        agent: str | None,
        runtime: str | None,
    ) -> Self:
        """Unless a session is named, a sub-agent goes on in its own."""
        route = Route.to(agent, runtime) if agent or runtime else None
        its_own = session_of(habitat.get_agent(route.agent_id), None, True) if route and route.agent_id else None
        return cls(habitat, its_own if session is None else session, user, budget, route)

    async def talk(self, message: str | None, as_json: bool = False) -> bool:
        seat = await self.seat()
        if message is not None:
            await one_shot(seat.open_chat, self.habitat.resume, message, as_json=as_json)
            return True
        await self.mention_schedules()
        repl = Repl(self.habitat.name, seat.open_chat, self.habitat.resume, None, seat.commands, seat.move_to)
        return await repl.run()

    async def seat(self) -> Seat:
        bridge = ChannelBridge(self.habitat)
        session = new_session_id(TERMINAL) if self.session is None else checked_id("A session id", self.session)
        caller = Caller(f"{TERMINAL}:{session}", user_id=self.user or login_name(), is_operator=True)
        if route := self.route:
            await in_thread(lambda: bridge._switch(caller, route))

        async def open_chat() -> Interaction:
            chat = await bridge.conversation(caller)
            chat.budget = merged(chat.budget, self.budget)
            return chat

        def move_to(session_id: str) -> None:
            bridge._terminal_sessions[caller.channel] = checked_id("A session id", session_id)

        return Seat(self.habitat, open_chat, move_to, self._commands(lambda line: bridge.command(caller, line)))

    def _commands(self, run: Callable[[str], Awaitable[str | None]]) -> dict[str, Command]:
        async def onboard(_: str) -> str:
            created = await in_thread(self.habitat._host.directory.onboard)
            return f"Created {', '.join(created)}." if created else f"{self.habitat.work_dir} lacks nothing."

        shared = {name: Command(*COMMANDS[name], run, name == "/reset") for name in COMMANDS if name != "/help"}
        start, onboarding = Command("", "", run, True), Command("", "create the usual files that are missing", onboard)
        return shared | {"/start": start, "/onboard": onboarding}

    async def mention_schedules(self) -> None:
        listing = read_schedules(self.habitat._host.directory)
        for problem in listing.problems:
            common.report(f"{problem}.")
        names = [each.name for each in listing.schedules.values() if not each.disabled]
        if names and not await self.habitat._host.database.read(are_fired):
            common.report(
                f"The schedules ({', '.join(names)}) fire only while `umwelten worker`, `habitat serve` or a bot runs."
            )
