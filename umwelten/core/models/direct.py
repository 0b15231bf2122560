"""The direct path: an OpenAI-compatible endpoint, called without importing litellm."""

import asyncio
import json
import weakref
from collections.abc import AsyncGenerator
from typing import Any
from urllib.parse import urlsplit

import httpx2
import pydantic_core

from umwelten.core.messages import MAX_MESSAGE_CHARS
from umwelten.core.models.endpoint import Endpoint, is_loopback
from umwelten.core.models.failures import ProviderError, provider_message
from umwelten.core.models.runner import Chunk, ModelRequest
from umwelten.core.models.wire import request_body
from umwelten.infra.errors import one_line
from umwelten.infra.settings import settings

CONNECT_SECONDS = 10

_clients: weakref.WeakKeyDictionary[asyncio.AbstractEventLoop, dict[bool, httpx2.AsyncClient]]
_clients = weakref.WeakKeyDictionary()


class DirectRunner(Endpoint):
    def body(self, request: ModelRequest) -> dict[str, Any]:
        body = request_body(self.details.name, request)
        if not self.provider.thinking:
            body["chat_template_kwargs"] = {"enable_thinking": False}
        return body

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        parts = urlsplit(str(self.url))
        url = parts._replace(path=f"{parts.path}/chat/completions").geturl()
        headers = {"content-type": "application/json"}
        if self.key:
            headers["authorization"] = f"Bearer {self.key}"
        silence = settings().model_timeout_seconds
        try:
            async with _client(url).stream(
                "POST",
                url,
                content=pydantic_core.to_json(self.body(request)),
                headers=headers,
                timeout=httpx2.Timeout(silence, connect=CONNECT_SECONDS),
            ) as response:
                if not response.is_success:
                    await response.aread()
                    raise ProviderError(provider_message(response.text), response.status_code, response.headers)
                if "text/event-stream" not in response.headers.get("content-type", ""):
                    yield _parse(await response.aread())
                    yield _FINISHED
                    return
                async for event in httpx2.EventSource(response, max_event_size=MAX_MESSAGE_CHARS * 4):
                    if event.data.strip() == "[DONE]":
                        yield _FINISHED
                    elif event.data.strip():
                        yield _parse(event.data)
        except httpx2.ConnectError as error:
            raise ProviderError(f"could not connect ({one_line(error, 120)})") from None
        except httpx2.ReadTimeout:
            raise ProviderError(f"nothing came for {silence:g} seconds") from None
        except httpx2.HTTPError as error:
            raise ProviderError(f"the connection broke ({one_line(error, 120) or type(error).__name__})") from None


# Some servers end a whole reply without ever giving a finish reason.
_FINISHED: Chunk = {"choices": [{"finish_reason": "stop"}]}


def _parse(data: str | bytes) -> Chunk:
    try:
        chunk: Chunk = json.loads(data)
    except ValueError:
        raise ProviderError(f"it sent something that is not JSON: {one_line(repr(data[:80]))}") from None
    return chunk


def _client(url: str) -> httpx2.AsyncClient:
    """A client that keeps connections open between steps. A proxy is never used for this machine."""
    clients = _clients.setdefault(asyncio.get_running_loop(), {})
    remote = not is_loopback(url)
    if remote not in clients:
        limits = httpx2.Limits(max_connections=None, max_keepalive_connections=64, keepalive_expiry=4)
        clients[remote] = httpx2.AsyncClient(limits=limits, trust_env=remote)
    return clients[remote]
