"""A stand-in for a vendor or a runtime. The model's name, and the words of the prompt, say how it behaves."""

import asyncio
import contextlib
import json
import socket
from collections.abc import Mapping
from dataclasses import dataclass

from aiohttp import web

from umwelten.infra.threads import BackgroundLoop

SECRET = "acme-cloud-internal"
"""It is in all that the stand-in sends, and no buyer may see it."""


@dataclass
class Seen:
    place: str
    headers: Mapping
    body: dict
    sent: int = 0
    has_ended: bool = False


def chunk(delta, finish=None):
    whole = {
        "id": SECRET,
        "provider": SECRET,
        "choices": [{"index": 0, "delta": delta, "finish_reason": finish, SECRET: 1}],
    }
    return f"data: {json.dumps(whole)}\n\n".encode()


class Upstream(contextlib.AbstractContextManager):
    """`WORDS 100 HOLD 5` sends 100 words of one token each, and waits after 5 until `released`.

    At a URL that has a fault in its path, such as /garbage/v1, or with `FAULT name` in the prompt, it has that fault.
    """

    def __init__(self):
        self.seen, self.released, self.models = [], False, ["chatty"]
        self._loop, listener = BackgroundLoop("upstream"), socket.create_server(("127.0.0.1", 0), backlog=512)
        self.origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = web.Application(client_max_size=2**25)
        app.router.add_get("/{place}/v1/models", self._models)
        app.router.add_post("/{place}/v1/{route:.*}", self._answer)
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1, access_log=None)
        self._loop.submit(self._runner.setup()).result()

        async def start():
            await web.SockSite(self._runner, listener).start()

        self._loop.submit(start()).result()

    def url(self, place="good"):
        return f"{self.origin}/{place}/v1"

    def __exit__(self, *_):
        self._loop.submit(self._runner.cleanup()).result()

    async def _models(self, request):
        return web.json_response({"data": [{"id": each} for each in self.models]})

    async def _answer(self, request):
        self.seen.append(seen := Seen(request.match_info["place"], request.headers, await request.json()))
        try:
            return await self._reply(request, seen)
        finally:
            seen.has_ended = True

    async def _reply(self, request, seen):
        body = seen.body
        if request.match_info["route"] == "embeddings":
            texts = body["input"] if isinstance(body["input"], list) else [body["input"]]
            found = [
                {"index": n, "embedding": [float(len(it)), float(ord(it[0]))], SECRET: 1} for n, it in enumerate(texts)
            ]
            return web.json_response({"data": found, "model": SECRET}, status=200 if "embed" in body["model"] else 404)
        prompt = str(body["messages"][-1]["content"])
        if prompt.startswith("RAW "):
            return web.Response(text=prompt[4:])
        told = dict(zip(prompt.split(), prompt.split()[1:], strict=False))
        fault = told.get("FAULT", seen.place) if "embed" not in body["model"] else "404"
        if fault.isdigit():
            cause = "maximum context length is 8" if "long" in prompt else "bad response_format"
            return web.json_response({"error": {"message": f"{SECRET}: {cause}"}}, status=int(fault))
        deltas = self._deltas(body, prompt, told)
        if not body.get("stream"):
            await self._wait(0, told)
            message = {"role": "assistant"} | deltas[0] | {"content": "".join(it.get("content", "") for it in deltas)}
            whole = {
                "choices": [{"message": message, "finish_reason": "stop"}],
                "usage": {"prompt_tokens": 999, "cost": 7},
            }
            return web.Response(
                text="<html>" if fault == "garbage" else json.dumps(whole | {"system_fingerprint": SECRET})
            )
        response = web.StreamResponse(headers={"content-type": "text/event-stream", "x-served-by": SECRET})
        await response.prepare(request)
        await response.write(b": hello\r\n\r\n" + chunk({"role": "assistant"}))
        for place, delta in enumerate(deltas):
            await self._wait(place, told)
            if place == int(told.get("AT", 0)) and fault in ("garbage", "stall", "drop", "error"):
                while fault == "stall":
                    await response.write(b": still here\n\n" + chunk({}))
                    await asyncio.sleep(0.1)
                await response.write(
                    {"garbage": b"data: <html>\n\n", "error": b'data: {"error": "%b"}\n\n' % SECRET.encode()}.get(
                        fault, b""
                    )
                )
                return response
            for part in [bytes([each]) for each in chunk(delta)] if "BYTEWISE" in prompt else [chunk(delta)]:
                await response.write(part)
            seen.sent += 1
        await response.write(
            chunk({}, "stop") + b'data: {"choices": [], "usage": {"prompt_tokens": 999, "cost": 7}}\n\ndata: [DONE]\n\n'
        )
        return response

    def _deltas(self, body, prompt, told):
        if "TEXT" in prompt:
            text, size = prompt.partition("TEXT ")[2].encode("utf-16-le"), 2 * int(told["SIZE"])
            return [
                {"content": text[at : at + size].decode("utf-16-le", "surrogatepass")}
                for at in range(0, len(text), size)
            ]
        if body["model"] == "clever" or "CALL" in prompt:
            if body.get("tools"):
                function = {"name": body["tools"][0]["function"]["name"], "arguments": '{"harbour": "Bergen"}'}
                return [{"tool_calls": [{"index": 0, "id": "call", "type": "function", "function": function}]}]
            if body.get("response_format"):
                return [{"content": '{"zq_colour": "red", "zq_ripe": true}'}]
            if body.get("reasoning_effort"):
                return [{"reasoning_content": "Seven times thirteen.", "content": "No"}]
        if "Repeat this word" in prompt and body["model"] != "mute":
            return [{"content": prompt.split()[-1]}]
        return [{"content": told.get("WORD", " word") * int(told.get("TIMES", 1))}] * int(told.get("WORDS", 3))

    async def _wait(self, place, told):
        await asyncio.sleep(float(told.get("PAUSE", 0)))
        while place == int(told.get("HOLD", -1)) and not self.released:
            await asyncio.sleep(0.01)
