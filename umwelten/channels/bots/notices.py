"""Notices: what a bot says that belongs to no Task, such as a pairing code. One that fails waits in the store."""

import contextlib
import logging
import time

from umwelten.channels.bots.outlet import Busy, NotSent, Outlet
from umwelten.core.messages import Frozen
from umwelten.core.reply import ChatAddress
from umwelten.core.store import records
from umwelten.infra.database import Database
from umwelten.infra.errors import UmweltenError
from umwelten.infra.masking import masked

log = logging.getLogger(__name__)

KEPT_SECONDS = 86400
LONGEST_PAUSE_SECONDS = 60
MOST_RETRIED = 1000


class _Notice(Frozen):
    key: str
    to: ChatAddress
    text: str
    made_at: float
    parts_sent: int = 0
    failures: int = 0
    due_at: float = 0


class Notices:
    def __init__(self, database: Database, outlet: Outlet) -> None:
        self._database, self._outlet = database, outlet
        self._sending: set[str] = set()

    async def send(self, to: ChatAddress, text: str, key: str) -> None:
        """Tries once. If that fails for now, `retry` goes on with it."""
        if key not in self._sending:
            await self._attempt(_Notice(key=key, to=to, text=masked(text), made_at=time.time()))

    async def retry(self, platform: str) -> None:
        """Those that are due, oldest first."""
        kept = await self._database.read(records.all_of, _kind(platform), MOST_RETRIED)
        due = [each for each in map(_Notice.model_validate, kept) if each.due_at <= time.time()]
        for notice in sorted((each for each in due if each.key not in self._sending), key=lambda each: each.made_at):
            await self._attempt(notice)

    async def _attempt(self, notice: _Notice) -> None:
        self._sending.add(notice.key)
        parts = self._outlet.parts(notice.text, is_markdown=False)
        number = notice.parts_sent
        try:
            for part in parts[number:]:
                await self._outlet.post(notice.to, part, f"{notice.key} {number}")
                number += 1
        except Busy as error:
            if not notice.failures:
                log.warning("A notice to %s failed, and is tried for a day: %s", notice.to.channel, error)
            pause = error.seconds or min(2 ** min(notice.failures, 10), LONGEST_PAUSE_SECONDS)
            later = {"parts_sent": number, "failures": notice.failures + 1, "due_at": time.time() + pause}
            await self._keep(notice.model_copy(update=later))
        except NotSent as error:
            log.warning("A notice to %s was refused: %s", notice.to.channel, error)
            await self._forget(notice)
        else:
            await self._forget(notice)
        finally:
            self._sending.discard(notice.key)

    async def _keep(self, notice: _Notice) -> None:
        seconds = notice.made_at + KEPT_SECONDS - time.time()
        with contextlib.suppress(UmweltenError):  # the notice may be that the store is away
            await self._database.jot(records.put, _kind(notice.to.platform), notice.key, notice.model_dump(), seconds)

    async def _forget(self, notice: _Notice) -> None:
        if notice.failures:
            await self._database.jot(records.take, _kind(notice.to.platform), notice.key)


def _kind(platform: str) -> str:
    return f"notice {platform}"
