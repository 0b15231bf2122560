"""The OpenAI-compatible face of a scripted model."""

import json
import time
from collections.abc import Callable, Mapping
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from umwelten.core.models.assembler import StreamAssembler
from umwelten.core.models.runner import ModelRequest
from umwelten.core.models.wire import request_body
from umwelten.testing.script import Reply, Request


class ScriptServer(ThreadingHTTPServer):
    request_queue_size = 512

    def __init__(self, host: str, port: int, model: str, reply: Callable[[Request], Reply]) -> None:
        super().__init__((host, port), _Handler)
        self.model = model
        self.reply = reply


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: ScriptServer

    def handle(self) -> None:
        try:
            super().handle()
        except ConnectionError:  # tests cancel turns and kill workers
            self.close_connection = True

    def do_GET(self) -> None:
        if self.path == "/v1/models":
            self._send_json(200, {"object": "list", "data": [{"id": self.server.model, "object": "model"}]})
        else:
            self._send_error(404, f"there is no {self.path}")

    def do_POST(self) -> None:
        data = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path != "/v1/chat/completions":
            return self._send_error(404, f"there is no {self.path}")
        try:
            body = json.loads(data)
        except ValueError:
            return self._send_error(400, "the body is not JSON")
        reply = self.server.reply(Request(body))
        if reply.status != 200:
            return self._send_error(reply.status, reply.text or "scripted failure", reply.error_headers)
        return self._stream(reply) if body.get("stream") else self._send_whole(reply)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are in `ScriptedModel.requests`, not on stderr."""

    def _send_whole(self, reply: Reply) -> None:
        assembler = StreamAssembler(self.server.model, lambda *_: None)
        for chunk in reply.as_chunks():
            time.sleep(reply.seconds_per_chunk)
            assembler.feed(chunk)
        if reply.drop:
            self.close_connection = True
            return
        [message] = request_body(self.server.model, ModelRequest("", [assembler.message()]))["messages"]
        choice = {"index": 0, "message": message, "finish_reason": assembler.finish_reason}
        whole = {"id": "scripted", "object": "chat.completion", "created": 0, "model": self.server.model}
        usage = next((chunk["usage"] for chunk in reply.as_chunks() if "usage" in chunk), None)
        self._send_json(200, {**whole, "choices": [choice], "usage": usage})

    def _stream(self, reply: Reply) -> None:
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        common = {
            "id": "scripted",
            "object": "chat.completion.chunk",
            "created": 0,
            "model": self.server.model,
        }
        for chunk in reply.as_chunks():
            time.sleep(reply.seconds_per_chunk)
            self._send_event(json.dumps({**common, **chunk}))
        if reply.drop:
            self.close_connection = True
        else:
            self._send_event("[DONE]")
            self.wfile.write(b"0\r\n\r\n")

    def _send_event(self, data: str) -> None:
        event = f"data: {data}\n\n".encode()
        self.wfile.write(b"%x\r\n%b\r\n" % (len(event), event))

    def _send_error(self, status: int, message: str, headers: Mapping[str, str] | None = None) -> None:
        self._send_json(status, {"error": {"message": message}}, headers)

    def _send_json(self, status: int, body: object, headers: Mapping[str, str] | None = None) -> None:
        data = json.dumps(body).encode()
        self._send_head(
            status, {"content-type": "application/json", "content-length": str(len(data)), **(headers or {})}
        )
        self.wfile.write(data)

    def _send_head(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
