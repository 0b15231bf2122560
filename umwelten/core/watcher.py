"""News of Tasks that run in other processes. One query covers all that are followed here."""

import contextlib
import threading
import time

from sqlalchemy import bindparam, func, select

from umwelten.core.feed import Feed
from umwelten.core.store.rows import EVENTS, TASKS
from umwelten.core.turn.executions import Executions
from umwelten.infra.database import Database, DatabaseError

LOOK_SECONDS = 0.03
IDLE_SECONDS = 2

_LAST_EVENT = select(func.max(EVENTS.c.id)).where(EVENTS.c.task_id == TASKS.c.id).scalar_subquery()
_STANDING = select(TASKS.c.id, TASKS.c.state, _LAST_EVENT).where(TASKS.c.id.in_(bindparam("ids", expanding=True)))


class Watcher:
    def __init__(self, database: Database, feed: Feed, executions: Executions) -> None:
        self._database, self._feed, self._executions = database, feed, executions
        self._watching = threading.Lock()

    def wake(self) -> None:
        """Followers look for themselves now and then, so a call that crosses with the thread's end loses nothing."""
        if self._watching.acquire(blocking=False):
            try:
                threading.Thread(target=self._watch, daemon=True).start()
            except RuntimeError:  # the process is exiting
                self._watching.release()

    def _watch(self) -> None:
        seen: dict[str, tuple[str, int | None]] = {}
        needed = time.monotonic()
        try:
            while time.monotonic() - needed < IDLE_SECONDS:
                time.sleep(LOOK_SECONDS)
                if followed := self._feed.followed_elsewhere():
                    needed = time.monotonic()
                    with contextlib.suppress(DatabaseError):
                        seen = self._look([*(followed - self._executions.tasks_in_hand())], seen)
        finally:
            self._watching.release()

    def _look(self, ids: list[str], before: dict[str, tuple[str, int | None]]) -> dict[str, tuple[str, int | None]]:
        if not ids:
            return {}
        with self._database.transaction("read") as tx:
            now = {row[0]: (row[1], row[2]) for row in tx.execute(_STANDING, {"ids": ids})}
        for task_id, standing in now.items():
            if (known := before.get(task_id)) != standing:
                self._feed.publish(task_id, is_end=known is None or known[0] != standing[0])
        return now
