"""Giving a Discord channel to a sub-agent, with a pinned card that says so."""

import contextlib
import secrets
from dataclasses import replace

import discord

from umwelten.channels.bots.desk import Desk
from umwelten.channels.bots.outlet import NotSent, Refused
from umwelten.channels.discord.outlet import DiscordOutlet, explained
from umwelten.core.reply import ChatAddress
from umwelten.habitat import routing
from umwelten.habitat.agents.roster import MAIN, find_agent
from umwelten.habitat.bridge import Caller
from umwelten.habitat.routing import Route
from umwelten.infra.errors import InputError
from umwelten.infra.settings import switch
from umwelten.infra.threads import in_thread


class Binding:
    """A method that gives text gives the reply to its command."""

    def __init__(self, desk: Desk, outlet: DiscordOutlet) -> None:
        self._bridge, self._outlet, self._directory = desk.bridge, outlet, desk.host.directory

    async def bind(self, caller: Caller, agent_id: str | None, runtime: str | None) -> str:
        await in_thread(lambda: self._bridge._switch(caller, Route.to(agent_id, runtime)))
        card = await in_thread(lambda: self._card_text(caller))
        try:
            await self._pin(ChatAddress(channel=caller.channel), card)
        except NotSent as error:
            return f"{card} Its card could not be pinned: {error}."
        return card

    async def update_card(self, caller: Caller) -> None:
        """If the channel has one."""
        if await in_thread(lambda: routing.card_of(self._directory, caller.channel)):
            with contextlib.suppress(NotSent):
                await self._pin(ChatAddress(channel=caller.channel), await in_thread(lambda: self._card_text(caller)))

    async def set_runtime(self, caller: Caller, runtime: str) -> str:
        route = await in_thread(lambda: routing.route_for(self._directory, caller.channel, caller.parent))
        return await self.bind(caller, route.agent_id, runtime)

    async def unbind(self, caller: Caller) -> str:
        card = await in_thread(lambda: routing.card_of(self._directory, caller.channel))
        if not await in_thread(lambda: routing.unbind(self._directory, caller.channel)):
            return "This channel has no agent of its own."
        if card:
            with contextlib.suppress(NotSent):
                await self._outlet.delete(ChatAddress(channel=caller.channel), card)
        return "This channel has no agent of its own any more."

    async def check(self) -> str:
        problems = await in_thread(lambda: routing.broken_routes(self._directory))
        return "\n".join(problems) or "routing.json is in order. It is read anew for every message."

    async def provision(self, caller: Caller, guild: discord.Guild | None, agent_id: str, name: str) -> str:
        if not switch(self._directory.environ(), "DISCORD_AUTO_CHANNELS", False):
            raise InputError("Making channels is off; start the bot with DISCORD_AUTO_CHANNELS=1")
        if guild is None:
            raise InputError("Channels can be made only in a server")
        agent = find_agent(self._directory.config(), agent_id)
        with explained():
            channel = await guild.create_text_channel(name)
        card = await self.bind(replace(caller, channel=f"discord:{channel.id}", parent=None), agent.id, None)
        return f"There is now a channel #{channel.name}. {card.replace('in this channel', 'in it')}"

    def _card_text(self, caller: Caller) -> str:
        route = routing.route_for(self._directory, caller.channel, caller.parent)
        who = (route.agent_id or f"The {MAIN} agent") + (f" on {route.runtime}" if route.runtime else "")
        is_shy = routing.needs_mention(self._directory, caller.channel)
        return f"{who} answers {'mentions' if is_shy else 'every message'} in this channel."

    async def _pin(self, to: ChatAddress, text: str) -> None:
        part = self._outlet.parts(text, is_markdown=False)[0]
        if card := await in_thread(lambda: routing.card_of(self._directory, to.channel)):
            with contextlib.suppress(Refused):  # somebody has deleted it
                return await self._outlet.edit(to, card, part)
        card = await self._outlet.post(to, part, secrets.token_hex())
        await in_thread(lambda: routing.annotate(self._directory, to.channel, infoMessageId=card))
        with explained():
            return await self._outlet.channel(to).get_partial_message(int(card)).pin()
