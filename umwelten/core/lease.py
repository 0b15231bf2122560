"""This process's lease in one store, renewed from a thread so that no busy event loop can let it lapse."""

import logging
import secrets
import threading
from collections.abc import Callable

from sqlalchemy import Connection

from umwelten.core.store import owners
from umwelten.infra.database import Database, DatabaseError
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)


class Lease:
    def __init__(self, database: Database) -> None:
        self.token = secrets.token_hex(8)
        self._database = database
        self._released: threading.Event | None = None
        self._lock = threading.Lock()

    async def hold(self) -> None:
        """Take the lease if it is not held yet. This comes before owning anything."""
        if self._released is None:
            seconds = settings().lease_seconds
            await self._database.jot(owners.renew, self.token, seconds)
            with self._lock:
                if self._released is None:
                    self._released = threading.Event()
                    threading.Thread(target=self._renew, args=[self._released, seconds], daemon=True).start()

    def release(self) -> None:
        with self._lock:
            released, self._released = self._released, None
            if released:
                released.set()
                self._write(lambda tx: owners.release(tx, self.token))

    def _renew(self, released: threading.Event, seconds: float) -> None:
        while not released.wait(seconds / 4):
            with self._lock:
                if not released.is_set():
                    self._write(lambda tx: owners.renew(tx, self.token, seconds))

    def _write(self, change: Callable[[Connection], None]) -> None:
        try:
            with self._database.transaction("jot") as tx:
                change(tx)
        except DatabaseError as error:
            log.debug("The lease was not written: %s", error)
