"""A connection to an MCP server, which is made again whenever it is found broken."""

import asyncio
import contextlib
import logging
import os
import shlex
import threading
from collections.abc import AsyncIterator, Callable, Mapping
from pathlib import Path
from typing import Any, TextIO

import httpx2
from mcp import Client, StdioServerParameters, stdio_client, types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from umwelten.infra.capture import Capped
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.masking import masked
from umwelten.infra.routes import is_loopback
from umwelten.protocols.mcp_oauth import oauth_for
from umwelten.protocols.mcp_server import McpServer

log = logging.getLogger(__name__)
# The SDK logs, with a traceback, what we report in a line. A program that sets up logging sees it.
logging.getLogger("mcp").addHandler(logging.NullHandler())

MAX_PAGES = 100
SIGN_IN_SECONDS = 330
CLOSE_SECONDS = 8
# What `npx` and `uvx` need in order to fetch a server.
_PASSED_ON = ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS", "LANG", "TMPDIR")


class McpError(ServiceError):
    """The server cannot be reached, or has refused a request."""


class McpConnection:
    """It belongs to the event loop on which it is first used."""

    def __init__(self, server: McpServer, folder: Path, *, may_sign_in: bool = False) -> None:
        self.server = server
        self.tools: list[types.Tool] = []
        self.on_tools: Callable[[], None] = lambda: None
        """Called when `tools` has changed."""
        self.loop: asyncio.AbstractEventLoop | None = None
        self._folder, self._may_sign_in = folder, may_sign_in
        self._client: Client | None = None
        self._holder: asyncio.Task[None] | None = None
        self._listing: asyncio.Task[None] | None = None
        self._connecting = asyncio.Lock()
        self._stderr = Capped(2000)
        self._status: int | None = None
        self._is_closed = False

    async def client(self) -> Client:
        """Connect unless that is done. Raises McpError."""
        async with self._connecting:
            if self._is_closed:
                raise McpError(
                    "the server has been taken out of the configuration or changed; use the next turn's tools"
                )
            if self._client is None or self._holder is None or self._holder.done():
                await self._drop()
                self.loop = asyncio.get_running_loop()
                ready: asyncio.Future[Client] = self.loop.create_future()
                self._holder = asyncio.create_task(self._hold(ready))
                seconds = self.server.connect_seconds + SIGN_IN_SECONDS * (self._may_sign_in and bool(self.server.url))
                await asyncio.wait([ready], timeout=seconds)
                if not ready.done():
                    ready.cancel()
                    await self._drop()
                    raise McpError(f"it did not answer in {seconds:g} s{self._last_words()}")
                self._client = ready.result()
            return self._client

    async def call(
        self, name: str, arguments: Mapping[str, Any], *, may_repeat: bool, on_progress: Callable[[str], None]
    ) -> types.CallToolResult:
        """A call that may have reached the server is sent again only with `may_repeat`."""

        async def report(progress: float, total: float | None, message: str | None) -> None:
            on_progress(message or f"{progress:g}" + (f" of {total:g}" if total else ""))

        for is_last in (False, True):
            client, was_sent = await self.client(), False
            try:
                if not may_repeat:  # so that a server which died while it was idle is noticed before the call
                    await client.list_tools()
                was_sent = True
                return await client.call_tool(name, dict(arguments), self.server.call_seconds, report)
            except (ConnectionClosedError, SessionNotFoundError) as error:
                async with self._connecting:
                    if self._client is client:
                        await self._drop()
                if was_sent and not may_repeat and not isinstance(error, SessionNotFoundError):
                    raise McpError("the connection broke during the call, so its outcome is unknown") from None
                if is_last:
                    raise McpError(self._explain(error)) from None
            except Exception as error:
                raise McpError(self._explain(error)) from None
        raise AssertionError

    async def read(self, uri: str, seconds: float) -> types.ReadResourceResult:
        client = await self.client()
        try:
            async with asyncio.timeout(seconds):
                return await client.read_resource(uri)
        except Exception as error:
            raise McpError(self._explain(error)) from None

    async def close(self) -> None:
        self._is_closed = True
        await self._drop()

    async def _drop(self) -> None:
        holder, self._holder, self._client = self._holder, None, None
        if holder:
            holder.cancel()
            await asyncio.wait([holder], timeout=CLOSE_SECONDS)

    async def _hold(self, ready: asyncio.Future[Client]) -> None:
        """The SDK's contexts have to be left by the task that entered them."""
        try:
            async with (
                self._transport() as transport,
                Client(transport, cache=None, message_handler=self._hear, validate_tool_results=False) as client,
            ):
                await self._list_tools(client)
                ready.set_result(client)
                await asyncio.Event().wait()
        except Exception as error:
            log.debug("An MCP connection ended", exc_info=error)
            if not ready.done():
                ready.set_exception(McpError(self._explain(error)))

    @contextlib.asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        server, self._status = self.server, None
        if server.transport == "stdio":
            env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ} | server.env
            command, cwd = os.path.expanduser(str(server.command)), os.path.expanduser(server.cwd or ".")  # noqa: PTH111, ASYNC240
            parameters = StdioServerParameters(command=command, args=server.args, env=env, cwd=self._folder / cwd)
            with self._error_pipe() as errors:
                yield stdio_client(parameters, errors)
            return
        url, has_key = str(server.url), any(name.lower() == "authorization" for name in server.headers)
        auth = None if has_key else oauth_for(server, may_sign_in=self._may_sign_in)
        if server.transport == "sse":
            yield sse_client(url, server.headers, sse_read_timeout=10**6, auth=auth)
            return
        async with httpx2.AsyncClient(
            headers=server.headers,
            auth=auth,
            timeout=httpx2.Timeout(server.connect_seconds, read=None),
            trust_env=not is_loopback(url),
            event_hooks={"response": [self._note_status]},
        ) as http:
            yield streamable_http_client(url, http_client=http, keep_open_on_network_error=True)

    async def _note_status(self, response: httpx2.Response) -> None:
        """The SDK's errors do not give it."""
        if response.request.method == "POST":
            self._status = response.status_code if response.status_code >= 400 else None

    async def _list_tools(self, client: Client) -> None:
        found, cursor = [], None
        for _ in range(MAX_PAGES if client.server_capabilities.tools else 0):
            page = await client.list_tools(cursor=cursor)
            found += page.tools
            if not (cursor := page.next_cursor):
                break
        if found != self.tools:
            self.tools = found
            self.on_tools()

    async def _hear(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification) and self._client:
            self._listing = asyncio.ensure_future(self._list_tools(self._client))
            self._listing.add_done_callback(lambda done: done.cancelled() or done.exception())

    def _error_pipe(self) -> TextIO:
        """What a server writes there would garble a terminal, and may say why it stopped."""
        reader, writer = os.pipe()
        kept = self._stderr = Capped(2000)

        def read() -> None:
            with os.fdopen(reader, "rb", buffering=0) as pipe:
                while data := pipe.read(2**16):
                    kept.add(data)

        threading.Thread(target=read, daemon=True).start()
        return os.fdopen(writer, "w")

    def _last_words(self) -> str:
        said = masked(self._stderr.text()).strip()[-300:]
        return f"; it said: {one_line(said)}" if said else ""

    def _explain(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, AuthorizationRequiredError) or isinstance(error.__cause__, AuthorizationRequiredError):
            return f"it wants you to sign in; run `umwelten mcp connect --url {shlex.quote(str(self.server.url))}`"
        if isinstance(error, OSError) and self.server.command:
            return f"{error.filename or self.server.command} cannot be started: {error.strerror}"
        if isinstance(error, ConnectionClosedError):
            return f"the connection closed{f' ({error.__cause__})' if error.__cause__ else ''}{self._last_words()}"
        cause = error.message if isinstance(error, MCPError) else str(error) or type(error).__name__
        hint = ": its token is missing or wrong" if self._status == 401 else ""
        return one_line(cause) + (f" (HTTP {self._status}{hint})" if self._status else "")
