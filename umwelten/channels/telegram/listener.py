"""Long polling. An update is in the store before Telegram is told that it has arrived, and until it is dealt with."""

import asyncio
import contextlib
import logging
from collections import deque
from collections.abc import Callable, Sequence
from typing import Any

from aiogram import types
from aiogram.methods import TelegramMethod
from pydantic import ValidationError
from sqlalchemy import Connection

from umwelten.channels.bots.desk import COMMANDS, Desk
from umwelten.channels.bots.outlet import BadToken, Busy, NotSent
from umwelten.channels.telegram import reading
from umwelten.channels.telegram.outlet import TelegramOutlet
from umwelten.core.store import records
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import ConfigError, one_line

log = logging.getLogger(__name__)

POLL_SECONDS = 30
LONGEST_PAUSE_SECONDS = 30
# How long the next piece of an album or of a long text is waited for.
PIECE_SECONDS = 1
KEPT_SECONDS = 7 * 86400
MOST_KEPT = 10_000

Raw = dict[str, Any]


class _GetUpdates(TelegramMethod[list[Raw]]):
    """As JSON, so that one which aiogram cannot read does not take the others with it."""

    __returning__ = list[Raw]
    __api_method__ = "getUpdates"

    offset: int | None
    timeout: int = POLL_SECONDS
    allowed_updates: list[str] = ["message", "callback_query"]


def new_listener(desk: Desk, outlet: TelegramOutlet, _guild: str | None) -> "TelegramListener":
    return TelegramListener(desk, outlet)


class TelegramListener:
    def __init__(self, desk: Desk, outlet: TelegramOutlet) -> None:
        self._desk, self._outlet, self._bot, self._database = desk, outlet, outlet.bot, desk.host.database
        self._kind = f"telegram-update {outlet.bot.id}"
        self._lanes: dict[str, deque[types.Update]] = {}
        """A chat's messages are taken in order, and wait for no other chat's."""
        self._working: set[asyncio.Task[None]] = set()

    async def listen(self, ready: Callable[[str], None]) -> None:
        # Telegram allows no hyphen in a command, so /switch-claude works without being on the menu.
        menu = [(name[1:], does[0].upper() + does[1:]) for name, (_, does) in COMMANDS.items() if "-" not in name]
        with contextlib.suppress(NotSent), self._outlet.explained():
            await self._bot.set_my_commands([types.BotCommand(command=name, description=does) for name, does in menu])
        try:
            kept = await self._database.read(records.all_of, self._kind, MOST_KEPT)
            await self._dispatch(sorted(kept, key=lambda raw: raw["update_id"]))
            ready(f"@{(await self._bot.me()).username}")
            await self._poll()
        finally:
            for each in self._working:
                each.cancel()
            await asyncio.gather(*self._working, return_exceptions=True)

    async def _poll(self) -> None:
        offset, failures = None, 0
        while True:
            try:
                with self._outlet.explained():
                    found = await self._bot(_GetUpdates(offset=offset), request_timeout=POLL_SECONDS + 15)
                await self._dispatch(await self._database.write(self._keep, found) if found else [])
                offset, failures = found[-1]["update_id"] + 1 if found else None, 0
            except BadToken:
                raise
            except (NotSent, DatabaseError) as error:
                if "webhook" in str(error).lower():
                    raise ConfigError("This bot has a webhook, so it cannot poll; call its deleteWebhook") from None
                if (failures := failures + 1) == 2 or (failures == 1 and "Conflict" in str(error)):
                    log.warning("Messages are not coming in, and wait at Telegram: %s", error)
                asked = error.seconds if isinstance(error, Busy) else None
                await asyncio.sleep(asked or min(0.25 * 2 ** min(failures, 10), LONGEST_PAUSE_SECONDS))

    def _keep(self, tx: Connection, found: Sequence[Raw]) -> list[Raw]:
        return [raw for raw in found if records.put_if_new(tx, self._kind, str(raw["update_id"]), raw, KEPT_SECONDS)]

    def _forget(self, tx: Connection, update_ids: Sequence[int]) -> None:
        for each in update_ids:
            records.take(tx, self._kind, str(each))

    async def _dispatch(self, found: Sequence[Raw]) -> None:
        for raw in found:
            try:
                update = types.Update.model_validate(raw, context={"bot": self._bot})
            except ValidationError as error:
                log.warning("An update is passed over, as aiogram cannot read its %s.", error.errors()[0]["loc"][-1])
                await self._database.jot(self._forget, [raw["update_id"]])
                continue
            message = update.message
            lane = f"{message.chat.id} {message.is_topic_message and message.message_thread_id}" if message else ""
            if (lane := lane or str(update.update_id)) not in self._lanes:
                self._lanes[lane] = deque()
                self._working.add(working := asyncio.create_task(self._work_through(lane)))
                working.add_done_callback(self._working.discard)
            self._lanes[lane].append(update)

    async def _work_through(self, lane: str) -> None:
        waiting = self._lanes[lane]
        while waiting:
            taken = await _take_whole(waiting)
            try:
                await self._handle(taken)
                await self._database.jot(self._forget, [each.update_id for each in taken])
            except Exception as error:
                self._desk.explain(error, is_known=False)
        del self._lanes[lane]

    async def _handle(self, updates: Sequence[types.Update]) -> None:
        if pieces := [each.message for each in updates if each.message]:
            if incoming := reading.incoming_from(pieces, await self._bot.me(), self._outlet):
                await self._desk.receive(incoming)
        elif (query := updates[0].callback_query) and query.message:
            refusal = await self._desk.press(reading.speaker_of(query.from_user, query.message), query.data or "")
            with contextlib.suppress(NotSent), self._outlet.explained():  # a press can be answered for a short time
                await self._bot.answer_callback_query(query.id, refusal and one_line(refusal, 200), bool(refusal))


async def _take_whole(waiting: deque[types.Update]) -> list[types.Update]:
    taken = [waiting.popleft()]
    while (last := taken[-1].message) and reading.may_go_on(last):
        if not waiting:
            await asyncio.sleep(PIECE_SECONDS)
        if not (waiting and waiting[0].message and reading.continues(last, waiting[0].message)):
            break
        taken.append(waiting.popleft())
    return taken
