"""TaskHandle: following, steering and canceling a Task from any process that has its store."""

import asyncio
import logging
import time
from collections import deque
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

from sqlalchemy import Connection

from umwelten.core.engine import default_engine
from umwelten.core.errors import ApprovalRequired, InvalidObject
from umwelten.core.events import AnswerEvent, Delta, Event, RetryEvent
from umwelten.core.feed import Subscription
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import checked_text
from umwelten.core.output import Misfit, Output
from umwelten.core.response import ModelResponse, ObjectResponse
from umwelten.core.store import approvals, event_log, reports, tasks, turns
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.task import OPEN_STATES, Approval, Task, checked_id
from umwelten.core.turn.invocation import call_back
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import InputError, ServiceError

log = logging.getLogger(__name__)
T = TypeVar("T")

# How often the store is read when no news has come.
POLL_SECONDS = 0.5
STORE_OUTAGE_SECONDS = 60

Decider = Callable[[Approval], bool | str | Awaitable[bool | str]]
"""Only True is a yes. A str is a no, with its reason."""


class TaskHandle:
    """The Task goes on whether or not anybody holds its handle."""

    def __init__(self, host: Host, task_id: str, output: Output | None = None) -> None:
        self.id = task_id
        self._host = host
        self._output = output
        self._offer: Equipment | None = None
        self._is_parked = False

    def __repr__(self) -> str:
        return f"TaskHandle({self.id!r})"

    async def describe(self) -> Task:
        return await self._host.database.read(reports.describe, self.id)

    async def wait(self) -> None:
        """Wait until the Task has ended, in whatever way."""
        with self._host.feed.subscribe(self.id, only_the_end=True) as news:
            while await self._read(self._is_open):
                await self._next(news)
        await self._host.copy_out(self.id)  # its delivery does too, but may come after we have returned

    async def wait_for_approvals(self) -> tuple[Approval, ...]:
        """Wait until some calls need a person's yes, and give them. Gives none if the Task ends first."""

        def look(tx: Connection) -> tuple[bool, tuple[Approval, ...]]:
            return self._is_open(tx), approvals.pending(tx, TASKS.get(tx, self.id)) if self._is_parked else ()

        with self._host.feed.subscribe(self.id, only_the_end=True) as news:
            while (found := await self._read(look)) == (True, ()):
                await self._next(news)
        return found[1]

    async def result(self) -> ModelResponse:
        """Wait for the answer, through any approvals. Raises TaskFailed or TaskCanceled if there will be none."""
        await self.wait()
        return await self._response()

    async def approve(self, call: Approval | int | None = None, *, by: str | None = None) -> tuple[Approval, ...]:
        """Let a parked call run: the one given, or of that step, or else all that wait now. Gives those decided."""
        return await self._decide(call, True, by, None)

    async def deny(
        self, call: Approval | int | None = None, *, reason: str | None = None, by: str | None = None
    ) -> tuple[Approval, ...]:
        """Tell the model that a parked call will not be run. The turn goes on."""
        return await self._decide(call, False, by, checked_text(reason) if reason else None)

    async def events(self, after: int = 0) -> AsyncGenerator[Event, None]:
        """The Task's events from a cursor on. The last is an AnswerEvent, or else this raises like `result`."""
        seen = _Seen(after)
        with self._host.feed.subscribe(self.id) as news:
            live: deque[Delta] = deque()
            is_open = must_look = True
            while is_open:
                if must_look:
                    # In this order, an ended Task means that the events read after it are all there are.
                    is_open, stored = await self._read(
                        lambda tx: (self._is_open(tx), event_log.after(tx, self.id, seen.cursor)), may_be_long=True
                    )
                    for event in filter(None, map(seen.new_part_of, stored)):
                        yield event
                while is_open and live and not seen.has_gap_before(live[0]):
                    if fresh := seen.new_part_of(live.popleft()):
                        yield fresh
                if is_open and (delta := await self._next(news)):
                    live.append(delta)
                    must_look = seen.begins_attempt(delta) or seen.has_gap_before(live[0])
                else:
                    must_look = True
        yield AnswerEvent(cursor=seen.cursor, response=await self.result())

    async def steer(self, message: str) -> bool:
        """Add a message that the model sees from its next call on. False if the Task has ended."""
        return await self._change(turns.steer, self.id, checked_text(message))

    async def cancel(self) -> None:
        """Ask the Task, and every Task that it started, to stop. `wait` tells when it has."""
        flagged = await self._host.database.write(tasks.request_cancel, self.id)
        try:
            for task_id in flagged:
                await (await default_engine()).cancel(self._host, task_id)
        except ServiceError as error:
            log.debug("The flag will have to do: %s", error)

    async def adopt(self) -> None:
        """Run the Task in this process if its owner is gone, now or while this handle is kept."""
        host = self._host
        if (await host.database.read(JOBS.get, self.id)).is_open:
            task = await host.database.read(TASKS.get, self.id)
            self._offer = host.offers.setdefault(task.session_id, Equipment())
            await host.database.write(tasks.release_holds, self.id)
            await (await default_engine()).reconcile(host)

    async def _decide(
        self, call: Approval | int | None, yes: bool, by: str | None, why: str | None
    ) -> tuple[Approval, ...]:
        task_id = self.id
        if isinstance(call, Approval):
            if call not in (await self.describe()).approvals:
                return ()
            task_id, call = call.task_id, call.step
        if call is not None and type(call) is not int:
            raise InputError(f"A call is named by its Approval or its step number, not by a {type(call).__name__}")
        by = None if by is None else checked_id("The name of who decides", by)
        return await self._change(approvals.decide, task_id, None if call is None else [call], yes, by, why)

    async def _change(self, change: Callable[..., T], *arguments: Any) -> T:
        """Commit something that a parked Task may be waiting for. An owner elsewhere finds it within a second."""
        changed = await self._host.database.write(change, *arguments)
        self._host.feed.publish(self.id, is_end=True)
        if changed and (self._host.offers or self._host.equipped or self._host.adopts_all):
            await (await default_engine()).reconcile(self._host)
        return changed

    async def _response(self) -> ModelResponse:
        response, wanted = await self._read(lambda tx: reports.response(tx, self.id))
        if wanted is None:
            return response
        is_ours = self._output and self._output.spec.json_schema == wanted.json_schema
        try:
            text, value = (self._output if self._output and is_ours else Output(wanted.json_schema)).parse(
                response.content
            )
        except (
            Misfit
        ) as misfit:  # the process that finished the Task checked with the type and we cannot, or the reverse
            failure = InvalidObject(f"The reply does not fit {wanted.name}: {misfit}", self.id)
            failure.text = response.content
            raise failure from None
        return ObjectResponse(**dict(response) | {"content": text, "object": value})

    def _is_open(self, tx: Connection) -> bool:
        state = TASKS.get(tx, self.id).state
        self._is_parked = state == "input-required"
        return state in OPEN_STATES

    async def _next(self, news: Subscription) -> Delta | None:
        host = self._host
        news.is_elsewhere = not self._is_parked and (host.is_served or self.id not in host.equipped)
        if news.is_elsewhere:
            host.watcher.wake()
        return await news.next(POLL_SECONDS)

    async def _read(self, work: Callable[[Connection], T], *, may_be_long: bool = False) -> T:
        database = self._host.database
        deadline = time.monotonic() + STORE_OUTAGE_SECONDS
        while True:
            try:
                return await (database.read(work) if may_be_long else database.glance(work))
            except DatabaseError:
                if time.monotonic() > deadline:
                    raise
                await asyncio.sleep(POLL_SECONDS)


async def settle(task: TaskHandle, waiting: Approval, decider: Decider | None) -> None:
    """Ask the decider about a parked call, or raise ApprovalRequired if there is none to ask."""
    parked = await task.describe()
    if waiting not in parked.approvals:
        return
    if decider is None:
        tools = ", ".join(each.tool for each in parked.approvals)
        error = ApprovalRequired(f"Task {task.id} is parked until a person approves or denies {tools}", task.id)
        error.task, error.approvals = task, parked.approvals
        raise error
    verdict = await call_back(decider, waiting, asyncio.get_running_loop())
    if isinstance(verdict, str) and verdict.strip().lower() in ("y", "yes", "true"):
        raise InputError(f"on_approval gave {verdict!r}, and only True is a yes. Task {task.id} is still parked.")
    if verdict is True:
        await task.approve(waiting, by=parked.user_id)
    else:
        await task.deny(waiting, reason=verdict.strip() if isinstance(verdict, str) else None, by=parked.user_id)


async def outcome(task: TaskHandle, decider: Decider | None) -> ModelResponse:
    """The answer, settling approvals on the way."""
    while waiting := await task.wait_for_approvals():
        await settle(task, waiting[0], decider)
    await task._host.copy_out(task.id)
    return await task._response()


class _Seen:
    """Text reaches a follower twice, live and from the store. This lets each character through once."""

    def __init__(self, cursor: int) -> None:
        self.cursor = cursor
        self._attempt = (0, 0)
        self._length: dict[str, int] = {}

    def begins_attempt(self, delta: Delta) -> bool:
        return (delta.step, delta.attempt) > self._attempt

    def has_gap_before(self, delta: Delta) -> bool:
        """Whoever comes in the middle of a text gets its beginning from the store, which is a little behind."""
        known = 0 if self.begins_attempt(delta) else self._length.get(delta.kind, 0)
        return (delta.step, delta.attempt) >= self._attempt and delta.offset > known

    def new_part_of(self, event: Event) -> Event | None:
        is_stored = event.cursor > 0
        self.cursor = max(self.cursor, event.cursor)
        if isinstance(event, RetryEvent):
            self._move_to((event.step, event.attempt + 1))
        if not isinstance(event, Delta):
            return event
        self._move_to((event.step, event.attempt))
        if (event.step, event.attempt) < self._attempt:
            return None
        known = self._length.get(event.kind, event.offset if is_stored else 0)
        if not event.offset <= known < event.offset + len(event.text):
            return None  # seen already, or beyond a gap that the store will fill
        self._length[event.kind] = event.offset + len(event.text)
        fresh = {"cursor": self.cursor, "offset": known, "text": event.text[known - event.offset :]}
        return event.model_copy(update=fresh)

    def _move_to(self, attempt: tuple[int, int]) -> None:
        if attempt > self._attempt:
            self._attempt, self._length = attempt, {}
