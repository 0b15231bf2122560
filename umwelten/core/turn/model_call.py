"""One request to a model: within the budget, streamed to followers, traced and priced."""

import asyncio
import contextlib
import logging
import math
import re
import time
from dataclasses import dataclass, field, replace
from typing import Self

from umwelten.core import spans
from umwelten.core.context import CHARS_PER_TOKEN, Caps
from umwelten.core.events import Delta
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import Message
from umwelten.core.models.assembler import StreamAssembler
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import Facts
from umwelten.core.models.runner import ModelRequest, ModelRunner
from umwelten.core.response import Spend
from umwelten.core.store import steps
from umwelten.core.store.budgets import Need, Room
from umwelten.core.store.steps import Claim
from umwelten.core.turn.executions import WATCH_SECONDS
from umwelten.infra.errors import ConfigError, UmweltenError, one_line

log = logging.getLogger(__name__)

# No model is taken to write more in one reply, unless it is known to.
LONGEST_REPLY_TOKENS = 200_000


class Canceled(Exception):
    """The Task was canceled, or the step was taken from us."""


class OverBudget(Exception):
    def __init__(self, reason: str, *, is_about_size: bool = False) -> None:
        super().__init__(reason)
        self.is_about_size = is_about_size
        """A smaller request might have been made."""


class GiveUp(Exception):
    """This model cannot do the step. A fallback may; otherwise the Task fails with this finish reason."""

    def __init__(self, error: str, finish_reason: str | None = None, notes: tuple[Message, ...] = ()) -> None:
        super().__init__(error)
        self.finish_reason = finish_reason
        self.notes = notes


class StrategyFailed(GiveUp):
    """No other model would do better."""


@dataclass
class ModelCall:
    """An attempt at a step that may call the model, and afterwards what came of that."""

    host: Host
    equipment: Equipment
    claim: Claim
    stop: asyncio.Future[None]
    runner: ModelRunner = field(init=False)
    facts: Facts = field(init=False)

    spend: Spend | None = None
    """None until a request is made."""
    reply: Message | None = None
    """As much of it as came."""
    finish_reason: str = "stop"
    unstored: list[Delta] = field(default_factory=list)
    succeeded: bool = False
    _was_capped: bool = False
    _had_schema: bool = False

    async def connect(self) -> Self:
        task = self.claim.task
        self.runner = self.host.runner(task.spec.models[task.course.model], self.equipment)
        self.facts = await self.runner.facts()
        return self

    @property
    def model(self) -> str:
        return self.claim.step.name

    @property
    def window(self) -> int | None:
        task = self.claim.task
        given = task.spec.context_window if task.course.model == 0 else None
        return task.course.window or given or self.facts.context_window

    @property
    def caps(self) -> Caps:
        return self.runner.caps.within(self.window)

    async def history(self) -> list[Message]:
        return await self.host.database.read(self.host.history.load, self.claim.task.session_id)

    async def ask(self, request: ModelRequest, prompt_tokens: int | None = None) -> Message:
        """The whole reply. Raises ProviderError, OverBudget or Canceled if there is none."""
        task, most_chars, room = self.claim.task, math.inf, Room()
        request = replace(request, user_id=task.user_id)
        if "response_format" in task.course.dropped:
            request = replace(request, output=None)
        self._had_schema = request.output is not None
        if task.spec.limits:
            size = prompt_tokens or request.estimate_tokens()
            rest_of_window = max(self.window - size, 1) if self.window else LONGEST_REPLY_TOKENS
            most = request.options.max_tokens or self.facts.max_output_tokens or rest_of_window
            room = await self._reserve(size, most)
            self._was_capped = room.tokens < most and "max_tokens" not in task.course.dropped
            if self._was_capped:
                request = replace(request, options=request.options.model_copy(update={"max_tokens": int(room.tokens)}))
            # Where the provider was told the limit, it counts better than we do, and this is only a backstop.
            most_chars = room.tokens * CHARS_PER_TOKEN * (1.5 if self._was_capped else 1)
        with spans.model_call(self.claim, self.runner, request) as record:
            with self.host.streams.open(self.claim) as stream:
                is_shown = self.claim.step.kind == "model"
                reply = StreamAssembler(self.model, stream.add if is_shown else lambda *_: None)
                begun = time.monotonic()
                failure = await self._listen(request, reply, most_chars)
                self.host.last_call_seconds[f"{self.claim.step.kind} {self.model}"] = time.monotonic() - begun
                self.reply = reply.message()
            self.unstored, self.spend = stream.unstored(), reply.spend(request, self.facts)
            if not (failure or reply.finish_reason or self.stop.done() or reply.characters > most_chars):
                failure = ProviderError("the stream ended before the reply did")
            record(reply, self.reply, self.spend, failure)
        if failure is None and reply.finish_reason == "length" and self._was_capped:
            raise OverBudget(f"{room.limit} is reached, and the reply was cut off there")
        if failure is None and reply.finish_reason:
            self.finish_reason = reply.finish_reason if reply.finish_reason in ("length", "content_filter") else "stop"
            self.succeeded = True
            return self.reply
        if self.stop.done():
            raise Canceled
        raise failure or OverBudget(f"{room.limit} is reached, and the reply was cut off there")

    def refused_field(self, error: ProviderError) -> str | None:
        """A field that we added to the request, if that is what the provider objects to."""
        if self._had_schema and error.blames_schema:
            return "response_format"
        blames_cap = error.is_bad_request and re.search(
            r"max[_ ]?\w*tokens|in the (completion|output)", str(error), re.IGNORECASE
        )
        return "max_tokens" if self._was_capped and blames_cap else None

    async def _reserve(self, prompt_tokens: int, most_output_tokens: float) -> Room:
        need = Need(self.model, prompt_tokens, self.facts.price_at(prompt_tokens), most_output_tokens)
        while (room := await self.host.database.jot(steps.reserve, self.claim, need)) is None:
            await asyncio.wait([self.stop], timeout=WATCH_SECONDS)
            if self.stop.done():
                raise Canceled
        if room.tokens < 1:
            raise OverBudget(room.reason, is_about_size=room.is_about_size)
        return room

    async def _listen(self, request: ModelRequest, reply: StreamAssembler, most_chars: float) -> ProviderError | None:
        """Feed `reply` until the stream ends, fails or is stopped. Stopping closes the connection."""

        async def consume() -> None:
            stream = self.runner.stream(request)
            if not hasattr(stream, "aclose"):
                getattr(stream, "close", lambda: None)()
                raise ConfigError(f"The stream method of {self.model} must be an `async def` that yields")
            async with contextlib.aclosing(stream) as pieces:
                async for piece in pieces:
                    reply.feed(piece)
                    if reply.characters > most_chars and not reply.finish_reason:
                        return
            reply.end()

        listening = asyncio.create_task(consume())
        await asyncio.wait([listening, self.stop], return_when=asyncio.FIRST_COMPLETED)
        listening.cancel()
        try:
            await listening
        except asyncio.CancelledError:
            return None
        except ProviderError as error:
            # A connection that breaks after the finish reason has cost us the usage figures at most.
            return None if reply.finish_reason and error.status is None else error
        except Exception as error:
            log.debug("A runner raised", exc_info=error)
            self.spend = reply.spend(request, self.facts)
            cause = str(error) if isinstance(error, UmweltenError) else f"{self.model} raised {error!r}"
            raise GiveUp(one_line(cause)) from None
        return None
