"""The gateway. Discord delivers nothing twice, so what was said while the bot was away is fetched from its channels."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import replace
from typing import Any

import discord
import yarl

from umwelten.channels.bots.desk import Desk, Incoming
from umwelten.channels.bots.outlet import BadToken, NotSent, Refused
from umwelten.channels.discord import reading
from umwelten.channels.discord.outlet import DiscordOutlet, explained
from umwelten.channels.discord.slash import SlashCommands
from umwelten.core.reply import ChatAddress
from umwelten.core.store import records
from umwelten.habitat import routing
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.settings import switch
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

WATCHED_SECONDS = 7 * 86400
MOST_WATCHED = 1000
MOST_MISSED = 25
_WATCHED, _JOINED = "discord-watched", "discord-joined"
_HAS_A_THREAD, _BAD_TOKEN = 160004, 4004


def new_listener(desk: Desk, outlet: DiscordOutlet, guild: str | None) -> "DiscordListener":
    return DiscordListener(desk, outlet, guild)


class DiscordListener:
    def __init__(self, desk: Desk, outlet: DiscordOutlet, guild: str | None) -> None:
        self._desk, self._client, self._database = desk, outlet.client, desk.host.database
        environ = desk.host.directory.environ()
        self._slash = SlashCommands(desk, outlet, guild or environ.get("DISCORD_GUILD_ID"))
        self._backfills = switch(environ, "DISCORD_BACKFILL_ON_START", True)
        self._behind: dict[int, int] = {}
        """By channel, the last message that was dealt with, until those after it have been fetched."""
        self._watched: set[int] = set()
        self._is_ready = asyncio.Event()
        self._turns: weakref.WeakValueDictionary[int, asyncio.Lock] = weakref.WeakValueDictionary()
        self._working: set[asyncio.Task[None]] = set()
        self._is_listening = True

    async def listen(self, ready: Callable[[str], None]) -> None:
        """The connection is left to close with the Outlet, through which the last answers still have to go."""
        client, announcements = self._client, [ready]

        @client.event
        async def on_connect() -> None:
            self._is_ready.clear()

        @client.event
        async def on_ready() -> None:
            self._begin(self._look_back(announcements.pop() if announcements else lambda _: None))

        @client.event
        async def on_message(message: discord.Message) -> None:
            self._begin(self._hear(message))

        @client.event
        async def on_interaction(interaction: discord.Interaction) -> None:
            if interaction.type == discord.InteractionType.component:
                self._begin(self._pressed(interaction))

        await self._slash.register()
        with explained():
            discord.gateway.DiscordWebSocket.DEFAULT_GATEWAY = yarl.URL((await client.http.get_bot_gateway())[1])
        try:
            await client.connect()
        except discord.PrivilegedIntentsRequired:
            raise ConfigError("Turn on Message Content Intent on the Bot page of Discord's developer portal") from None
        except discord.ConnectionClosed as error:
            raise (BadToken if error.code == _BAD_TOKEN else Refused)(f"it hung up with {error.code}") from None
        finally:
            self._is_listening = False
            for each in self._working:
                each.cancel()
            await asyncio.gather(*self._working, return_exceptions=True)

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._working.discard(task)
            if not task.cancelled() and isinstance(error := task.exception(), Exception):
                self._desk.explain(error, is_known=False)

        if self._is_listening:
            self._working.add(task := asyncio.create_task(work))
            task.add_done_callback(ended)
        else:
            work.close()

    async def _look_back(self, ready: Callable[[str], None]) -> None:
        try:
            marks = dict(await self._database.read(records.all_of, _WATCHED, MOST_WATCHED))
            self._watched, self._behind = set(marks), marks if self._backfills else {}
        finally:
            self._is_ready.set()
        ready(str(self._client.user))
        for channel_id in list(self._behind):
            async with self._turn_in(channel_id):
                await self._catch_up(channel_id)

    async def _hear(self, message: discord.Message) -> None:
        if not message.author.bot:
            async with self._turn_in(message.channel.id):
                await self._is_ready.wait()
                await self._catch_up(message.channel.id)
                await self._take(message)

    def _turn_in(self, channel_id: int) -> asyncio.Lock:
        return self._turns.setdefault(channel_id, asyncio.Lock())

    async def _catch_up(self, channel_id: int) -> None:
        if (mark := self._behind.pop(channel_id, None)) is None:
            return
        try:
            with explained():
                channel = self._client.get_channel(channel_id) or await self._client.fetch_channel(channel_id)
                assert isinstance(channel, discord.abc.Messageable)
                latest = [each async for each in channel.history(limit=MOST_MISSED) if each.id > mark]
        except NotSent as error:
            log.warning("What was said in discord:%s while the bot was away cannot be read: %s", channel_id, error)
            return
        for message in reversed(latest):
            await self._take(message)

    async def _take(self, message: discord.Message) -> None:
        channel: object = message.channel
        if isinstance(channel, discord.PartialMessageable):  # such as a thread that has just been woken
            with contextlib.suppress(NotSent), explained():
                channel = await self._client.fetch_channel(message.channel.id)
        is_thread, me = isinstance(channel, discord.Thread), self._client.user
        is_joined = is_thread and bool(await self._database.read(records.get, _JOINED, str(message.channel.id)))
        if me and (incoming := reading.incoming_from(message, channel, me, is_joined)):
            await self._desk.receive(incoming, lambda: self._place(incoming, message, channel))
            if message.channel.id in self._watched:
                await self._watch(message.channel.id, message.id)

    async def _place(self, incoming: Incoming, message: discord.Message, channel: object) -> Incoming:
        """A mention in a channel that is not the bot's own is answered in a thread."""
        await self._watch(message.channel.id, message.id - 1)
        if isinstance(channel, discord.Thread):
            await self._database.jot(records.put, _JOINED, str(channel.id), True)
        if incoming.is_command or incoming.is_empty or not isinstance(channel, discord.TextChannel):
            return incoming
        speaker = incoming.speaker
        if not await in_thread(lambda: routing.needs_mention(self._desk.host.directory, speaker.channel)):
            return incoming
        try:
            with explained():
                await _open_thread(channel, message.id, one_line(incoming.text, 80) or speaker.name)
        except NotSent:
            return incoming
        await self._database.jot(records.put, _JOINED, str(message.id), True)
        await self._watch(message.id, message.id)
        thread = replace(speaker, channel=f"discord:{message.id}", parent=speaker.channel)
        return replace(incoming, speaker=thread, address=ChatAddress(channel=thread.channel))

    async def _watch(self, channel_id: int, last: int) -> None:
        self._watched.add(channel_id)
        await self._database.jot(records.put, _WATCHED, str(channel_id), [channel_id, last], WATCHED_SECONDS)

    async def _pressed(self, interaction: discord.Interaction) -> None:
        with contextlib.suppress(NotSent), explained():  # Discord waits three seconds, and a late press counts too
            await interaction.response.defer()
        speaker = reading.speaker_of(interaction.user, interaction.channel_id, interaction.channel)
        data: Mapping[str, object] = interaction.data or {}
        if refusal := await self._desk.press(speaker, str(data.get("custom_id"))):
            await self._slash.tell_privately(interaction, refusal)


async def _open_thread(channel: discord.TextChannel, message_id: int, name: str) -> None:
    """It gets the id of its message."""
    try:
        await channel.create_thread(name=name, message=discord.Object(message_id))
    except discord.HTTPException as error:
        if error.code != _HAS_A_THREAD:
            raise
