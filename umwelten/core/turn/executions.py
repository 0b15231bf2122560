"""The steps that this process is running. Each outlives the activity that started it.

Temporal cancels and repeats an activity whenever it loses touch with the worker. The work itself goes
on under its claim, a repeated activity joins it, and only the store can stop it.
"""

import asyncio
import contextlib
import contextvars
import logging
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

from sqlalchemy import Connection

from umwelten.core.feed import Feed
from umwelten.core.store import steps
from umwelten.core.store.steps import Claim
from umwelten.infra.database import Database, DatabaseError

log = logging.getLogger(__name__)
P = ParamSpec("P")
T = TypeVar("T")

WATCH_SECONDS = 0.2
COMMIT_RETRY_SECONDS = 1
KEEP_SECONDS = 30


@dataclass(frozen=True)
class Step(Generic[T]):
    task_id: str
    number: int
    perform: Callable[[Claim, asyncio.Future[None]], Awaitable[T]]
    """Gets the claim, and a future that is done when it should stop."""
    unsafe: Collection[str] = ()
    """The names of the Task's `once` tools."""

    @property
    def key(self) -> tuple[str, int]:
        return self.task_id, self.number


@dataclass
class _Execution:
    work: asyncio.Task[Any] = field(init=False)
    stop: asyncio.Future[None]
    claim: Claim | None = None


class Executions:
    """Used only from the Engine's event loop."""

    def __init__(self, database: Database, owner: str, feed: Feed) -> None:
        self.accepting = True
        self._database = database
        self._owner = owner
        self._feed = feed
        self._running: dict[tuple[str, int], _Execution] = {}
        self._begun_early: dict[tuple[str, int], _Execution] = {}
        self._watcher: asyncio.Task[None] | None = None

    async def run(self, step: Step[T]) -> T | None:
        """Claim a step and perform it, or join the run in hand. None if nothing was left to do."""
        execution = self._begun_early.pop(step.key, None) or self._running.get(step.key) or self._begin(step)
        return cast("T | None", await asyncio.shield(execution.work))

    def begin_early(self, step: Step[T]) -> None:
        """Start a step whose activity is on its way. Its outcome, even a failure, is kept for that activity."""
        if step.key not in self._running and step.key not in self._begun_early:
            self._begun_early[step.key] = self._begin(step)
            asyncio.get_running_loop().call_later(KEEP_SECONDS, self._begun_early.pop, step.key, None)

    async def succeeds_within(self, task_id: str, number: int, seconds: float) -> bool:
        """Wait for a step that was begun early. Its outcome is still kept for its activity."""
        early = self._begun_early.get((task_id, number))
        if early and not early.work.done():
            await asyncio.wait([early.work], timeout=seconds)
        return bool(early and early.work.done() and not early.work.cancelled() and not early.work.exception())

    async def commit(
        self,
        change: Callable[Concatenate[Connection, Claim, P], T],
        held: Claim,
        *args: P.args,
        **kwargs: P.kwargs,
    ) -> T:
        """Write a step's outcome, waiting out a store that is down or full: the work cannot be had again."""
        write = self._database.jot if held.is_free_to_repeat else self._database.write
        return await until_saved(lambda: write(change, held, *args, **kwargs))

    def is_running(self, task_id: str) -> bool:
        return any(key[0] == task_id for key in self._running)

    def tasks_in_hand(self) -> set[str]:
        """This one may be called from any thread."""
        return {key[0] for key in list(self._running)}

    def in_hand(self) -> int:
        return len(self._running)

    def _begin(self, step: Step[T]) -> _Execution:
        execution = self._running[step.key] = _Execution(asyncio.get_running_loop().create_future())
        execution.work = _detached(self._execute(step, execution))
        return execution

    async def _execute(self, step: Step[T], execution: _Execution) -> T | None:
        try:
            while True:
                if not self.accepting:
                    raise Interrupted
                claim = await self._database.jot(steps.claim, *step.key, self._owner, step.unsafe)
                if claim == "settled":
                    return None
                if isinstance(claim, Claim):
                    break
                await asyncio.sleep(WATCH_SECONDS)
            if claim.effect == "once" and not await self.commit(steps.confirm, claim):
                return None
            execution.claim = claim
            if self._watcher is None or self._watcher.done():
                self._watcher = _detached(self._watch())
            try:
                return await step.perform(claim, execution.stop)
            except Exception:
                await self.commit(steps.abandon, claim)
                raise
        finally:
            del self._running[step.key]
            self._feed.publish(step.task_id)

    async def _watch(self) -> None:
        while self._running:
            await asyncio.sleep(WATCH_SECONDS)
            held = [(each, each.claim) for each in self._running.values() if each.claim and not each.stop.done()]
            with contextlib.suppress(DatabaseError):
                verdicts = await self._database.read(steps.must_stop, [claim for _, claim in held]) if held else []
                for (execution, _), must_stop in zip(held, verdicts, strict=True):
                    if must_stop:
                        execution.stop.set_result(None)


class Interrupted(Exception):
    """The step cannot be done here and now, as when the process is leaving. It is to be tried again."""


async def until_saved(write: Callable[[], Awaitable[T]]) -> T:
    warned = False
    while True:
        try:
            return await write()
        except DatabaseError as error:
            if not warned:
                log.warning("%s. A finished step is held until it can be saved.", error)
            warned = True
            await asyncio.sleep(COMMIT_RETRY_SECONDS)


def _detached(work: Any) -> asyncio.Task[Any]:
    task = asyncio.get_running_loop().create_task(work, context=contextvars.Context())
    task.add_done_callback(lambda done: done.cancelled() or done.exception())  # its activity may be gone
    return task
