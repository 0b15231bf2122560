"""The Outlet to Telegram, on aiogram."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator, Sequence
from pathlib import Path

import aiohttp
from aiogram import Bot, exceptions, types
from aiogram.client.default import DefaultBotProperties
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer

from umwelten.channels.bots.connecting import Access
from umwelten.channels.bots.outlet import WAITING, BadToken, Busy, Button, Document, Outlet, Part, Refused
from umwelten.channels.telegram import formatting
from umwelten.channels.telegram.pace import Pace
from umwelten.core.reply import ChatAddress

MOST_PHOTO_BYTES = 10 * 2**20
TRANSFER_SECONDS = 300
# For what is only a sign of life, and must not hold up an answer.
SIGN_SECONDS = 5


def new_outlet(access: Access) -> "TelegramOutlet":
    return TelegramOutlet(access)


class TelegramOutlet(Outlet):
    most_bytes_in = 20 * 2**20
    most_bytes_out = 50 * 2**20

    def __init__(self, access: Access) -> None:
        session = AiohttpSession(api=TelegramAPIServer.from_base(access.base_url))
        self.bot = Bot(access.token, session, DefaultBotProperties(link_preview_is_disabled=True))
        self._pace = Pace()

    async def open(self) -> None:
        try:
            with self.explained():
                await self.bot.me()
        except Refused as refusal:  # Telegram answers a malformed token with 404
            raise BadToken(refusal) from None

    async def aclose(self) -> None:
        await self.bot.session.close()

    def parts(self, text: str, *, is_markdown: bool = True) -> list[Part]:
        return formatting.parts(text, is_markdown=is_markdown)

    def has_room(self, to: ChatAddress) -> bool:
        return self._pace.has_room(_chat(to))

    async def post(
        self, to: ChatAddress, part: Part, key: str, buttons: Sequence[Button] = (), *, is_silent: bool = False
    ) -> str:
        async def send(text: str, mode: str | None) -> str:
            sent = await self.bot.send_message(
                _chat(to),
                text,
                parse_mode=mode,
                message_thread_id=_topic(to),
                reply_parameters=_answering(to),
                reply_markup=_keyboard(buttons),
                disable_notification=is_silent,
            )
            return str(sent.message_id)

        return await self._marked_up_or_plain(to, part, send)

    async def edit(self, to: ChatAddress, message: str, part: Part, buttons: Sequence[Button] = ()) -> None:
        async def send(text: str, mode: str | None) -> str:
            try:
                await self.bot.edit_message_text(
                    text, chat_id=_chat(to), message_id=int(message), parse_mode=mode, reply_markup=_keyboard(buttons)
                )
            except exceptions.TelegramBadRequest as error:
                if "not modified" not in error.message:
                    raise
            return message

        await self._marked_up_or_plain(to, part, send)

    async def upload(self, to: ChatAddress, document: Document, key: str) -> None:
        source, chat, topic = document.source, _chat(to), _topic(to)
        file: types.InputFile
        if isinstance(source, Path):
            file, size = types.FSInputFile(source, document.name), source.stat().st_size
        else:
            file, size = types.BufferedInputFile(source, document.name), len(source)
        if document.media_type in ("image/png", "image/jpeg") and size <= MOST_PHOTO_BYTES:
            await self._pace.wait(chat)
            with contextlib.suppress(Refused), self.explained(to):  # a photo's sides have limits of their own
                await self.bot.send_photo(chat, file, message_thread_id=topic, request_timeout=TRANSFER_SECONDS)
                return
        await self._pace.wait(chat)
        with self.explained(to):
            await self.bot.send_document(chat, file, message_thread_id=topic, request_timeout=TRANSFER_SECONDS)

    async def delete(self, to: ChatAddress, message: str) -> None:
        with self.explained(to):
            await self.bot.delete_message(_chat(to), int(message))

    async def show_typing(self, to: ChatAddress) -> None:
        if not self._pace.is_held(_chat(to)):
            with self.explained(to):
                await self.bot.send_chat_action(
                    _chat(to), "typing", message_thread_id=_topic(to), request_timeout=SIGN_SECONDS
                )

    async def mark(self, to: ChatAddress, *, is_waiting: bool) -> None:
        sign = [types.ReactionTypeEmoji(emoji=WAITING)] if is_waiting else []
        with self.explained(to):
            await self.bot.set_message_reaction(_chat(to), int(to.message or 0), [*sign], request_timeout=SIGN_SECONDS)

    async def download(self, file_id: str) -> bytes:
        with self.explained():
            found = await self.bot.download(file_id, timeout=TRANSFER_SECONDS)
        return found.read() if found else b""

    @contextlib.contextmanager
    def explained(self, to: ChatAddress | None = None) -> Iterator[None]:
        """aiogram's failures as ours."""
        try:
            yield
        except exceptions.TelegramRetryAfter as error:
            if to:
                self._pace.hold(_chat(to), error.retry_after)
            raise Busy("Telegram asks for a pause", error.retry_after) from None
        except exceptions.TelegramUnauthorizedError:
            raise BadToken("Telegram does not know the token") from None
        except exceptions.TelegramEntityTooLarge:
            raise Refused("it is too large for Telegram") from None
        except (exceptions.TelegramNetworkError, exceptions.TelegramServerError) as error:
            raise Busy(error.message) from None
        except exceptions.TelegramAPIError as error:
            raise Refused(error.message) from None
        except exceptions.ClientDecodeError:
            raise Busy("what answered is not the Bot API") from None
        except aiohttp.ClientResponseError as error:
            raise Busy(f"Telegram answered {error.status}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise Busy(type(error).__name__) from None

    async def _marked_up_or_plain(
        self, to: ChatAddress, part: Part, send: Callable[[str, str | None], Awaitable[str]]
    ) -> str:
        await self._pace.wait(_chat(to))
        with self.explained(to):
            try:
                return await send(part.marked_up, "HTML")
            except exceptions.TelegramBadRequest as error:
                if "not found" in error.message:
                    raise
            await self._pace.wait(_chat(to))
            return await send(part.plain, None)


def _chat(to: ChatAddress) -> int:
    return int(to.channel.split(":")[1])


def _topic(to: ChatAddress) -> int | None:
    return next(map(int, to.channel.split(":")[2:]), None)


def _answering(to: ChatAddress) -> types.ReplyParameters | None:
    if to.is_private or not to.message:
        return None
    return types.ReplyParameters(message_id=int(to.message), allow_sending_without_reply=True)


def _keyboard(buttons: Sequence[Button]) -> types.InlineKeyboardMarkup | None:
    row = [types.InlineKeyboardButton(text=each.label, callback_data=each.data) for each in buttons]
    return types.InlineKeyboardMarkup(inline_keyboard=[row]) if row else None
