"""A request in the OpenAI chat format, which both model paths send."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pydantic_core

from umwelten.core.messages import Attachment, Message, ToolCall
from umwelten.core.models.runner import ModelRequest
from umwelten.core.spec import OutputSpec
from umwelten.core.tools import AnyTool

_CACHE_HERE = {"cache_control": {"type": "ephemeral"}}


@dataclass(frozen=True)
class Dialect:
    marks_cache: bool = False
    schema_with_tools: bool = False
    """Most servers hold a reply to its schema so strictly that the model can no longer call a tool."""


PLAIN = Dialect()


def request_body(model: str, request: ModelRequest, dialect: Dialect = PLAIN) -> dict[str, Any]:
    system = [{"role": "system", "content": request.system}] if request.system else []
    body: dict[str, Any] = {
        "model": model,
        "messages": system + [_message(message) for message in request.messages],
        "stream": True,
        "stream_options": {"include_usage": True},
        **request.options.model_dump(exclude_none=True),
    }
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
        if not request.may_call_tools:
            body["tool_choice"] = "none"
    fits_with_tools = dialect.schema_with_tools or not (request.tools and request.may_call_tools)
    if request.output and fits_with_tools and request.output.json_schema.get("type") == "object":
        body["response_format"] = _response_format(request.output)
    if dialect.marks_cache:
        _mark_for_cache(body["messages"])
    return body


def encoded(body: dict[str, Any], request: ModelRequest) -> bytes:
    """As JSON, the body of a request without its messages, with those put in after the system prompt."""

    def add(pieces: tuple[bytes, ...], more: Sequence[Message]) -> tuple[bytes, ...]:
        return *pieces, pydantic_core.to_json([_message(message) for message in more])[1:-1]

    rest = dict(body)
    said = [*map(pydantic_core.to_json, rest.pop("messages")), *request._draft.encoded.over(request.messages, add)]
    pieces = [piece for each in said for piece in (b",", each)][1:]
    return b"".join([pydantic_core.to_json(rest)[:-1], b',"messages":[', *pieces, b"]}"])


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.role == "tool":
        sent["tool_call_id"] = message.tool_call_id
        if message.is_error:  # this format has no field that says so
            sent["content"] = f"Error: {message.content}"
    elif message.tool_calls:
        sent["content"] = message.content or None
        sent["tool_calls"] = [_call(call) for call in message.tool_calls]
    elif message.attachments:
        words = [{"type": "text", "text": message.content}] if message.content else []
        sent["content"] = [*map(_file, message.attachments), *words]
    if message.provider_blocks:
        sent.update(message.provider_blocks)
    return sent


def _file(attachment: Attachment) -> dict[str, Any]:
    url = f"data:{attachment.media_type};base64,{base64.b64encode(attachment.data).decode()}"
    if attachment.pages:
        return {"type": "file", "file": {"filename": attachment.name, "file_data": url}}
    return {"type": "image_url", "image_url": {"url": url}}


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **(call.provider_blocks or {})}


def _tool(tool: AnyTool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _mark_for_cache(messages: list[dict[str, Any]]) -> None:
    """Mark the system prompt, the end of the last request, and the end of this one."""
    last_reply = next((index for index in reversed(range(len(messages))) if messages[index]["role"] == "assistant"), 0)
    for index in {0 if messages[0]["role"] == "system" else -1, last_reply - 1, -1}:
        content = messages[index]["content"]
        if messages[index]["role"] == "tool":
            messages[index] |= _CACHE_HERE
        elif content:
            parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
            messages[index]["content"] = [*parts[:-1], parts[-1] | _CACHE_HERE]


def _response_format(output: OutputSpec) -> dict[str, Any]:
    """Strict where that changes nothing: it needs every property to be required, and allows no others."""
    fits = True

    def closed(node: Any) -> Any:
        nonlocal fits
        if isinstance(node, list):
            return [closed(item) for item in node]
        if not isinstance(node, dict):
            return node
        copy = {key: closed(value) for key, value in node.items()}
        if node.get("type") == "object":
            names = node.get("properties")
            fits &= (
                bool(names)
                and not node.get("additionalProperties")
                and set(names or ()) == set(node.get("required", ()))
            )
            copy["additionalProperties"] = False
        return copy

    schema = closed(output.json_schema)
    described = {"name": output.name, "schema": schema if fits else output.json_schema, "strict": fits}
    return {"type": "json_schema", "json_schema": described}
