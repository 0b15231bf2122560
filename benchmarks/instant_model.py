"""An OpenAI-compatible model that plays the standard turn at once. Prints its URL, and runs until killed."""

import json
import socket
import uuid
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web

from benchmarks.turn_rules import MODEL, TOOL_CALLS


def reply_to(messages: list[dict[str, Any]]) -> dict[str, Any]:
    said = [each for each in messages if each["role"] not in ("system", "developer")]
    results = [str(each["content"]) for each in said if each["role"] == "tool"]
    if len(results) == TOOL_CALLS:
        earlier = len(said) - 1 - 2 * TOOL_CALLS
        return {"role": "assistant", "content": f"{earlier} earlier messages; results {' '.join(results)}"}
    function = {"name": "add", "arguments": json.dumps({"a": len(results), "b": 1})}
    call = {"index": 0, "id": f"call_{uuid.uuid4().hex[:12]}", "type": "function", "function": function}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


async def complete(request: web.Request) -> web.Response:
    body = await request.json()
    return response_with(reply_to(body["messages"]), body)


def response_with(message: dict[str, Any], body: dict[str, Any]) -> web.Response:
    finish = "tool_calls" if "tool_calls" in message else "stop"
    common = {"id": uuid.uuid4().hex, "created": 1, "model": MODEL}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    if not body.get("stream"):
        choice = {"index": 0, "message": message, "finish_reason": finish}
        return web.json_response(common | {"object": "chat.completion", "choices": [choice], "usage": usage})
    chunks = [
        {"choices": [{"index": 0, "delta": message, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    events = [json.dumps(common | {"object": "chat.completion.chunk"} | chunk) for chunk in chunks] + ["[DONE]"]
    return web.Response(text="".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream")


def serve(handler: Callable[[web.Request], Awaitable[web.Response]]) -> None:
    app = web.Application(client_max_size=2**28)
    app.router.add_post("/v1/chat/completions", handler)
    listener = socket.create_server(("127.0.0.1", 0))
    print(f"http://127.0.0.1:{listener.getsockname()[1]}/v1", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)


if __name__ == "__main__":
    serve(complete)
