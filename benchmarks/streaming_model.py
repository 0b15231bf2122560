"""An OpenAI-compatible model that streams `max_tokens` words at once, each in a write of its own. Prints its URL."""

import json
import uuid
from typing import Any

from aiohttp import web

from benchmarks.instant_model import serve


async def stream(request: web.Request) -> web.StreamResponse:
    body = await request.json()
    common = {"id": uuid.uuid4().hex, "object": "chat.completion.chunk", "created": 1, "model": body["model"]}

    def event(delta: dict[str, Any], finish: str | None = None) -> bytes:
        chunk = common | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}
        return f"data: {json.dumps(chunk)}\n\n".encode()

    response = web.StreamResponse(headers={"content-type": "text/event-stream"})
    await response.prepare(request)
    await response.write(event({"role": "assistant", "content": " word"}))
    words = [event({"content": each}) for each in (" words", " word")]  # the proxy ends a stream that repeats one
    for n in range(body["max_tokens"] - 1):
        await response.write(words[n % 2])
    await response.write_eof(event({}, "stop") + b"data: [DONE]\n\n")
    return response


if __name__ == "__main__":
    serve(stream)
