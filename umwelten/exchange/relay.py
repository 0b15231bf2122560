"""The relay: one Supplier's reply, metered and passed to the buyer for as long as the hold covers it."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Protocol

from umwelten.exchange import replies
from umwelten.exchange.meter import Meter, Piece
from umwelten.exchange.orders import CHAT, Order
from umwelten.exchange.prices import MILLION, Prices
from umwelten.exchange.repeats import MOST_REPLY_BYTES
from umwelten.exchange.replies import Part, SupplyFailure
from umwelten.infra.json_types import Json

# A reply that is not streamed is silent until it is whole.
WHOLE_PATIENCE = 10
ERROR_BYTES = 8192


class Line(Protocol):
    """The buyer's connection."""

    gone: asyncio.Future[None]

    async def begin(self, status: int, headers: Mapping[str, str]) -> None: ...

    async def send(self, data: bytes, *, is_last: bool = False) -> None:
        """It waits while the buyer is behind."""


class Credit(Protocol):
    tokens: float
    """How many completion tokens the hold covers."""

    async def extend(self, tokens: int) -> None: ...


class OutOfCredit(Exception):
    """The next chunk is not covered, and is not relayed."""

    def __init__(self, needed: int) -> None:
        self.needed = needed


class Overrun(SupplyFailure):
    """The model takes no notice of the request's limit."""


class BuyerStalled(Exception):
    """It has stopped reading."""


class Relay:
    def __init__(self, request_id: str, order: Order, prices: Prices, credit: Credit, stall_seconds: float) -> None:
        self._order, self._prices, self._credit, self._stall_seconds = order, prices, credit, stall_seconds
        self._head = {"id": f"chatcmpl-{request_id}", "created": int(time.time()), "model": order.model}
        self.meter = Meter()
        self.has_begun = False
        """The buyer has had some of the reply, so no other Supplier can take over."""
        self._ended: dict[int, bool] = {}
        """Of each choice that has begun, whether the Supplier has said that it is whole."""
        self.withheld_tokens = 0
        self.upstream_usage: tuple[int | None, int | None] = (None, None)
        self._whole: Json = {}
        self._unsent: list[bytes] = []
        self._kept = bytearray() if order.repeat_key else None

    @property
    def has_finished(self) -> bool:
        return bool(self._ended) and all(self._ended.values())

    @property
    def has_a_whole_reply(self) -> bool:
        return bool(self._whole)

    async def run(self, reply: AsyncIterator[int | bytes], line: Line, begin: Callable[[], Awaitable[None]]) -> None:
        """All but the reply's end, which waits for the books. `begin` is called before the first byte is sent."""
        patience = self._stall_seconds * (1 if self._order.is_streamed else WHOLE_PATIENCE)
        try:
            async with asyncio.timeout(patience) as self._deadline:
                if not isinstance(status := await anext(reply, None), int):
                    raise SupplyFailure("it sent no status")
                if status != 200:
                    raise SupplyFailure(await _complaint(reply), status if 300 <= status < 600 else None)
                try:
                    await (self._stream(reply, line, begin) if self._order.is_streamed else self._take_whole(reply))
                except Overrun:
                    if not self.has_begun:
                        raise
                    ends = [
                        {"index": it, "delta": {}, "finish_reason": "length"}
                        for it, is_over in self._ended.items()
                        if not is_over
                    ]
                    self._unsent.append(self._event({"choices": ends}))
                    await self._flush(line, begin)
        except (TimeoutError, SupplyFailure) as error:
            if not (self.has_finished and self._order.body.get("n") in (None, 1)):  # then only its usage is lost
                raise (
                    SupplyFailure(f"it was silent for {patience:g} s") if isinstance(error, TimeoutError) else error
                ) from None

    def ending(self, completion_tokens: int) -> tuple[bytes, bytes | None]:
        """What is left to send, and all of the reply if it is to be kept. Its usage is what the buyer is charged."""
        order, prompt = self._order, self._order.prompt_tokens
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": completion_tokens,
            "total_tokens": prompt + completion_tokens,
        }
        usage |= {"cost": self._prices.charge(prompt, completion_tokens) / MILLION}  # type: ignore[dict-item]
        if order.is_streamed:
            is_wanted = (order.body.get("stream_options") or {}).get("include_usage")
            rest = self._event({"choices": [], "usage": usage}) * bool(is_wanted) + replies.DONE
        else:
            rest = replies.as_json(self._whole | {"usage": usage})
        is_kept = self._kept is not None and len(self._kept) + len(rest) <= MOST_REPLY_BYTES
        return rest, bytes(self._kept or b"") + rest if is_kept else None

    async def _take_whole(self, reply: AsyncIterator[int | bytes]) -> None:
        body = bytearray()
        async for data in reply:
            body += _as_bytes(data)
            if len(body) > replies.MOST_BYTES:
                raise SupplyFailure("its reply is too large")
        self._deadline.reschedule(None)
        found = replies.parsed(bytes(body))
        self.upstream_usage = replies.usage_in(found.get("usage"))
        if self._order.path == CHAT:
            part = replies.chat_part(found, is_whole=True, as_name="message")
            whole = self._head | {"object": "chat.completion"}
            try:
                await self._cover(part.pieces)
            except OutOfCredit as lack:
                # If nothing were sold, the same little credit could have a Supplier write again and again.
                part = replies.cut_short(part, int(self._credit.tokens))
                self.meter.add_within(part.pieces, float("inf"))
                self.withheld_tokens = lack.needed - self.meter.count()
                self._whole = whole | {"choices": part.choices}
                raise
            self._whole = whole | {"choices": part.choices}
        else:
            self._whole = {
                "object": "list",
                "model": self._order.model,
                "data": replies.embeddings_in(found, self._order),
            }

    async def _stream(
        self, reply: AsyncIterator[int | bytes], line: Line, begin: Callable[[], Awaitable[None]]
    ) -> None:
        events, is_done = replies.Events(), False
        while not is_done:
            data, has_news = await anext(reply, None), False
            try:
                for event in events.feed(b"\n\n" if data is None else _as_bytes(data)):
                    if is_done := event == b"[DONE]":
                        break
                    has_news |= await self._take(
                        replies.chat_part(replies.parsed(event), is_whole=False, as_name="delta")
                    )
            finally:
                # What came before a fault in the same read was metered, and so is relayed.
                if has_news and not asyncio.current_task().cancelling():  # type: ignore[union-attr]
                    await self._flush(line, begin)
            if (data is None or is_done) and not (self.has_finished or (is_done and self.has_begun)):
                raise SupplyFailure("its stream ended before its reply did")
            is_done |= data is None

    async def _take(self, part: Part) -> bool:
        """False if the chunk says nothing. It then waits for one that does, and is no sign of life."""
        self.upstream_usage = replies.usage_in(part.usage) if part.usage else self.upstream_usage
        await self._cover(part.pieces)
        if part.choices:
            self._unsent.append(self._event({"choices": part.choices}))
        for each in part.choices:
            self._ended[each["index"]] = self._ended.get(each["index"]) or bool(each["finish_reason"])
        return bool(part.pieces) or part.has_finished

    async def _cover(self, pieces: list[Piece]) -> None:
        # Our tokenizer may count a few times what the model's does, but not without end.
        most = 4 * self._order.most_tokens + 64 if self._order.most_tokens else float("inf")
        while (needed := self.meter.add_within(pieces, min(self._credit.tokens, most))) is not None:
            if needed > most:
                raise Overrun("it wrote far more than was asked for")
            self._deadline.reschedule(None)
            await self._credit.extend(2 * needed)
            self._wait_again()
            if needed > self._credit.tokens:
                raise OutOfCredit(needed)

    async def _flush(self, line: Line, begin: Callable[[], Awaitable[None]]) -> None:
        self._deadline.reschedule(None)
        data, self._unsent = b"".join(self._unsent), []
        if not self.has_begun:
            await begin()
            self.has_begun = True
        if self._kept is not None and len(self._kept) <= MOST_REPLY_BYTES:
            self._kept += data
        try:
            async with asyncio.timeout(self._stall_seconds):
                await line.send(data)
        except TimeoutError:
            raise BuyerStalled from None
        self._wait_again()

    def _wait_again(self) -> None:
        self._deadline.reschedule(asyncio.get_running_loop().time() + self._stall_seconds)

    def _event(self, fields: Json) -> bytes:
        return replies.as_event({**self._head, "object": "chat.completion.chunk", **fields})


def _as_bytes(item: int | bytes) -> bytes:
    if not isinstance(item, bytes):
        raise SupplyFailure("it sent a second status")
    return item


async def _complaint(reply: AsyncIterator[int | bytes]) -> str:
    said = b""
    with contextlib.suppress(SupplyFailure):
        while len(said) < ERROR_BYTES and (data := await anext(reply, None)) is not None:
            said += _as_bytes(data)
    return said[:ERROR_BYTES].decode(errors="replace")
