"""/a2a. The SDK parses, dispatches and speaks 0.3; a2a_handler.py does the work."""

import json
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import cast

from a2a.server.context import ServerCallContext
from a2a.server.routes.common import ServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from fastapi import APIRouter, Request, Response
from sse_starlette import EventSourceResponse
from starlette.responses import JSONResponse

from umwelten.api.common.json_rpc import INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, JSON_RPC_BODY, error_reply
from umwelten.api.common.streaming import Events
from umwelten.api.habitat.a2a_handler import Handler
from umwelten.api.habitat.door import Visit
from umwelten.habitat.a2a_view import with_whole_numbers
from umwelten.infra.errors import one_line
from umwelten.protocols.a2a_names import PARKED

router = APIRouter(tags=["A2A"])

# It logs each malformed request with a traceback. The handler logs what is our own fault.
logging.getLogger("a2a").setLevel(logging.CRITICAL)


class _Contexts(ServerCallContextBuilder):
    def build(self, request: Request) -> ServerCallContext:
        # The method's name says which version is spoken, so a client need not say so too.
        version = request.headers.get("a2a-version") or ("0.3" if "/" in request.state.json["method"] else "1.0")
        return ServerCallContext(state={"headers": {"a2a-version": version}, "request": request.state})


_DISPATCHER = JsonRpcDispatcher(Handler(), _Contexts(), enable_v0_3_compat=True)


@router.post("/a2a", openapi_extra=JSON_RPC_BODY)
async def a2a(request: Request, visit: Visit) -> Response:
    """A2A 1.0 and 0.3 over JSON-RPC."""
    state = request.state
    state.visit, state.refusal, state.was_handled = visit, None, False
    if not isinstance(state.json, dict) or not isinstance(state.json.get("params", {}), dict | list | None):
        return JSONResponse(error_reply(INVALID_REQUEST, "A request is one JSON-RPC object; batches are not supported"))
    if _has_garbled_file(state.json):
        cause = "Invalid params: a file's bytes are not base64"
        return JSONResponse(error_reply(INVALID_PARAMS, cause, state.json.get("id")))
    response = await _DISPATCHER.handle_requests(request)
    if not isinstance(response, EventSourceResponse):
        return state.refusal.response("/a2a") if state.refusal else _blamed(request, response)
    events = cast(AsyncGenerator[dict[str, str], None], response.body_iterator)
    first = await anext(events)  # in 0.3 the request is not looked at before this
    if state.refusal or not state.was_handled:
        await events.aclose()
        return state.refusal.response("/a2a") if state.refusal else _blamed(request, Response(first["data"]))
    return Events(_frames(first, events))


def _has_garbled_file(call: object) -> bool:
    """In 0.3 the SDK would drop the characters that are not base64, and go on with the rest."""

    def is_garbled(part: object) -> bool:
        match part:
            case {"file": {"bytes": str(data)}}:
                return not re.fullmatch(r"[A-Za-z0-9+/=\s]*", data)
        return False

    match call:
        case {"params": {"message": {"parts": [*parts]}}}:
            return any(map(is_garbled, parts))
    return False


def _blamed(request: Request, response: Response) -> Response:
    """The SDK calls it an internal error when it cannot convert a request, as with a file that is not base64."""
    reply = with_whole_numbers(bytes(response.body))
    if not request.state.was_handled and reply.get("error", {}).get("code") == INTERNAL_ERROR:
        reply["error"] = {"code": INVALID_PARAMS, "message": f"Invalid params: {one_line(reply['error']['message'])}"}
    return JSONResponse(reply)


async def _frames(first: dict[str, str], rest: AsyncIterator[dict[str, str]]) -> AsyncGenerator[bytes, None]:
    yield _frame(first["data"])
    async for event in rest:
        yield _frame(event["data"])


def _frame(data: str) -> bytes:
    if '-required"' in data or '"metadata"' in data:
        result = (reply := with_whole_numbers(data)).get("result", {})
        if result.get("kind") == "status-update" and result["status"]["state"] in PARKED:
            result["final"] = True  # the SDK marks only an end as final, and in 0.3 a question is final too
        data = json.dumps(reply, separators=(",", ":"))
    return f"data: {data}\n\n".encode()
