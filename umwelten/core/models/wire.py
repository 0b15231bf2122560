"""A request in the OpenAI chat format, which both model paths send."""

from typing import Any

from umwelten.core.messages import Message, ToolCall
from umwelten.core.models.runner import ModelRequest
from umwelten.core.tools import AnyTool


def request_body(model: str, request: ModelRequest) -> dict[str, Any]:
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
    return body


def _message(message: Message) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": message.role, "content": message.content}
    if message.tool_call_id is not None:
        sent["tool_call_id"] = message.tool_call_id
        if message.is_error:  # this format has no field that says so
            sent["content"] = f"Error: {message.content}"
    elif message.tool_calls:
        sent["content"] = message.content or None
        sent["tool_calls"] = [_call(call) for call in message.tool_calls]
    if message.provider_blocks:
        sent.update(message.provider_blocks)
    return sent


def _call(call: ToolCall) -> dict[str, Any]:
    function = {"name": call.name, "arguments": call.arguments}
    return {"id": call.id, "type": "function", "function": function, **(call.provider_blocks or {})}


def _tool(tool: AnyTool) -> dict[str, Any]:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}
