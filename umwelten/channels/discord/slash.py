"""Discord's slash commands. Only whoever gave one sees its reply."""

import contextlib
import logging
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any

import discord
from discord import app_commands

from umwelten.channels.bots.desk import COMMANDS, Desk
from umwelten.channels.bots.outlet import NotSent
from umwelten.channels.discord import reading
from umwelten.channels.discord.binding import Binding
from umwelten.channels.discord.outlet import DiscordOutlet, explained
from umwelten.habitat.agents.roster import MAIN
from umwelten.habitat.bridge import Caller
from umwelten.infra.errors import ConfigError, UmweltenError, one_line
from umwelten.infra.masking import masked

log = logging.getLogger(__name__)

MOST_CHOICES = 25
_CHANNELS, _ADMINISTRATOR = discord.Permissions(manage_channels=True), discord.Permissions(administrator=True)

Use = discord.Interaction[discord.Client]
Handler = Callable[..., Awaitable[None]]


class SlashCommands:
    def __init__(self, desk: Desk, outlet: DiscordOutlet, guild: str | None) -> None:
        if guild and not guild.strip().isdecimal():
            raise ConfigError(f'A Discord server\'s id is a number, not "{one_line(guild, 40)}"; see Copy Server ID')
        self._desk, self._outlet, self._binding = desk, outlet, Binding(desk, outlet)
        desk.after_switch = self._binding.update_card
        self._guild = discord.Object(int(guild)) if guild else None
        self._tree = app_commands.CommandTree(outlet.client)
        self._add_the_usual()
        self._add_those_for_routing()

    async def register(self) -> None:
        if self._guild:
            self._tree.copy_global_to(guild=self._guild)
        try:
            with explained():
                await self._tree.sync(guild=self._guild)
        except NotSent as error:
            log.warning("The slash commands are not registered, and can be typed after a mention: %s", error)

    async def tell_privately(self, use: Use, text: str) -> None:
        for part in self._outlet.parts(masked(text), is_markdown=False):
            with contextlib.suppress(NotSent), explained():
                await use.followup.send(part.marked_up, ephemeral=True, suppress_embeds=True)

    def _add_the_usual(self) -> None:
        async def as_text(use: Use, *words: str | None) -> None:
            text = " ".join(filter(None, [f"/{use.command.name}" if use.command else None, *words]))
            await self._answer(use, lambda caller: self._desk.command(caller, text))

        async def bare(use: Use) -> None:
            await as_text(use)

        async def switch(use: Use, agent_id: str, runtime: str | None = None) -> None:
            await as_text(use, agent_id, runtime)

        async def switch_claude(use: Use, agent_id: str) -> None:
            await as_text(use, agent_id)

        async def pair(use: Use, code: str) -> None:
            await as_text(use, code)

        taking: dict[str, Handler] = {"/switch": switch, "/switch-claude": switch_claude, "/pair": pair}
        for name, (_, does) in (COMMANDS | {"/start": ("", "start a new conversation")}).items():
            self._add(name[1:], does[0].upper() + does[1:], taking.get(name, bare))

    def _add_those_for_routing(self) -> None:
        binding = self._binding

        async def bind(use: Use, agent_id: str, runtime: str | None = None) -> None:
            await self._answer(use, lambda caller: binding.bind(caller, agent_id, runtime), _CHANNELS)

        async def unbind(use: Use) -> None:
            await self._answer(use, binding.unbind, _CHANNELS)

        async def set_runtime(use: Use, runtime: str) -> None:
            await self._answer(use, lambda caller: binding.set_runtime(caller, runtime), _CHANNELS)

        async def reload(use: Use) -> None:
            await self._answer(use, lambda _: binding.check(), _ADMINISTRATOR)

        async def provision(use: Use, agent_id: str, channel_name: str) -> None:
            await self._answer(
                use, lambda caller: binding.provision(caller, use.guild, agent_id, channel_name), _ADMINISTRATOR
            )

        self._add("bind-agent", "Give this channel to a sub-agent, and pin a card that says so", bind, _CHANNELS)
        self._add("unbind-agent", "Take this channel from its sub-agent", unbind, _CHANNELS)
        self._add("set-agent-runtime", "Choose what runs this channel's agent", set_runtime, _CHANNELS)
        self._add("reload-routing", "Check routing.json", reload, _ADMINISTRATOR)
        self._add("provision", "Make a channel for a sub-agent", provision, _ADMINISTRATOR)

    def _add(self, name: str, does: str, handler: Handler, needs: discord.Permissions | None = None) -> None:
        command = self._tree.command(name=name, description=does)(handler)  # type: ignore[arg-type, var-annotated]
        command.default_permissions, command.guild_only = needs, needs is not None
        if command.get_parameter("agent_id"):
            command.autocomplete("agent_id")(self._suggesting_agents())

    def _suggesting_agents(self) -> Callable[[Use, str], Coroutine[Any, Any, list[app_commands.Choice[str]]]]:
        async def suggest(use: Use, typed: str) -> list[app_commands.Choice[str]]:
            names = []
            with contextlib.suppress(UmweltenError):
                if await self._desk.caller_for(reading.speaker_of(use.user, use.channel_id, use.channel)):
                    names = [MAIN, *(each.id for each in self._desk.host.directory.config().agents)]
            fitting = [each for each in names if typed.lower() in each.lower() and len(each) <= 100]
            return [app_commands.Choice(name=each, value=each) for each in fitting[:MOST_CHOICES]]

        return suggest

    async def _answer(
        self, use: Use, work: Callable[[Caller], Awaitable[str]], needs: discord.Permissions | None = None
    ) -> None:
        """Anybody can add a bot to a server of their own, so Discord's permissions alone prove nothing."""
        speaker, caller = reading.speaker_of(use.user, use.channel_id, use.channel), None
        try:
            with explained():
                await use.response.defer(ephemeral=True, thinking=True)
            if (caller := await self._desk.caller_for(speaker)) is None:
                reply = await self._desk.refusal_for(speaker)
            elif needs and not (caller.is_operator and (use.permissions.administrator or use.permissions >= needs)):
                permission = "Administrator" if needs.administrator else "Manage Channels"
                reply = f"Only an operator who has the permission {permission} can do that."
            else:
                reply = await work(caller)
        except Exception as error:
            reply = self._desk.explain(error, is_known=caller is not None)
        await self.tell_privately(use, reply or "Done.")
