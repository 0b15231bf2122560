"""JSON-RPC, which A2A and MCP both speak: its error codes, a refusal, and its body in the OpenAPI document."""

from typing import Any

PARSE_ERROR, INVALID_REQUEST, INVALID_PARAMS, INTERNAL_ERROR = -32700, -32600, -32602, -32603

_FIELDS = {"jsonrpc": {"const": "2.0"}, "id": {"type": ["integer", "string"]}, "method": {"type": "string"}}
_REQUEST = {"type": "object", "properties": _FIELDS | {"params": {"type": "object"}}, "required": ["jsonrpc", "method"]}
JSON_RPC_BODY = {"requestBody": {"required": True, "content": {"application/json": {"schema": _REQUEST}}}}


def error_reply(code: int, cause: str, request_id: object = None) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": cause}}
