"""An MCP server's tools as ours."""

import asyncio
import hashlib
import json
import re
from typing import Any

from mcp import types

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Effect, schema_tool, tool
from umwelten.infra.threads import start_thread
from umwelten.protocols.mcp_client import McpConnection, McpError


def tools_of(connection: McpConnection, server_name: str | None) -> list[AnyTool]:
    """Named `mcp__SERVER__TOOL`, as skills that are written for other clients expect."""
    prefix = f"mcp__{server_name}__" if server_name else ""
    return [_as_tool(connection, each, _fitting(prefix + each.name)) for each in connection.tools]


def text_of(result: types.CallToolResult) -> str:
    parts = list(map(_block_text, result.content))
    has_text = any(isinstance(each, types.TextContent) for each in result.content)
    if result.structured_content is not None and not has_text:
        parts.append(json.dumps(result.structured_content, ensure_ascii=False))
    return "\n".join(parts)


def _as_tool(connection: McpConnection, listed: types.Tool, name: str) -> AnyTool:
    hints = listed.annotations or types.ToolAnnotations()
    effect: Effect = "read" if hints.read_only_hint else "idempotent" if hints.idempotent_hint else "once"

    async def call(arguments: dict[str, Any], context: ToolContext) -> str:
        def on_progress(text: str) -> None:
            start_thread(lambda: context.progress(text))

        assert connection.loop is not None
        work = connection.call(listed.name, arguments, may_repeat=effect != "once", on_progress=on_progress)
        try:
            result = await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, connection.loop))
        except McpError as error:
            raise ToolError(f"{name} failed: {error}") from None
        if result.is_error:
            raise ToolError(text_of(result) or f"{name} failed")
        return text_of(result)

    schema = {key: value for key, value in listed.input_schema.items() if key != "$schema"}
    return tool(schema_tool(call, name, listed.description or listed.title or "", schema), effect=effect)


def _fitting(name: str) -> str:
    """Providers take 64 letters, digits, _ and -. The hash keeps apart two names that differ in other signs."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)
    return (
        name if plain == name and len(name) <= 64 else f"{plain[:57]}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"
    )


def _block_text(block: object) -> str:
    match block:
        case types.TextContent(text=text) | types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
            return str(text)
        case types.ResourceLink():
            return f"[{block.name}]({block.uri})"
        case types.EmbeddedResource():
            return f"[{block.resource.uri} is not text]"
    return f"[{getattr(block, 'mime_type', 'content')}, which a tool's result cannot carry]"
