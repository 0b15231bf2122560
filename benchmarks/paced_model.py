"""An OpenAI-compatible model that streams numbered tokens at a fixed rate. Prints its URL, and runs until killed."""

import asyncio
import json
import socket
import time

from aiohttp import web

TOKENS_A_SECOND = 20


def tokens(count: int) -> list[str]:
    return [f"w{number} " for number in range(count)]


async def complete(request: web.Request) -> web.StreamResponse:
    """The prompt is the number of tokens."""
    count = int((await request.json())["messages"][-1]["content"])
    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    began = time.monotonic()
    for number, token in enumerate(tokens(count), 1):
        await asyncio.sleep(began + number / TOKENS_A_SECOND - time.monotonic())
        await response.write(_event({"choices": [{"index": 0, "delta": {"content": token}}]}))
    usage = {"prompt_tokens": 10, "completion_tokens": count}
    await response.write(_event({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}))
    await response.write(b"data: [DONE]\n\n")
    return response


def _event(chunk: object) -> bytes:
    return f"data: {json.dumps(chunk)}\n\n".encode()


if __name__ == "__main__":
    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    web.run_app(app, sock=listener, print=None, access_log=None)
