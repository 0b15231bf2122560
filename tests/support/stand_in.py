"""A loopback HTTP server for the services that tests cannot reach."""

import contextlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Received:
    method: str
    path: str
    headers: dict
    data: bytes

    @property
    def json(self):
        return json.loads(self.data)


@dataclass
class Response:
    body: object = b""
    status: int = 200
    headers: dict = field(default_factory=dict)


def events(*items):
    """Server-sent events, each named by its `type` if it has one."""
    named = (f"event: {item['type']}\n" if "type" in item else "" for item in items)
    text = "".join(f"{name}data: {json.dumps(item)}\n\n" for name, item in zip(named, items, strict=True))
    return Response(text.encode(), headers={"content-type": "text/event-stream"})


@contextlib.contextmanager
def stand_in(answer, host="127.0.0.1"):
    """Gives the server's URL and the list of what it has received."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            data = self.rfile.read(int(self.headers.get("content-length", 0)))
            received.append(request := Received(self.command, self.path, self.headers, data))
            response = answer(request)
            is_json = not isinstance(response.body, bytes)
            body = json.dumps(response.body).encode() if is_json else response.body
            self.send_response(response.status)
            usual = {"content-length": len(body)} | ({"content-type": "application/json"} if is_json else {})
            for name, value in (usual | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(b"" if self.command == "HEAD" else body)

        do_POST = do_PATCH = do_PUT = do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((host, 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield f"http://{host}:{server.server_address[1]}", received
        finally:
            server.shutdown()
