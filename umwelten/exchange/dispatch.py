"""A Dispatch: one request in the process that accepted it, and the steps that its workflow has taken on it.

Each step can be asked for twice. The relay outlives its activity and settles by itself, so a reply that has begun
needs nothing more of Temporal.
"""

import asyncio
import contextlib
import logging
import time
import uuid
from dataclasses import dataclass, replace
from typing import Literal

from umwelten.exchange import holds, offers, replies, selection
from umwelten.exchange.connections import Connections
from umwelten.exchange.holds import Ending, Outcome
from umwelten.exchange.offers import Listed
from umwelten.exchange.orders import Order
from umwelten.exchange.prices import Prices
from umwelten.exchange.refusals import LATER, Refused, unavailable, without_credit
from umwelten.exchange.relay import BuyerStalled, Line, OutOfCredit, Relay
from umwelten.exchange.repeats import Repeated
from umwelten.exchange.replies import SupplyFailure
from umwelten.exchange.upstream import Upstream
from umwelten.infra.database import Database, DatabaseError

log = logging.getLogger(__name__)

FIRST_HOLD_TOKENS = 1024
"""For a request that sets no limit. The hold doubles whenever the reply outgrows it."""
MOST_SUPPLIERS = 3
LONGEST_SECONDS = 3600
STREAM = {"content-type": "text/event-stream", "x-accel-buffering": "no"}
JSON = {"content-type": "application/json"}
Next = Literal["relay", "another", "settle"]


@dataclass(frozen=True)
class Means:
    database: Database
    connections: Connections
    upstream: Upstream
    owner: str
    stall_seconds: float


class Dispatch:
    def __init__(self, means: Means, order: Order, line: Line) -> None:
        self.id = uuid.uuid4().hex
        self.tokens = 0.0
        """How many completion tokens its hold covers."""
        self.is_held = False
        self.concluded: asyncio.Task[None] | None = None
        self.moved_at = time.monotonic()
        self._means, self._order, self._line = means, order, line
        self._choice: selection.Choice | None = None
        self._decided: dict[int, Next] = {}
        self._relays: dict[int, asyncio.Task[Next]] = {}
        self._relay: Relay | None = None
        self._stop: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._failures: list[dict[str, str]] = []
        self._answer: Refused | Repeated | None = None
        """What the buyer gets if no Supplier answers."""
        self._step = asyncio.Lock()
        self.has_concluded = asyncio.Event()

    @property
    def is_relaying(self) -> bool:
        return any(not each.done() for each in self._relays.values())

    @property
    def relayed_tokens(self) -> int | None:
        return self._relay.meter.count() if self._relay and self._relay.has_begun else None

    async def choose(self) -> list[str]:
        """The Suppliers to try, the best first."""
        order = self._order
        if self._choice is None:
            listed = await self._means.database.read(offers.listed, order.model)
            unknown = None if listed else await self._refusal_if_unknown()
            self._choice = selection.choose(listed, order.needs, self._means.connections.open)
            if not self._choice.ranked:
                self._answer = unknown or self._choice.refusal(order.model, order.needs)
        self.moved_at = time.monotonic()
        return [each.supplier.id for each, _ in self._choice.ranked]

    async def hold(self, place: int) -> Next:
        """At the prices of that place in the choice."""
        async with self._step:
            if place not in self._decided:
                is_over = self.concluded or self._line.gone.done() or len(self._relays) >= MOST_SUPPLIERS
                self._decided[place] = "settle" if is_over else await self._hold(self._at(place))
            self.moved_at = time.monotonic()
            return self._decided[place]

    async def relay(self, place: int) -> Next:
        if place not in self._relays:
            if self.concluded:
                return "settle"
            self._relays[place] = asyncio.create_task(self._run_relay(*self._at(place)))
        return await asyncio.shield(self._relays[place])

    def give_up(self, why: str | None = None) -> None:
        """Without a Supplier's reply, unless one is being relayed."""
        if not self.is_relaying:
            self._answer = self._answer or unavailable(why or "the request could not be dispatched")
            self._conclude(Ending("unserved"))

    def interrupt(self, why: str) -> None:
        """Also a reply that is being relayed."""
        if not self._stop.done():
            self._stop.set_result(None)
        self.give_up(why)

    async def extend(self, tokens: int) -> None:
        prices, prompt = self._prices, self._order.prompt_tokens
        with contextlib.suppress(DatabaseError):
            amount = await self._means.database.jot(holds.extend, self.id, prices.charge(prompt, tokens))
            self.tokens = max(self.tokens, prices.tokens_within(amount, prompt))

    async def _refusal_if_unknown(self) -> Refused | None:
        means, model, allowed = self._means, self._order.model, self._order.buyer.application.models
        if await means.database.read(offers.is_known, model):
            return None
        catalogue = selection.catalogue(await means.database.read(offers.listed), means.connections.open)
        return selection.unheard_of(model, [it["id"] for it in catalogue if not allowed or it["id"] in allowed])

    def _at(self, place: int) -> tuple[Listed, Prices]:
        assert self._choice is not None
        return self._choice.ranked[place]

    async def _hold(self, at: tuple[Listed, Prices]) -> Next:
        assert self._choice is not None
        order, means = self._order, self._means
        wanted = FIRST_HOLD_TOKENS if order.most_tokens is None else order.most_tokens
        try:
            amount = await means.database.jot(
                holds.place, self.id, means.owner, order, at, wanted, self._choice.considered
            )
        except Repeated as repeated:
            self._answer = repeated
            return "settle"
        except Refused as refusal:
            is_first_word = not self._relays  # a fault of the last Supplier says more than the price of the next
            self._answer = refusal if is_first_word else self._answer
            return "another" if refusal.status == 402 else "settle"  # the next may be cheaper
        if amount is None:
            considered = [{"model": order.model, "eligible": False, "reason": "supplier-at-capacity"}]
            told = f"Every Offer of {order.model} is at its capacity"
            self._answer = self._answer or Refused(503, "no_eligible_offer", told, LATER, considered=considered)
            return "another"
        self._prices, self.is_held, self._answer = at[1], True, None
        self.tokens = at[1].tokens_within(amount, order.prompt_tokens)
        return "relay"

    async def _run_relay(self, listed: Listed, prices: Prices) -> Next:
        if self._line.gone.done():
            self._conclude(Ending("unserved"))
            return "settle"
        relay = self._relay = Relay(self.id, self._order, prices, self, self._means.stall_seconds)
        running = asyncio.create_task(self._pass_on(relay, listed))
        ends: list[asyncio.Future[None]] = [running, self._line.gone, self._stop]
        await asyncio.wait(ends, timeout=LONGEST_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        running.cancel()
        outcome = await self._outcome_of(running, relay, listed)
        self.moved_at = time.monotonic()
        if outcome is None:
            return "another"
        counts = relay.meter.count(), relay.withheld_tokens, relay.upstream_usage
        self._conclude(Ending(outcome) if outcome == "unserved" else Ending(outcome, *counts))
        return "settle"

    async def _pass_on(self, relay: Relay, listed: Listed) -> None:
        async with contextlib.aclosing(self._means.upstream.call(listed.supplier, self._order)) as reply:
            await relay.run(reply, self._line, self._begin)

    async def _outcome_of(self, running: asyncio.Task[None], relay: Relay, listed: Listed) -> Outcome | None:
        """None if another Supplier may try."""
        try:
            await running
        except OutOfCredit:
            self._answer = without_credit()
            return "credit-exhausted"
        except (asyncio.CancelledError, BuyerStalled) as stop:
            self._answer = Refused(503, "interrupted", "The reply was cut off by the Exchange", LATER)
            is_the_buyers = self._line.gone.done() or isinstance(stop, BuyerStalled)
            return "buyer-aborted" if is_the_buyers else "interrupted" if relay.has_begun else "unserved"
        except Exception as error:
            failure = error if isinstance(error, SupplyFailure) else SupplyFailure("its reply could not be relayed")
            cause = failure.for_the_books
            log.warning("%s failed request %s: %s.", listed.supplier.id, self.id, cause, exc_info=failure is not error)
            self._failures.append({"supplierId": listed.supplier.id, "cause": cause})
            self._answer = failure.as_refusal(self._order)
            return "supply-failed" if relay.has_begun else "unserved" if failure.is_the_buyers else None
        return "completed"

    async def _begin(self) -> None:
        """On record first, so that whoever settles after a crash knows that there was a reply."""
        with contextlib.suppress(DatabaseError):
            await self._means.database.jot(holds.checkpoint, {self.id: 0})
        await self._line.begin(200, STREAM | {"x-request-id": self.id})

    def _conclude(self, ending: Ending) -> None:
        self.concluded = self.concluded or asyncio.create_task(self._settle_and_answer(ending))

    async def _settle_and_answer(self, ending: Ending) -> None:
        """The books come first, so a buyer who has the whole reply finds the Charge there, and its slot free."""
        relay, rest, kept = self._relay, b"", None
        try:
            if relay and (
                ending.outcome == "completed" or (ending.outcome == "credit-exhausted" and relay.has_a_whole_reply)
            ):
                rest, kept = relay.ending(int(min(ending.completion_tokens, self.tokens)))
            async with self._step:
                settled = await self._settle(replace(ending, failures=self._failures, reply=kept))
            if rest and settled != ending.outcome and not self._order.is_streamed:
                rest, self._answer = b"", unavailable("this request was given up for lost")
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._means.stall_seconds):
                    await self._answer_with(rest, bool(relay and relay.has_begun))
        finally:
            self.has_concluded.set()

    async def _settle(self, ending: Ending) -> str | None:
        """It waits out a database that is down."""
        while self.is_held:
            try:
                record = await self._means.database.write(holds.settle, self.id, ending)
                self.is_held = False
                return str(record.outcome) if record else None
            except DatabaseError as error:
                log.warning("%s. Request %s is settled when that has passed.", error, self.id)
                await asyncio.sleep(1)
        return None

    async def _answer_with(self, rest: bytes, has_begun: bool) -> None:
        answer, named = self._answer or unavailable("the request could not be dispatched"), {"x-request-id": self.id}
        if isinstance(answer, Repeated):
            return await send_again(self._line, self._order, answer)
        if not has_begun:
            await self._line.begin(*((200, JSON | named) if rest else (answer.status, JSON | named | answer.headers)))
        fault = (replies.as_event if has_begun else replies.as_json)(answer.body())
        return await self._line.send(rest or fault, is_last=True)


async def send_again(line: Line, order: Order, repeated: Repeated) -> None:
    named = {"x-request-id": repeated.request_id, "idempotent-replayed": "true"}
    await line.begin(200, (STREAM if order.is_streamed else JSON) | named)
    await line.send(repeated.reply, is_last=True)
