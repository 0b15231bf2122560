"""`umwelten mcp`."""

import asyncio
import base64
import contextlib
import json
import shlex
import sys
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import typer
from mcp import MCPError, types
from pydantic import ValidationError

from umwelten.channels.terminal.one_shot import one_shot
from umwelten.channels.terminal.repl import Repl
from umwelten.channels.terminal.text import harmless
from umwelten.cli import common
from umwelten.core.context import parse_arguments
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.models.choice import model_for
from umwelten.core.stimulus import Stimulus
from umwelten.habitat.mcp_servers import server_named
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, list_problems, one_line
from umwelten.infra.masking import masked
from umwelten.infra.processes import login_name
from umwelten.infra.threads import in_thread
from umwelten.protocols.mcp_client import McpConnection, McpError
from umwelten.protocols.mcp_oauth import sign_out
from umwelten.protocols.mcp_server import McpServer, OAuthOptions
from umwelten.protocols.mcp_tools import text_of, tools_of

commands = common.command_group()
mcp = common.command_group("Try an MCP server. Name it with --command, --url, or --server for one of a Habitat's.")
commands.add_typer(mcp, name="mcp")

Transport = Annotated[str | None, typer.Option(metavar="KIND", help="stdio, http or sse. [default: by the rest]")]
Program = Annotated[str | None, typer.Option("--command", "-c", metavar="PROGRAM", help="Start it with this.")]
Arguments = Annotated[list[str] | None, typer.Option("--args", "-a", metavar="WORD", help="An argument. Repeatable.")]
Variables = Annotated[list[str] | None, typer.Option("--env", "-e", metavar="NAME=VALUE", help="Repeatable.")]
Url = Annotated[str | None, typer.Option("--url", metavar="URL", help="Reach it here, signing in if it asks.")]
Headers = Annotated[
    list[str] | None, typer.Option("--header", "--headers", "-H", metavar="NAME:VALUE", help="Repeatable.")
]
Named = Annotated[str | None, typer.Option("--server", metavar="NAME", help="An entry of mcpServers in config.json.")]
Scope = Annotated[str | None, typer.Option(metavar="SCOPES", help="What to ask for when signing in.")]
Port = Annotated[int | None, typer.Option(min=0, max=65535, metavar="N", help="For the sign-in. [default: 3339]")]
Logout = Annotated[bool, typer.Option("--logout", help="Forget the sign-in, and do nothing else.")]


@dataclass(frozen=True)
class _Target:
    transport: str | None
    command: str | None
    arguments: list[str] | None
    variables: list[str] | None
    url: str | None
    headers: list[str] | None
    name: str | None
    work_dir: Path | None
    scope: str | None = None
    port: int | None = None

    def server(self) -> tuple[McpServer, Path]:
        server, folder = self._configured() if self.name else (self._given(), Path.cwd())
        scopes = self.scope.replace(",", " ").split() if self.scope else server.oauth.scopes
        oauth = OAuthOptions(
            scopes=scopes, callback_port=server.oauth.callback_port if self.port is None else self.port
        )
        return server.model_copy(update={"oauth": oauth}), folder

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[McpConnection]:
        connection = McpConnection(*self.server(), may_sign_in=True)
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
            raise InputError("--logout needs a server that has a URL")
        had_tokens = asyncio.run(sign_out(server))
        common.report(f"You {'are signed out of' if had_tokens else 'were not signed in to'} {server.url}.")

    def _configured(self) -> tuple[McpServer, Path]:
        directory = WorkDirectory.locate(self.work_dir, None, "HABITAT", common.DEFAULT_WORK_DIR)
        if self.name not in (listed := directory.config().mcp_servers):
            raise ConfigError(
                f"{directory.config_file} has no MCP server {self.name}; it has {', '.join(listed) or 'none'}"
            )
        return server_named(directory, str(self.name), listed[str(self.name)]), directory.root

    def _given(self) -> McpServer:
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
            raise InputError(
                f"The server cannot be used: {list_problems(error).removeprefix('Value error, ')}"
            ) from None
        except ValueError as error:
            raise InputError(str(error)) from None


@mcp.command()
def connect(
    transport: Transport = None,
    command: Program = None,
    args: Arguments = None,
    env: Variables = None,
    url: Url = None,
    header: Headers = None,
    server: Named = None,
    work_dir: common.WorkDir = None,
    scope: Scope = None,
    oauth_port: Port = None,
    logout: Logout = False,
    as_json: common.AsJson = False,
) -> None:
    """List a server's tools, resources and prompts. Habitats use the sign-in that this makes."""
    target = _Target(transport, command, args, env, url, header, server, work_dir, scope, oauth_port)
    if logout:
        return target.log_out()

    async def look() -> dict[str, Any]:
        async with target.connected() as connection:
            client = await connection.client()
            has = client.server_capabilities
            listed: dict[str, list[Any]] = {
                "tools": connection.tools,
                "resources": (await client.list_resources()).resources if has.resources else [],
                "prompts": (await client.list_prompts()).prompts if has.prompts else [],
            }
            about = {"server": client.server_info and _plain(client.server_info), "protocol": client.protocol_version}
            return about | {kind: list(map(_plain, items)) for kind, items in listed.items()}

    found = asyncio.run(look())
    lines = [f"{(found['server'] or {}).get('name', 'The server')} speaks MCP {found['protocol']}."]
    for kind in ("tools", "resources", "prompts"):
        lines += [f"\n{kind.title()}"] if found[kind] else []
        lines += [
            f"  {each.get('uri') or each['name']}  {one_line(each.get('description', ''), 100)}" for each in found[kind]
        ]
    return _show(json.dumps(found, indent=2) if as_json else "\n".join(lines))


@mcp.command("test-tool")
def test_tool(
    tool: Annotated[str, typer.Option("--tool", "-t", metavar="NAME")],
    params: Annotated[str, typer.Option("--params", "-p", metavar="JSON", help="Its arguments.")] = "{}",
    transport: Transport = None,
    command: Program = None,
    args: Arguments = None,
    env: Variables = None,
    url: Url = None,
    header: Headers = None,
    server: Named = None,
    work_dir: common.WorkDir = None,
    as_json: common.AsJson = False,
) -> None:
    """Call one tool, and print its result. Exits with 1 if that is an error."""
    if (arguments := parse_arguments(params)) is None:
        raise InputError("""--params must be one JSON object, such as '{"city": "Oslo"}'""")

    async def call() -> types.CallToolResult:
        async with _Target(transport, command, args, env, url, header, server, work_dir).connected() as connection:
            if tool not in (names := [each.name for each in connection.tools]):
                raise McpError(f"there is no tool {tool}; there are {', '.join(names) or 'none'}")
            return await connection.call(tool, arguments, may_repeat=False, on_progress=common.report)

    result = asyncio.run(call())
    _show(json.dumps(_plain(result), indent=2) if as_json else text_of(result))
    raise typer.Exit(1 if result.is_error else 0)


@mcp.command("read-resource")
def read_resource(
    uri: Annotated[str, typer.Option("--uri", "-u", metavar="URI")],
    transport: Transport = None,
    command: Program = None,
    args: Arguments = None,
    env: Variables = None,
    url: Url = None,
    header: Headers = None,
    server: Named = None,
    work_dir: common.WorkDir = None,
    as_json: common.AsJson = False,
) -> None:
    """Print a resource. One that is not text is written only to a pipe or a file."""

    async def read() -> types.ReadResourceResult:
        async with _Target(transport, command, args, env, url, header, server, work_dir).connected() as connection:
            return await (await connection.client()).read_resource(uri)

    result = asyncio.run(read())
    if as_json:
        return _show(json.dumps(_plain(result), indent=2))
    for each in result.contents:
        if isinstance(each, types.TextResourceContents):
            _show(each.text)
        elif sys.stdout.isatty():
            common.report(f"{each.uri} is {each.mime_type or 'not text'}; redirect the output to a file.")
        else:
            sys.stdout.buffer.write(base64.b64decode(each.blob))
    return None


@mcp.command()
def chat(
    transport: Transport = None,
    command: Program = None,
    args: Arguments = None,
    env: Variables = None,
    url: Url = None,
    header: Headers = None,
    server: Named = None,
    work_dir: common.WorkDir = None,
    provider: common.ProviderName = None,
    model: common.ModelName = None,
    scope: Scope = None,
    oauth_port: Port = None,
    logout: Logout = False,
    prompt: Annotated[str | None, typer.Option("--one-shot", metavar="PROMPT", help="Take one turn.")] = None,
    max_steps: Annotated[int, typer.Option(min=0, metavar="N", help="Rounds of tool calls in a turn.")] = 50,
    session: common.Session = None,
) -> None:
    """Talk to a model that has the server's tools."""
    target = _Target(transport, command, args, env, url, header, server, work_dir, scope, oauth_port)
    if logout:
        return target.log_out()

    async def none_adopted() -> list[TaskHandle]:
        return []

    async def talk() -> bool:
        async with target.connected() as connection:
            chosen = await in_thread(lambda: model_for(provider, model))
            instructions = (await connection.client()).instructions
            stimulus = Stimulus(system_context=instructions, tools=tools_of(connection, None), max_tool_steps=max_steps)

            async def open_chat() -> Interaction:
                opened = Interaction(chosen, stimulus, id=session, user_id=login_name())
                opened._channel = "cli"
                return opened

            if prompt is None:
                return await Repl("mcp", open_chat, none_adopted).run()
            await one_shot(open_chat, none_adopted, prompt)
            return True

    raise typer.Exit(0 if common.run_turns(talk()) else 1)


def _pairs(given: list[str] | None, sign: str, option: str) -> dict[str, str]:
    if any(sign not in each for each in given or ()):
        raise ValueError(f"{option} is written NAME{sign}VALUE")
    return {name.strip(): value.strip() for name, _, value in (each.partition(sign) for each in given or ())}


def _plain(item: Any) -> Any:
    return item.model_dump(mode="json", by_alias=True, exclude_none=True)


def _show(text: str) -> None:
    print(harmless(masked(text)) if sys.stdout.isatty() else masked(text), flush=True)
