"""A tap on the Docker socket, with which a test acts just before or after one of Gaia's requests."""

import contextlib
import re
import socket
import socketserver
import threading


@contextlib.contextmanager
def tapped(docker, path, on_request):
    """`on_request(line, is_done)` is called with such a line as `POST /containers/create`, twice for each request."""

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.line = None
            with socket.socket(socket.AF_UNIX) as engine, contextlib.suppress(OSError):
                engine.connect(str(docker.socket))
                (answering := threading.Thread(target=self.pass_back, args=[engine], daemon=True)).start()
                while data := self.request.recv(2**16):
                    if found := re.match(rb"([A-Z]+) /v[\d.]+(/[^\s?]*)", data):
                        self.line = f"{found[1].decode()} {found[2].decode()}"
                        on_request(self.line, False)
                    engine.sendall(data)
                answering.join(1)

        def pass_back(self, engine):
            with contextlib.suppress(OSError):
                while data := engine.recv(2**16):
                    if data.startswith(b"HTTP/1") and self.line:
                        on_request(self.line, True)
                    self.request.sendall(data)
                self.request.shutdown(socket.SHUT_RDWR)

    with socketserver.ThreadingUnixStreamServer(str(path), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield {"DOCKER_HOST": f"unix://{path}"}
        finally:
            server.shutdown()
            path.unlink()
