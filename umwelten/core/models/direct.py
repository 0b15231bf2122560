"""The direct path: an OpenAI-compatible endpoint, called without importing litellm."""

import asyncio
import codecs
import json
from collections.abc import AsyncGenerator, AsyncIterator
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import pydantic_core

from umwelten.core.messages import MAX_MESSAGE_CHARS
from umwelten.core.models.endpoint import Endpoint
from umwelten.core.models.failures import ProviderError, provider_message
from umwelten.core.models.runner import Chunk, ModelRequest
from umwelten.core.models.wire import encoded, request_body
from umwelten.infra.errors import one_line
from umwelten.infra.routes import route_to
from umwelten.infra.settings import settings

CONNECT_SECONDS = 10
_DATA = (b"data:", codecs.BOM_UTF8 + b"data:")

_sessions: dict[asyncio.AbstractEventLoop, aiohttp.ClientSession] = {}


class DirectRunner(Endpoint):
    def body(self, request: ModelRequest) -> dict[str, Any]:
        body = request_body(self.details.name, request, self.dialect)
        if not self.provider.thinking:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        return body

    def _encoded(self, request: ModelRequest) -> bytes:
        if self.dialect.marks_cache:  # the marks move with each request
            return pydantic_core.to_json(self.body(request))
        return encoded(self.body(replace(request, messages=())), request)

    def headers(self, request: ModelRequest) -> dict[str, str]:
        has_key = self.key and not urlsplit(str(self.url)).username
        return {"content-type": "application/json"} | ({"authorization": f"Bearer {self.key}"} if has_key else {})

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        parts = urlsplit(str(self.url))
        url = parts._replace(path=f"{parts.path}/chat/completions").geturl()
        silence = settings().model_timeout_seconds
        try:
            async with session().post(
                url,
                data=self._encoded(request),
                headers=self.headers(request),
                timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=silence),
                allow_redirects=False,
                **route_to(url),
            ) as response:
                if response.status >= 300:
                    message = provider_message(await response.text(errors="replace"))
                    raise ProviderError(message, response.status, response.headers)
                if response.content_type != "text/event-stream":
                    yield _parse(await response.read())
                    yield _FINISHED
                    return
                async for data in _event_data(response.content):
                    yield _FINISHED if data == b"[DONE]" else _parse(data)
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            cause = getattr(error, "os_error", "timed out")
            raise ProviderError(f"could not connect ({one_line(cause, 120)})") from None
        except TimeoutError:
            raise ProviderError(f"nothing came for {silence:g} seconds") from None
        except aiohttp.ClientError as error:
            raise ProviderError(f"the connection broke ({type(error).__name__})") from None


# Some servers end a whole reply without ever giving a finish reason.
_FINISHED: Chunk = {"choices": [{"finish_reason": "stop"}]}


def _parse(data: bytes) -> Chunk:
    try:
        chunk: Chunk = json.loads(data)
    except (ValueError, RecursionError):
        raise ProviderError(
            f"it sent something that is not JSON: {one_line(data[:80].decode(errors='replace'))}"
        ) from None
    return chunk


async def _event_data(stream: aiohttp.StreamReader) -> AsyncIterator[bytes]:
    """The data of each server-sent event. Comments and other fields say nothing that we need."""
    lines: list[bytes] = []
    rest = b""
    async for piece in stream.iter_any():
        whole = (rest + piece).splitlines(keepends=True)
        # A CR at the end may be half of a CRLF.
        rest = whole.pop() if whole and not whole[-1].endswith(b"\n") else b""
        if len(rest) > MAX_MESSAGE_CHARS:
            raise ProviderError("it sent a line that is longer than any reply may be", 413)
        for line in whole:
            if line.startswith(_DATA):
                lines.append(line.partition(b":")[2].strip())
            elif not line.strip() and (data := b"\n".join(lines)):
                lines = []
                yield data
    if last := b"\n".join([*lines, rest.partition(b":")[2] if rest.startswith(_DATA) else b""]).strip():
        yield last  # some servers leave out the final blank line


def session() -> aiohttp.ClientSession:
    """Keeps connections open between steps, for less time than servers commonly do."""
    loop = asyncio.get_running_loop()
    if loop not in _sessions:
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
        _sessions[loop] = aiohttp.ClientSession(connector=connector, cookie_jar=aiohttp.DummyCookieJar())
    return _sessions[loop]


async def close_connections() -> None:
    if session := _sessions.pop(asyncio.get_running_loop(), None):
        await session.close()
