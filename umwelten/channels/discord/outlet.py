"""The Outlet to Discord, on discord.py, which keeps to the rate limits that each reply reports."""

import asyncio
import contextlib
import hashlib
import io
from collections.abc import Iterator, Sequence
from pathlib import Path

import aiohttp
import discord

from umwelten.channels.bots.connecting import Access
from umwelten.channels.bots.outlet import WAITING, BadToken, Busy, Button, Document, Outlet, Part, Refused
from umwelten.channels.discord import formatting
from umwelten.core.reply import ChatAddress

# For what is only a sign of life, and must not hold up an answer.
SIGN_SECONDS = 5
# A longer pause is left to Temporal.
LONGEST_WAIT_SECONDS = 30

_STYLES = {"yes": discord.ButtonStyle.success, "no": discord.ButtonStyle.danger, "neutral": discord.ButtonStyle.grey}


def new_outlet(access: Access) -> "DiscordOutlet":
    return DiscordOutlet(access)


class DiscordOutlet(Outlet):
    most_bytes_in = 25 * 2**20
    # What a boosted server takes. Elsewhere Discord refuses less, and the chat is told so.
    most_bytes_out = 50 * 2**20

    def __init__(self, access: Access) -> None:
        self._token = access.token
        discord.http.Route.BASE = access.base_url  # discord.py has no setting for it
        self.client = discord.Client(
            intents=discord.Intents(guilds=True, messages=True, message_content=True),
            allowed_mentions=discord.AllowedMentions.none(),
            max_messages=None,
            max_ratelimit_timeout=LONGEST_WAIT_SECONDS,
            guild_ready_timeout=0.5,
        )

    async def open(self) -> None:
        with explained():
            await self.client.login(self._token)

    async def aclose(self) -> None:
        await self.client.close()

    def parts(self, text: str, *, is_markdown: bool = True) -> list[Part]:
        return formatting.parts(text, is_markdown=is_markdown)

    async def post(
        self, to: ChatAddress, part: Part, key: str, buttons: Sequence[Button] = (), *, is_silent: bool = False
    ) -> str:
        channel, answered = self.channel(to), None
        if to.message and not to.is_private:
            answered = channel.get_partial_message(int(to.message)).to_reference(fail_if_not_exists=False)

        async def send(reference: discord.MessageReference | None) -> discord.Message:
            return await channel.send(  # its overloads leave out None, which it takes
                part.marked_up,
                nonce=_nonce(key),
                reference=reference,  # type: ignore[arg-type]
                view=_view(buttons),  # type: ignore[arg-type]
                silent=is_silent,
                suppress_embeds=True,
            )

        if answered:
            with contextlib.suppress(Refused), explained():  # that takes the permission to read the history
                return str((await send(answered)).id)
        with explained():
            return str((await send(None)).id)

    async def upload(self, to: ChatAddress, document: Document, key: str) -> None:
        source = document.source if isinstance(document.source, Path) else io.BytesIO(document.source)
        with explained(), contextlib.closing(discord.File(source, document.name)) as file:
            await self.channel(to).send(file=file, nonce=_nonce(key))

    async def edit(self, to: ChatAddress, message: str, part: Part, buttons: Sequence[Button] = ()) -> None:
        with explained():
            await self.channel(to).get_partial_message(int(message)).edit(content=part.marked_up, view=_view(buttons))

    async def delete(self, to: ChatAddress, message: str) -> None:
        with explained():
            await self.channel(to).get_partial_message(int(message)).delete()

    async def show_typing(self, to: ChatAddress) -> None:
        with explained():
            async with asyncio.timeout(SIGN_SECONDS):
                await self.channel(to).typing()

    async def mark(self, to: ChatAddress, *, is_waiting: bool) -> None:
        message, me = self.channel(to).get_partial_message(int(to.message or 0)), self.client.user
        assert me
        with explained():
            async with asyncio.timeout(SIGN_SECONDS):
                await (message.add_reaction(WAITING) if is_waiting else message.remove_reaction(WAITING, me))

    def channel(self, to: ChatAddress) -> discord.PartialMessageable:
        return self.client.get_partial_messageable(int(to.channel.partition(":")[2]))


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """discord.py's failures as ours."""
    try:
        yield
    except discord.LoginFailure:
        raise BadToken("Discord does not know the token") from None
    except discord.RateLimited as error:
        raise Busy("Discord asks for a pause", error.retry_after) from None
    except discord.HTTPException as error:
        cause = f"Discord answered {error.status} {error.text}"
        if error.status == 401:
            raise BadToken("Discord does not know the token") from None
        if error.status == 429:
            pause = error.response.headers.get("Retry-After", "")
            raise Busy(cause, int(pause) if pause.isdigit() else None) from None
        if error.status >= 500:
            raise Busy(cause) from None
        raise Refused("it is too large for Discord" if error.status == 413 else cause) from None
    except (aiohttp.ClientError, OSError, discord.GatewayNotFound) as error:
        raise Busy(str(error) or type(error).__name__) from None


def _nonce(key: str) -> str:
    """For a few minutes, Discord answers a second message that has it with the first."""
    return hashlib.sha256(key.encode()).hexdigest()[:25]


def _view(buttons: Sequence[Button]) -> discord.ui.View | None:
    if not buttons:
        return None
    view = discord.ui.View(timeout=None)
    for each in buttons:
        view.add_item(discord.ui.Button(label=each.label, custom_id=each.data, style=_STYLES[each.tone]))
    view.stop()  # so that discord.py does not keep it: a press is read from its id, in any later process too
    return view
