"""Ending the requests that wait on the fleet, when Gaia stops. What they have asked for is stored, and goes on."""

import asyncio

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import RETRY_SOON

_STOPPING = Refusal(503, "Gaia is stopping. It goes on with what it had been asked when it runs again", RETRY_SOON)


class Closing:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._open: set[asyncio.Timeout] = set()
        self._is_closed = False

    def close(self) -> None:
        self._is_closed = True
        for limit in self._open:
            limit.reschedule(0)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        sent: list[Message] = []

        async def sending(message: Message) -> None:
            sent[1:] = [message]
            await send(message)

        try:
            async with asyncio.timeout(0 if self._is_closed else None) as limit:
                self._open.add(limit)
                await self._app(scope, receive, sending)
        except TimeoutError:
            if not limit.expired():
                raise
            if not sent:
                await _STOPPING.response(scope["path"])(scope, receive, send)
            elif "event-stream" in Headers(raw=sent[0]["headers"]).get("content-type", "") and _is_open(sent[-1]):
                await send({"type": "http.response.body"})
        finally:
            self._open.discard(limit)
        return None


def _is_open(last: Message) -> bool:
    return last["type"] == "http.response.start" or bool(last.get("more_body"))
