"""JSON-RPC, which A2A and MCP both speak: its error codes, a refusal, and its body in the OpenAPI document."""

import math
from typing import Any

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603

_FIELDS = {"jsonrpc": {"const": "2.0"}, "id": {"type": ["integer", "string"]}, "method": {"type": "string"}}
_REQUEST = {"type": "object", "properties": _FIELDS | {"params": {"type": "object"}}, "required": ["jsonrpc", "method"]}
JSON_RPC_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _REQUEST}}}}


def is_an_id(given: object) -> bool:
    """1e999 is JSON, but it is read as infinity, which cannot be sent back."""
    return isinstance(given, str | int | None) or (isinstance(given, float) and math.isfinite(given))


def error_reply(code: int, cause: str, request_id: object = None) -> dict[str, Any]:
    return {
        "jsonrpc": "2.0",
        "id": request_id if is_an_id(request_id) else None,
        "error": {"code": code, "message": cause},
    }
