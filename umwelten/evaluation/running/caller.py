"""Every call that a run makes: from the cache if it is there, else within the provider's limit and the budget."""

import asyncio
import contextlib
import math
import time
from collections import Counter
from collections.abc import Callable, Coroutine, Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from umwelten.core import spans
from umwelten.core.models.assembler import StreamAssembler
from umwelten.core.models.failures import ProviderError, retry_or_stop
from umwelten.core.models.prices import Facts
from umwelten.core.models.runner import ModelRequest, ModelRunner
from umwelten.core.response import Completion
from umwelten.core.store import model_calls
from umwelten.core.turn.executions import until_saved
from umwelten.core.turn.model_call import LONGEST_REPLY_TOKENS
from umwelten.core.turn.model_step import ModelFailed
from umwelten.evaluation.keys import request_key
from umwelten.evaluation.running.allowance import Allowance, Stopped
from umwelten.infra.database import Database
from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.settings import settings

K = TypeVar("K")
T = TypeVar("T")

DEFAULT_CONCURRENCY = 5
OUT_OF_TIME = "timeout"
"""The finish reason of a reply that is only as much as had come."""
# A model is left alone after so many failures in a row: few if it cannot be reached at all, many if it may be a case.
_UNREACHABLE, _REFUSALS_TO_GIVE_UP, _FAILURES_TO_GIVE_UP = (401, 402, 403, 404), 3, 20

Concurrency = int | Mapping[str, int]


class CallFailed(Exception):
    """A model gave no reply, and is not asked for it again in this run."""


@dataclass(frozen=True)
class Called:
    completion: Completion
    key: str
    is_cached: bool


class Flights(Generic[K, T]):
    """Work that outlives whoever began it, and that the next one to ask for it joins."""

    def __init__(self) -> None:
        self.running: dict[K, asyncio.Task[T]] = {}

    async def join(self, key: K, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        if key not in self.running:
            task = self.running[key] = asyncio.create_task(work())
            task.add_done_callback(lambda done: (self.running.pop(key), done.cancelled() or done.exception()))
        return await asyncio.shield(self.running[key])


class Caller:
    """Used from the Engine's event loop."""

    def __init__(
        self, database: Database, run_id: str, allowance: Allowance, concurrency: Concurrency, timeout: float
    ) -> None:
        self.database, self.run_id, self.allowance, self.timeout = database, run_id, allowance, timeout
        self.stop_reason: str | None = None
        self.flights: Flights[str, Called] = Flights()
        self._concurrency = concurrency
        self._slots: dict[str, asyncio.Semaphore] = {}
        self._failures: Counter[str] = Counter()
        """By request."""
        self._streaks: Counter[str] = Counter()
        self._given_up: dict[str, str] = {}

    def limit_of(self, provider: str) -> int:
        limits = self._concurrency
        return limits if isinstance(limits, int) else limits.get(provider, limits.get("default", DEFAULT_CONCURRENCY))

    async def ask(
        self,
        runner: ModelRunner,
        request: ModelRequest,
        sample: str,
        *,
        begin: Callable[[], object] | None = None,
        pause: float = 0,
    ) -> Called:
        """Raises ProviderError or CallFailed if there is no reply, and Stopped if it may not be asked for.

        Args:
            begin: Called when the waiting is over. Such a request is part of a Task, and is made even after a cancel.
            pause: Seconds for which the provider's slot stays taken afterwards.
        """
        key = request_key(runner, request, sample)
        return await self.flights.join(key, lambda: self._ask(runner, request, key, begin, pause))

    async def ask_in_activity(
        self, runner: ModelRunner, request: ModelRequest, sample: str, pause: float = 0
    ) -> Called:
        """A failure that may pass is raised for Temporal, which runs the activity again after the right delay."""
        try:
            return await self.ask(runner, request, sample, pause=pause)
        except ProviderError as error:
            self._failures[key := request_key(runner, request, sample)] += 1
            failures, cause = self._failures[key], runner.explain(error)
            retry = retry_or_stop(error, failures, settings().model_attempts)
            if retry and str(runner.details) not in self._given_up:
                raise ModelFailed(error.category, retry.delay_seconds) from None
            self.note_failure(runner, error)
            raise CallFailed(cause + (f" ({failures} attempts)" if failures > 1 else "")) from None

    def note_failure(self, runner: ModelRunner, error: ProviderError) -> None:
        """Of a request that is not tried again."""
        if not error.is_bad_request:
            self._streaks[name := str(runner.details)] += 1
            is_unreachable = error.status in _UNREACHABLE or str(error).startswith("could not connect")
            if self._streaks[name] >= (_REFUSALS_TO_GIVE_UP if is_unreachable else _FAILURES_TO_GIVE_UP):
                self._given_up.setdefault(name, runner.explain(error))

    async def forget(self, called: Called) -> None:
        """A reply that was of no use is asked for again by the next run."""
        await self.database.write(model_calls.forget, called.key)

    async def _ask(
        self, runner: ModelRunner, request: ModelRequest, key: str, begin: Callable[[], object] | None, pause: float
    ) -> Called:
        if found := await self.database.read(model_calls.find, key):
            return Called(found, key, is_cached=True)
        provider, facts = runner.details.provider, await runner.facts()
        slots = self._slots.setdefault(provider, asyncio.Semaphore(self.limit_of(provider)))
        size = request.estimate_tokens()
        rest_of_window = max(facts.context_window - size, 1) if facts.context_window else LONGEST_REPLY_TOKENS
        most = request.options.max_tokens or facts.max_output_tokens or rest_of_window
        try:
            async with slots, self.allowance.room(size, most, facts.price_at(size)) as room:
                if self.stop_reason and not begin:
                    raise Stopped(self.stop_reason)
                if cause := self._given_up.get(str(runner.details)):
                    raise CallFailed(f"It was not asked, since the calls before it failed: {cause}")
                if begin:
                    begin()
                completion = await self._call(runner, request, facts, key, math.floor(room) if room < most else None)
                await asyncio.sleep(pause)
        except Stopped as stop:
            self.stop_reason = self.stop_reason or str(stop)
            raise
        return Called(completion, key, is_cached=False)

    async def _call(
        self, runner: ModelRunner, request: ModelRequest, facts: Facts, key: str, cap: int | None
    ) -> Completion:
        if cap:
            request = replace(request, options=request.options.model_copy(update={"max_tokens": cap}))
        name, started_at, began = str(runner.details), time.time(), time.monotonic()
        reply = StreamAssembler(name, lambda *_: None)
        with spans.model_call(self.run_id, runner, request) as record:
            failure = await self._listen(runner, request, reply)
            message, spend = reply.message(), reply.spend(request, facts)
            record(reply, message, spend, failure if isinstance(failure, ProviderError) else None)
        if reply.finish_reason == "length" and cap:
            failure = Stopped(self.allowance.reason)
        elif not (failure or reply.finish_reason or message.content.strip()):
            failure = CallFailed(f"{name} gave no answer within {self.timeout:g} s")
        seconds, reason = time.monotonic() - began, reply.finish_reason or OUT_OF_TIME
        completion = Completion(message=message, finish_reason=reason, spend=spend, seconds=seconds)
        is_whole = failure is None and reason != OUT_OF_TIME
        self.allowance.add(spend)
        await self._commit(name, started_at, key if is_whole else None, completion)
        if failure:
            raise failure
        self._streaks[name] = 0
        return completion

    async def _listen(self, runner: ModelRunner, request: ModelRequest, reply: StreamAssembler) -> Exception | None:
        """When the time runs out, that is no failure, and the reply has no finish reason."""
        try:
            async with asyncio.timeout(self.timeout) as deadline, contextlib.aclosing(runner.stream(request)) as pieces:
                async for piece in pieces:
                    reply.feed(piece)
        except ProviderError as error:
            return None if reply.finish_reason and error.status is None else error
        except Exception as error:
            cause = str(error) if isinstance(error, UmweltenError) else f"{runner.details} raised {error!r}"
            return None if deadline.expired() else CallFailed(one_line(cause))
        reply.end()
        return None if reply.finish_reason else ProviderError("the stream ended before the reply did")

    async def _commit(self, model: str, started_at: float, key: str | None, completion: Completion) -> None:
        """It waits out a store that is down or full, since the reply has been paid for."""
        row = self.run_id, model, started_at, completion.spend, key, completion if key else None
        await until_saved(lambda: self.database.write(model_calls.record, *row))
