"""The Exchange's side of the dial-in protocol, version 1: many requests over one WebSocket for each agent."""

import asyncio
import contextlib
import json
import logging
import uuid
from collections import deque
from collections.abc import AsyncGenerator
from typing import Any, Protocol

from umwelten.exchange import offers, parties
from umwelten.exchange.refusals import Refused
from umwelten.exchange.replies import SupplyFailure, as_json
from umwelten.infra.database import Database, DatabaseError
from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json

log = logging.getLogger(__name__)

WIRE_VERSION = 1
HELLO_SECONDS = 10
DISPLACED, SHUTDOWN, BAD_HANDSHAKE, WRONG_VERSION, REJECTED = range(4000, 4005)
WINDOW_BYTES = 256 * 2**10
"""How far an agent that knows of flow control may be ahead of the buyer, for each request."""
MOST_BUFFERED_BYTES = 64 * 2**20
"""The same for one that does not. Past it the request fails, since waiting would hold up the agent's others."""


class Socket(Protocol):
    async def send(self, text: str) -> None:
        """Raises ConnectionError if it is closed."""

    async def receive(self) -> str:
        """Raises ConnectionResetError if it broke, and ConnectionError if it was closed."""

    async def close(self, code: int) -> None: ...


class _Inbox:
    def __init__(self) -> None:
        self.waiting: deque[int | bytes | SupplyFailure | None] = deque()
        self.bytes = 0
        self.has_news = asyncio.Event()

    def put(self, item: int | bytes | SupplyFailure | None) -> None:
        self.bytes += len(item) if isinstance(item, bytes) else 0
        if self.bytes > MOST_BUFFERED_BYTES:  # and stays so
            self.waiting.clear()
            item = SupplyFailure("it sent too much at once")
        self.waiting.append(item)
        self.has_news.set()

    async def take(self) -> int | bytes | SupplyFailure | None:
        """Chunks that have piled up come as one."""
        while not self.waiting:
            self.has_news.clear()
            await self.has_news.wait()
        if not isinstance(self.waiting[0], bytes):
            return self.waiting.popleft()
        chunks = []
        while self.waiting and isinstance(first := self.waiting[0], bytes):
            chunks.append(first)
            self.waiting.popleft()
        self.bytes -= len(data := b"".join(chunks))
        return data


class Connection:
    def __init__(self, supplier: parties.Party, socket: Socket, has_flow_control: bool) -> None:
        self.supplier, self._socket, self._has_flow_control = supplier, socket, has_flow_control
        self.reason: str | None = None
        self._inboxes: dict[str, _Inbox] = {}
        self._telling: set[asyncio.Task[None]] = set()

    async def call(self, path: str, body: Json) -> AsyncGenerator[int | bytes, None]:
        name, inbox, taken = uuid.uuid4().hex, _Inbox(), 0
        self._inboxes[name] = inbox
        try:
            await self.send(type="request", id=name, path=path, body=body)
            while (item := await inbox.take()) is not None:
                if isinstance(item, SupplyFailure):
                    raise item
                yield item
                taken += len(item) if isinstance(item, bytes) else 0
                if self._has_flow_control and taken >= WINDOW_BYTES // 2:
                    await self.send(type="credit", id=name, bytes=taken)
                    taken = 0
        except ConnectionError:
            raise SupplyFailure("its Connection was lost") from None
        finally:
            if self._inboxes.pop(name, None):
                self._in_the_background(self.send(type="cancel", id=name))

    async def send(self, **frame: object) -> None:
        await self._socket.send(as_json(frame).decode())

    def take(self, frame: Json) -> None:
        """A frame for a request that is over, or of a type that is not known, is passed over."""
        if not isinstance(name := frame.get("id"), str) or (inbox := self._inboxes.get(name)) is None:
            return
        match frame:
            case {"type": "response-head", "status": int(status)}:
                inbox.put(status)
            case {"type": "chunk", "data": str(data)}:
                inbox.put(data.encode(errors="surrogatepass"))
            case {"type": "end" | "request-error" as kind}:
                self._inboxes.pop(name).put(None if kind == "end" else SupplyFailure("its runtime failed"))
            case {"type": "response-head" | "chunk"}:
                inbox.put(SupplyFailure("it sent a frame that is not valid"))

    def end(self, reason: str, code: int | None = None) -> None:
        """Its requests fail at once, whether or not the other side still listens."""
        if self.reason is None:
            self.reason = reason
            while self._inboxes:
                self._inboxes.popitem()[1].put(SupplyFailure("its Connection was lost"))
            if code:
                self._in_the_background(say_goodbye(self._socket, code, reason))

    def _in_the_background(self, telling: Any) -> None:
        self._telling.add(task := asyncio.create_task(telling))
        task.add_done_callback(self._telling.discard)
        task.add_done_callback(lambda done: done.cancelled() or done.exception())


class Connections:
    """Those that this process holds, by Supplier."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self.open: dict[str, Connection] = {}

    async def call(self, supplier_id: str, path: str, body: Json) -> AsyncGenerator[int | bytes, None]:
        if supplier_id not in self.open:
            raise SupplyFailure("its Connection was lost")
        async with contextlib.aclosing(self.open[supplier_id].call(path, body)) as items:
            async for item in items:
                yield item

    async def serve(self, supplier: parties.Party, socket: Socket) -> None:
        """Until it closes."""
        with contextlib.suppress(ConnectionError):
            if hello := await self._greeted(supplier, socket):
                await self._listen(Connection(supplier, socket, hello.get("flowControl") is True), socket)

    def end(self, supplier_id: str, reason: str, code: int) -> None:
        if connection := self.open.pop(supplier_id, None):
            connection.end(reason, code)

    async def _greeted(self, supplier: parties.Party, socket: Socket) -> Json | None:
        hello: Json = {}
        with contextlib.suppress(TimeoutError):
            hello = _frame(await asyncio.wait_for(socket.receive(), HELLO_SECONDS))
        if hello.get("type") != "hello":
            return await say_goodbye(
                socket, BAD_HANDSHAKE, f"the first frame must be a hello, within {HELLO_SECONDS} s"
            )
        if hello.get("wireVersion") != WIRE_VERSION:
            return await say_goodbye(socket, WRONG_VERSION, f"this Exchange speaks version {WIRE_VERSION}")
        try:
            if hello.get("offers") is not None:
                await self._database.write(offers.publish, supplier.id, hello)
        except Refused as refusal:
            return await say_goodbye(socket, REJECTED, f"{refusal.code}: {refusal}")
        except DatabaseError:
            return await say_goodbye(socket, SHUTDOWN, "the Exchange's database is down")
        return hello

    async def _listen(self, connection: Connection, socket: Socket) -> None:
        name, reason = connection.supplier.id, "transport-error"
        window = {"window": WINDOW_BYTES} if connection._has_flow_control else {}
        await self._note(name, "connected")
        self.end(name, "displaced", DISPLACED)
        self.open[name] = connection
        try:
            await connection.send(type="welcome", wireVersion=WIRE_VERSION, supplierId=name, **window)
            while True:
                connection.take(_frame(await socket.receive()))
        except ConnectionError as error:
            reason = reason if isinstance(error, ConnectionResetError) else "closed"
        finally:
            if self.open.get(name) is connection:
                del self.open[name]
            connection.end(reason)
            await self._note(name, "disconnected", connection.reason)

    async def _note(self, supplier_id: str, event: str, reason: str | None = None) -> None:
        try:
            await self._database.write(parties.note_connection, supplier_id, event, reason)
        except DatabaseError as error:
            log.warning("%s has %s, which is not on record: %s", supplier_id, event, one_line(error))


async def say_goodbye(socket: Socket, code: int, reason: str) -> Json | None:
    with contextlib.suppress(ConnectionError):
        await socket.send(as_json({"type": "goodbye", "reason": reason}).decode())
        await socket.close(code)
    return None


def _frame(text: str) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {}
