"""Running an app until a signal, and draining it then."""

import asyncio
import contextlib
import ipaddress
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

import uvicorn
from starlette.types import ASGIApp

from umwelten.infra.errors import ConfigError
from umwelten.infra.heap import trim_when_idle

# Longer than the idle time of common load balancers, which would otherwise reuse a connection as it closes.
KEEP_ALIVE_SECONDS = 75
# A thread that has read a file or a row waits up to this long for the interpreter. Python's 5 ms adds up.
SWITCH_SECONDS = 0.001


class _Server(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


def bind(host: str, port: int) -> socket.socket:
    """Port 0 takes any that is free. Nothing is accepted until the app runs."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda each: each[0])
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or "that is no address"
        raise ConfigError(f"Cannot listen on {host}, port {port}: {cause}; --host and --port choose another") from None
    return listener


def is_local(listener: socket.socket) -> bool:
    return ipaddress.ip_address(listener.getsockname()[0].partition("%")[0]).is_loopback


def url_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def run_app(
    app: ASGIApp, listener: socket.socket, until: Callable[[], Awaitable[None]], *, ping_seconds: float | None = None
) -> None:
    """Serve for as long as `until` runs, which is called once requests are accepted. Pings are for WebSockets."""
    options: dict[str, Any] = {"log_config": None, "access_log": False, "server_header": False, "proxy_headers": False}
    options |= {"ws": "websockets-sansio" if ping_seconds else "none", "ws_per_message_deflate": False}
    options |= {"ws_ping_interval": ping_seconds, "ws_ping_timeout": ping_seconds}
    timeouts = {"timeout_keep_alive": KEEP_ALIVE_SECONDS, "timeout_graceful_shutdown": 3}
    server = _Server(uvicorn.Config(app, http="httptools", lifespan="on", **options, **timeouts))  # type: ignore[arg-type]
    serving = asyncio.create_task(server.serve([listener]))
    sys.setswitchinterval(SWITCH_SECONDS)
    trimming = asyncio.create_task(trim_when_idle())
    try:
        while not (server.started or serving.done()):
            await asyncio.sleep(0.01)
        if server.started:
            await until()
    finally:
        trimming.cancel()
        server.should_exit = True
        await serving
