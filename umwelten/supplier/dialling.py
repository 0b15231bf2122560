"""The agent's side of the dial-in protocol, version 1, and publishing over HTTP."""

import asyncio
import codecs
import contextlib
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version

import aiohttp

from umwelten.infra.errors import ConfigError, ServiceError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.routes import route_to
from umwelten.supplier.runtimes import CHAT, EMBEDDINGS, Backend, RuntimeFailure, Served

WIRE_VERSION = 1
PING_SECONDS = 30
WELCOME_SECONDS = 30
MOST_FRAME_BYTES = 64 * 2**20
DISPLACED = 4000


@dataclass(frozen=True)
class Mycel:
    url: str
    credential: str = field(repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.credential}"}

    async def publish(self, session: aiohttp.ClientSession, body: Json) -> Json:
        """Raises ConfigError if Mycel refuses, and ServiceError if it cannot be reached."""
        status, answer = await self._post(session, body)
        if status != 200:
            raise (ServiceError if status >= 500 else ConfigError)(f"Mycel refused: {_complaint(answer, status)}")
        return answer

    async def check(self, session: aiohttp.ClientSession) -> None:
        """Whether the credential is good, before minutes are spent on probes. A body without Offers changes nothing."""
        status, answer = await self._post(session, {})
        if status in (401, 403, 404):
            raise ConfigError(f"Mycel at {self.url} refused: {_complaint(answer, status)}")

    async def _post(self, session: aiohttp.ClientSession, body: Json) -> tuple[int, Json]:
        url, patience = f"{self.url}/suppliers/offers", aiohttp.ClientTimeout(WELCOME_SECONDS)
        try:
            async with session.post(
                url, json=body, headers=self.headers, timeout=patience, allow_redirects=False, **route_to(url)
            ) as response:
                return response.status, _frame(await response.text(errors="replace"))
        except (aiohttp.ClientError, TimeoutError) as error:
            raise ServiceError(f"Mycel at {self.url} does not answer ({type(error).__name__})") from None


@dataclass
class _Request:
    room: float
    """How many more bytes Mycel has said that it will take."""
    has_room: asyncio.Event = field(default_factory=asyncio.Event)
    work: asyncio.Task[None] = field(init=False)


class Connection:
    def __init__(self, mycel: Mycel, backend: Backend, find: Callable[[str], Served | None]) -> None:
        self._mycel, self._backend, self._find = mycel, backend, find
        self.requests: dict[str, _Request] = {}
        self.was_displaced = False
        self._window = float("inf")

    async def run(self, hello: Json, on_welcome: Callable[[str], None]) -> str:
        """Until it ends. Gives the reason."""
        url = f"{self._mycel.url}/suppliers/connect"
        options: Json = {"headers": self._mycel.headers, "heartbeat": PING_SECONDS, "max_msg_size": MOST_FRAME_BYTES}
        try:
            async with (
                asyncio.timeout(WELCOME_SECONDS) as deadline,
                self._backend.session.ws_connect(url, **options, **route_to(url)) as self._socket,
            ):
                about = {"wireVersion": WIRE_VERSION, "agentVersion": version("umwelten"), "flowControl": True}
                await self._send(type="hello", **about, **hello)
                return await self._listen(deadline, on_welcome)
        except aiohttp.WSServerHandshakeError as error:
            return {401: "the credential is not accepted", 403: "the Supplier is disabled, or is no agent"}.get(
                error.status, f"HTTP {error.status}"
            )
        except (aiohttp.ClientError, TimeoutError, ConnectionError) as error:
            return f"it does not answer ({type(error).__name__})"
        finally:
            for each in list(self.requests.values()):
                each.work.cancel()

    async def _listen(self, deadline: asyncio.Timeout, on_welcome: Callable[[str], None]) -> str:
        reason = "the connection was lost"
        async for message in self._socket:
            match _frame(message.data) if message.type == aiohttp.WSMsgType.TEXT else {}:
                case {"type": "welcome", "supplierId": str(name)} as frame:
                    self._window = frame["window"] if isinstance(frame.get("window"), int) else float("inf")
                    deadline.reschedule(None)
                    on_welcome(name)
                case {"type": "request", "id": str(name), "body": dict(body)} as frame:
                    request = self.requests[name] = _Request(self._window)
                    request.work = asyncio.create_task(self._serve(name, request, frame.get("path", CHAT), body))
                    request.work.add_done_callback(lambda _, name=name: self.requests.pop(name, None))  # type: ignore[misc]
                case {"type": "cancel", "id": str(name)} if name in self.requests:
                    self.requests[name].work.cancel()
                case {"type": "credit", "id": str(name), "bytes": int(more)} if name in self.requests:
                    self.requests[name].room += more
                    self.requests[name].has_room.set()
                case {"type": "goodbye", "reason": str(said)}:
                    reason = one_line(said, 300)
        self.was_displaced = self._socket.close_code == DISPLACED and reason != "shutdown"
        return reason

    async def _serve(self, name: str, request: _Request, path: object, body: Json) -> None:
        """Only the two routes, and only for a model that is on offer: Mycel gets no other way into this machine."""
        served, text = self._find(str(body.get("model"))), codecs.getincrementaldecoder("utf-8")("replace")
        with contextlib.suppress(ConnectionError):
            try:
                if served is None or path not in (CHAT, EMBEDDINGS):
                    raise RuntimeFailure("that is not on offer")
                async with contextlib.aclosing(self._backend.forward(served, str(path), body)) as reply:
                    await self._send(type="response-head", id=name, status=await anext(reply))
                    async for data in reply:
                        while request.room <= 0:
                            request.has_room.clear()
                            await request.has_room.wait()
                        request.room -= len((decoded := text.decode(bytes(data))).encode())
                        await self._send(type="chunk", id=name, data=decoded)
                await self._send(type="end", id=name)
            except RuntimeFailure as error:
                await self._send(type="request-error", id=name, message=str(error))

    async def _send(self, **frame: object) -> None:
        await self._socket.send_str(json.dumps(frame, ensure_ascii=False))


def _frame(text: str) -> Json:
    with contextlib.suppress(ValueError):
        if isinstance(found := json.loads(text), dict):
            return found
    return {}


def _complaint(answer: Json, status: int) -> str:
    error = answer.get("error")
    return one_line(
        (error.get("message") if isinstance(error, dict) else answer.get("message") or error) or f"HTTP {status}"
    )
