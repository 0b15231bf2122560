"""/mcp: stateless Streamable HTTP, so that any process can answer any request."""

import functools
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from fastapi import APIRouter, Request, Response
from mcp import types
from mcp.server import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.shared.exceptions import MCPError
from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from umwelten.api.common import VERSION
from umwelten.api.common.gate import MAX_BODY_BYTES
from umwelten.api.common.json_rpc import INVALID_REQUEST, JSON_RPC_BODY, error_reply
from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat import mcp_content, mcp_tasks, mcp_tools
from umwelten.api.habitat.door import Door, Visit
from umwelten.api.habitat.mcp_call import APPS_EXTENSION, TASKS_EXTENSION, Call
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.masking import masked

log = logging.getLogger(__name__)
# It logs each malformed request, and each client that leaves, with a traceback.
logging.getLogger("mcp.server").setLevel(logging.CRITICAL)

router = APIRouter(tags=["MCP"])

_METHODS: dict[str, tuple[type[types.RequestParams], Callable[[Call, Any], Awaitable[Any]]]] = {
    "tools/list": (types.PaginatedRequestParams, mcp_tools.list_tools),
    "tools/call": (types.CallToolRequestParams, mcp_tools.call_tool),
    "prompts/list": (types.PaginatedRequestParams, mcp_content.list_prompts),
    "prompts/get": (types.GetPromptRequestParams, mcp_content.get_prompt),
    "resources/list": (types.PaginatedRequestParams, mcp_content.list_resources),
    "resources/templates/list": (types.PaginatedRequestParams, mcp_content.list_templates),
    "resources/read": (types.ReadResourceRequestParams, mcp_content.read_resource),
    "tasks/get": (mcp_tasks.TaskParams, mcp_tasks.get_task),
    "tasks/update": (mcp_tasks.TaskParams, mcp_tasks.update_task),
    "tasks/cancel": (mcp_tasks.TaskParams, mcp_tasks.cancel_task),
}


def mcp_manager(door: Door) -> StreamableHTTPSessionManager:
    server: Server[Any] = Server(door.habitat.name, version=VERSION)
    server.extensions |= {TASKS_EXTENSION: {}, APPS_EXTENSION: {}}
    for method, (params, handler) in _METHODS.items():
        server.add_request_handler(method, params, functools.partial(_handle, handler))
    return StreamableHTTPSessionManager(server, stateless=True, max_request_body_size=2 * MAX_BODY_BYTES)


async def _handle(
    handler: Callable[[Call, Any], Awaitable[Any]], context: ServerRequestContext[Any, Any], params: Any
) -> Any:
    assert context.request is not None
    try:
        return await handler(Call(context, context.request.state.visit, context.request.state.agent), params)
    except MCPError:
        raise
    except UmweltenError as error:
        is_theirs = isinstance(error, InputError) or (isinstance(error, Refusal) and error.status == 404)
        raise MCPError(types.INVALID_PARAMS if is_theirs else types.INTERNAL_ERROR, masked(str(error))) from None
    except Exception:
        log.exception("An MCP request broke")
        raise MCPError(types.INTERNAL_ERROR, "The server's log has the cause") from None


class _ByTheSdk(Response):
    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await scope["app"].state.mcp.handle_request(scope, receive, send)


@router.post("/mcp/", include_in_schema=False)
@router.post("/mcp", openapi_extra=JSON_RPC_BODY)
async def mcp(request: Request, visit: Visit) -> Response:
    """The Habitat's tools, its skills as prompts and its artifacts as resources."""
    return await answer(request, visit, None)


async def answer(request: Request, visit: Visit, agent: str | None) -> Response:
    request.state.visit, request.state.agent = visit, agent
    match request.state.json:
        case {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": name, **rest}}:
            if name != mcp_tools.WAIT and "requestState" not in rest:
                await visit.door.check_room(visit.user)  # here, while the status can still say so
        case {"jsonrpc": "2.0"}:
            pass
        case _:
            return JSONResponse(error_reply(INVALID_REQUEST, "A request is one JSON-RPC 2.0 object"), 400)
    return _ByTheSdk()
