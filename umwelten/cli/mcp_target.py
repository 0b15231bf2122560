"""The server that `umwelten mcp` tries, as its options name it."""

import asyncio
import contextlib
import shlex
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer
from mcp import MCPError
from pydantic import ValidationError

from umwelten.cli import checks, common, flags
from umwelten.habitat.mcp_servers import server_named
from umwelten.infra.errors import ConfigError, list_problems
from umwelten.protocols.mcp_client import McpConnection, McpError
from umwelten.protocols.mcp_oauth import sign_out
from umwelten.protocols.mcp_server import McpServer, OAuthOptions

Transport = Annotated[
    str | None, flags.choice_option(of=("stdio", "http", "sse"), help="How it is reached: {}. [default: by the rest]")
]
Program = Annotated[str | None, typer.Option("--command", "-c", metavar="PROGRAM", help="Start it with this.")]
Arguments = Annotated[list[str] | None, typer.Option("--args", "-a", metavar="WORD", help="An argument. Repeatable.")]
Variables = Annotated[
    list[str] | None, typer.Option("--env", "-e", metavar="NAME=VALUE", help="A variable for the program. Repeatable.")
]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="Reach it here, signing in if it asks.")]
Headers = Annotated[
    list[str] | None,
    typer.Option("--header", "--headers", "-H", metavar="NAME:VALUE", help="A header to send. Repeatable."),
]
Named = Annotated[str | None, typer.Option("--server", metavar="NAME", help="An entry of mcpServers in config.json.")]


@dataclass(frozen=True)
class Target:
    transport: Transport = None
    command: Program = None
    arguments: Arguments = None
    variables: Variables = None
    url: Url = None
    headers: Headers = None
    name: Named = None
    work_dir: flags.WorkDir = None

    def server(self, scope: str | None = None, port: int | None = None) -> tuple[McpServer, Path]:
        server, folder = self._configured() if self.name else (self._given(), Path.cwd())
        scopes = scope.replace(",", " ").split() if scope else server.oauth.scopes
        oauth = OAuthOptions(scopes=scopes, callback_port=server.oauth.callback_port if port is None else port)
        return server.model_copy(update={"oauth": oauth}), folder

    @contextlib.asynccontextmanager
    async def connected(self, scope: str | None = None, port: int | None = None) -> AsyncIterator[McpConnection]:
        connection = McpConnection(*self.server(scope, port), may_sign_in=True)
        try:
            await connection.client()
            yield connection
        except (McpError, MCPError) as error:
            raise McpError(f"{self.name or self.url or self.command}: {error}") from None
        finally:
            await connection.close()

    def log_out(self) -> None:
        server, _ = self.server()
        if server.url is None:
            raise checks.UsageError("--logout needs a server that has a URL")
        had_tokens = asyncio.run(sign_out(server))
        common.report(f"You {'are signed out of' if had_tokens else 'were not signed in to'} {server.url}.")

    def _configured(self) -> tuple[McpServer, Path]:
        directory = checks.directory_to_read(self.work_dir)
        if self.name not in (listed := directory.config().mcp_servers):
            raise ConfigError(
                f"{directory.config_file} has no MCP server {self.name}; it has {', '.join(listed) or 'none'}"
            )
        return server_named(directory, str(self.name), listed[str(self.name)]), directory.root

    def _given(self) -> McpServer:
        if not (self.command or self.url):
            raise checks.UsageError("Name a server with --server, --url or --command")
        try:
            words = [self.command] if self.command and Path(self.command).exists() else shlex.split(self.command or "")
            return McpServer(
                type=self.transport,
                command=words[0] if words else None,
                args=[*words[1:], *(self.arguments or ())],
                env=_pairs(self.variables, "=", "--env"),
                url=self.url,
                headers=_pairs(self.headers, ":", "--header"),
            )
        except ValidationError as error:
            raise checks.UsageError(f"The server cannot be used: {list_problems(error)}") from None
        except ValueError as error:
            raise checks.UsageError(str(error)) from None


def _pairs(given: list[str] | None, sign: str, option: str) -> dict[str, str]:
    if any(sign not in each for each in given or ()):
        raise ValueError(f"{option} is written NAME{sign}VALUE")
    return {name.strip(): value.strip() for name, _, value in (each.partition(sign) for each in given or ())}
