"""/a2a and the agent card. The SDK parses, dispatches and speaks 0.3; a2a_handler.py does the work."""

import json
import logging
import re
from collections.abc import AsyncGenerator, AsyncIterator
from typing import Any, cast

from a2a.server.context import ServerCallContext
from a2a.server.routes.common import ServerCallContextBuilder
from a2a.server.routes.jsonrpc_dispatcher import JsonRpcDispatcher
from fastapi import APIRouter, Request, Response
from sse_starlette import EventSourceResponse
from starlette.responses import JSONResponse

from umwelten.api.common import VERSION
from umwelten.api.common.streaming import Events
from umwelten.api.habitat.a2a_handler import Handler
from umwelten.api.habitat.door import Door, TheDoor, Visit
from umwelten.core.skills.loading import for_the_model
from umwelten.habitat.a2a_view import UI_MODE, with_whole_numbers
from umwelten.habitat.connectors import connector_names
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked
from umwelten.protocols.a2a_names import CONNECT_EXTENSION, PARKED

router = APIRouter(tags=["A2A"])

# It logs each malformed request with a traceback. The handler logs what is our own fault.
logging.getLogger("a2a").setLevel(logging.CRITICAL)

INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32600, -32602, -32603


_FIELDS = {"jsonrpc": {"const": "2.0"}, "id": {"type": ["integer", "string"]}, "method": {"type": "string"}}
_REQUEST = {"type": "object", "properties": _FIELDS | {"params": {"type": "object"}}, "required": ["jsonrpc", "method"]}
JSON_RPC_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _REQUEST}}}}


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
        fault = {"code": INVALID_REQUEST, "message": "A request is one JSON-RPC object; batches are not supported"}
        return JSONResponse({"jsonrpc": "2.0", "id": None, "error": fault})
    if _has_garbled_file(state.json):
        fault = {"code": INVALID_PARAMS, "message": "Invalid params: a file's bytes are not base64"}
        return JSONResponse({"jsonrpc": "2.0", "id": state.json.get("id"), "error": fault})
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


@router.get("/.well-known/agent.json", include_in_schema=False)
@router.get("/.well-known/agent-card.json")
def agent_card(request: Request, door: TheDoor) -> dict[str, Any]:
    """One card that clients of both versions can read."""
    origin, config, url = request.state.origin, door.directory.config(), f"{request.state.origin}/a2a"
    stimulus = door.host.stimulus(None, is_operator=False)
    about = masked(one_line(stimulus.objective or stimulus.role or "assistant"))
    skills = [{"id": "general", "name": "General", "description": about, "tags": ["general"]}]
    skills += [
        {"id": f"skill-{each.name}", "name": each.name, "description": each.description, "tags": ["skill"]}
        for each in (for_the_model(door.host.offering().skills) if door.keeper.mode == "open" else ())
    ]
    capabilities: dict[str, Any] = {"streaming": True, "pushNotifications": True}
    if connector_names(door.directory):
        capabilities["extensions"] = [{"uri": CONNECT_EXTENSION, "params": {"url": f"{origin}/connect"}}]
    interfaces = [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": each} for each in ("1.0", "0.3")]
    return {
        "name": door.habitat.name,
        "description": about,
        "version": VERSION,
        "url": url,
        "protocolVersion": "0.3",
        "preferredTransport": "JSONRPC",
        "supportedInterfaces": interfaces,
        "capabilities": capabilities,
        "defaultInputModes": ["text/plain", "application/json", "application/pdf", "image/png", "image/jpeg"],
        "defaultOutputModes": ["text/plain", UI_MODE],
        "skills": skills,
        "provider": {"organization": door.habitat.name, "url": origin},
        **security_of(door.keeper.mode),
        **({"credentialMode": config.credential_mode} if config.credential_mode else {}),
        **({"requiredCredentials": required_credentials(door)} if config.required_secrets else {}),
    }


def required_credentials(door: Door) -> list[dict[str, Any]]:
    shown = {"name", "required", "description", "label", "type", "connectPath", "scopes"}
    return [
        each.model_dump(include=shown, exclude_none=True) | {"configured": bool(door.directory.secret(each.name))}
        for each in door.directory.config().required_secrets
    ]


def security_of(mode: str) -> dict[str, Any]:
    if mode == "open":
        return {}
    scheme = {"scheme": "bearer"} | ({"bearerFormat": "JWT"} if "jwt" in mode else {})
    return {
        "securitySchemes": {"bearer": {"type": "http", **scheme, "httpAuthSecurityScheme": scheme}},
        "security": [{"bearer": []}],
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
    }
