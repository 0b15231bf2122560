"""An entry of `mcpServers` as a Component: it is connected for as long as it is mounted."""

import asyncio
import atexit
import contextlib
from collections.abc import Callable
from concurrent.futures import wait
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import TypeAdapter

from umwelten.habitat.registry import HABITAT_TOOLS
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, ServiceError
from umwelten.infra.json_files import checked, place_of
from umwelten.protocols.mcp_server import McpServer
from umwelten.substrate import Component, Context, View

if TYPE_CHECKING:
    from umwelten.protocols.mcp_client import McpConnection

_SERVER = TypeAdapter(McpServer)
_open: "set[McpConnection]" = set()


@dataclass(frozen=True)
class Wanted:
    name: str
    server: McpServer | str
    """Or what is wrong with its entry."""
    folder: Path
    config_file: Path


def server_named(directory: WorkDirectory, name: str, given: object) -> McpServer:
    """With its secrets filled in."""
    server = checked(directory.config_file, _SERVER, given, "mcpServers", name)
    try:
        return server if server.disabled or not server.enabled else server.expanded(directory.secret)
    except ConfigError as error:
        raise ConfigError(_about(directory.config_file, name, error)) from None


async def _connect(context: Context, view: View, wanted: Wanted) -> None:
    if isinstance(wanted.server, str):
        raise ConfigError(wanted.server)
    from umwelten.protocols.mcp_client import McpConnection
    from umwelten.protocols.mcp_tools import tools_of

    connection = McpConnection(wanted.server, wanted.folder)
    registered: list[Callable[[], object]] = []

    async def close() -> None:
        connection.on_tools = lambda: None
        await connection.close()
        _open.discard(connection)

    def register() -> None:
        while registered:
            registered.pop()()
        registered.append(view.get(HABITAT_TOOLS).add(context, *tools_of(connection, wanted.name)))

    _open.add(connection)
    context.effect(lambda: close)
    connection.on_tools = register
    try:
        await connection.client()
    except ServiceError as error:
        raise ConfigError(_about(wanted.config_file, wanted.name, error)) from None


MCP_SERVER = Component(_connect, [HABITAT_TOOLS])


def _about(config_file: Path, name: str, problem: object) -> str:
    return f"{place_of(config_file, 'mcpServers', name)}: the MCP server {name} cannot be used: {problem}"


@atexit.register
def _close_all() -> None:
    """Not every server stops when its input ends."""
    with contextlib.suppress(RuntimeError, KeyboardInterrupt):
        wait([asyncio.run_coroutine_threadsafe(each.close(), each.loop) for each in list(_open) if each.loop], 5)
