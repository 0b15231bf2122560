"""The gate in front of every route. A route needs a known caller unless the policy names it as public."""

import logging
import time
from typing import Protocol

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from umwelten.api.common.bodies import read_body, sound_json
from umwelten.api.common.identity import User
from umwelten.api.common.json_rpc import PARSE_ERROR, error_reply
from umwelten.api.common.places import Places
from umwelten.api.common.refusals import Refusal, refusal_for
from umwelten.infra.errors import UmweltenError, one_line

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 32 * 2**20
MAX_PUBLIC_BODY_BYTES = 64 * 2**10
_EXPOSED = "www-authenticate, retry-after, x-task-id, x-thread-id, x-vercel-ai-ui-message-stream, mcp-protocol-version"


class Policy(Protocol):
    @property
    def is_open(self) -> bool: ...

    async def admit(self, request: Request) -> User | None:
        """None on a public route. Raises the Refusal of a caller who is not known."""

    def leave(self, request: Request) -> None:
        """The request is over, however it ended."""

    def is_for_any_page(self, request: Request) -> bool:
        """Whether it asks for a published file, which a sandboxed page may need too."""

    def is_json_rpc(self, path: str) -> bool: ...

    def takes_forms(self, path: str) -> bool: ...

    def record(self, request: Request, status: int, seconds: float) -> None:
        """A response has begun."""


class Gate:
    """Leaves `origin`, `user` and the body's `json` in `request.state`."""

    def __init__(self, app: ASGIApp, places: Places, policy: Policy) -> None:
        self._app, self._places, self._policy = app, places, policy

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        try:
            return await self._serve(Request(scope), receive, send)
        finally:
            self._policy.leave(Request(scope))

    async def _serve(self, request: Request, receive: Receive, send: Send) -> None:
        scope, began, added = request.scope, time.monotonic(), {"x-content-type-options": "nosniff"}

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(added)
                headers.setdefault("cache-control", "no-store")
                self._policy.record(request, message["status"], time.monotonic() - began)
            await send(message)

        try:
            passed = await self._check(request, receive, added)
        except UmweltenError as error:
            passed = refusal_for(request, error)
        except ClientDisconnect:
            return None
        if isinstance(passed, Response):
            return await passed(scope, receive, sending)
        waiting: list[Message] = [{"type": "http.request", "body": passed}]

        async def receiving() -> Message:
            return waiting.pop() if waiting else await receive()

        return await self._app(scope, receiving, sending)

    async def _check(self, request: Request, receive: Receive, added: dict[str, str]) -> bytes | Response:
        headers, state, path = request.headers, request.state, request.scope["path"]
        state.origin = self._places.public_origin(headers)
        if self._policy.is_for_any_page(request):
            added["access-control-allow-origin"] = "*"
        elif foreign := self._places.foreign_origin(headers, state.origin, is_open=self._policy.is_open):
            added |= {
                "access-control-allow-origin": foreign,
                "access-control-expose-headers": _EXPOSED,
                "vary": "origin",
            }
            if request.method == "OPTIONS":
                return _preflight(headers)
        if not path.isprintable() or b"%00" in request.scope["query_string"]:
            raise Refusal(400, "The URL holds a control character")
        state.user, state.json = await self._policy.admit(request), None
        body = await read_body(receive, headers, MAX_BODY_BYTES if state.user else MAX_PUBLIC_BODY_BYTES)
        is_call = self._policy.is_json_rpc(path) and request.method == "POST"
        if not (body or is_call) or self._policy.takes_forms(path):
            return body
        try:
            body, state.json = sound_json(body)
        except ValueError as error:
            fault = f"The body is not JSON: {one_line(error, 200)}"
            if not is_call:
                raise Refusal(400, fault) from None
            return JSONResponse(error_reply(PARSE_ERROR, fault), 200 if path.endswith("/a2a") else 400)
        # Other sites' forms are kept out by their Origin, so `curl -d` need not name the type.
        MutableHeaders(scope=request.scope).update(
            {"content-type": "application/json", "content-length": str(len(body))}
        )
        return body


def _preflight(headers: Headers) -> Response:
    allowed = {"methods": "GET, POST, PUT, DELETE", "headers": headers.get("access-control-request-headers", "")}
    named = {f"access-control-allow-{name}": value for name, value in allowed.items()}
    return Response(status_code=204, headers=named | {"access-control-max-age": "600"})
