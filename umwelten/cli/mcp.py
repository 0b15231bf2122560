"""`umwelten mcp`."""

import asyncio
import base64
import json
import sys
from typing import Annotated, Any

import typer
from mcp import types

from umwelten.channels.terminal.one_shot import one_shot
from umwelten.channels.terminal.repl import Repl
from umwelten.channels.terminal.text import harmless
from umwelten.cli import checks, common, flags
from umwelten.cli.mcp_target import Target
from umwelten.cli.option_groups import with_groups
from umwelten.core.context import parse_arguments
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.models.choice import model_for
from umwelten.core.stimulus import Stimulus
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked
from umwelten.infra.processes import login_name
from umwelten.infra.threads import in_thread
from umwelten.protocols.mcp_client import McpError
from umwelten.protocols.mcp_tools import text_of, tools_of

# A longer one sticks out, so that it does not push every description off the screen.
WIDEST_NAME = 48

commands = common.command_group()
mcp = common.command_group("Try an MCP server. Name it with --command, --url, or --server for one of a Habitat's.")
commands.add_typer(mcp, name="mcp")

Scope = Annotated[str | None, typer.Option(metavar="SCOPES", help="What to ask for when signing in.")]
Port = Annotated[
    int | None, typer.Option(min=0, max=65535, metavar="N", help="The port for the sign-in. [default: 3339]")
]
Logout = Annotated[bool, typer.Option("--logout", help="Forget the sign-in, and do nothing else.")]


@mcp.command()
@with_groups
def connect(
    target: Target,
    scope: Scope = None,
    oauth_port: Port = None,
    logout: Logout = False,
    as_json: flags.AsJson = False,
) -> None:
    """List a server's tools, resources and prompts. Habitats use the sign-in that this makes."""
    if logout:
        return target.log_out()

    async def look() -> dict[str, Any]:
        async with target.connected(scope, oauth_port) as connection:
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
        named = [(each.get("uri") or each["name"], one_line(each.get("description", ""), 100)) for each in found[kind]]
        width = max((len(name) for name, _ in named if len(name) <= WIDEST_NAME), default=0)
        lines += [f"  {name:<{width}}  {description}".rstrip() for name, description in named]
    return _show(json.dumps(found, indent=2) if as_json else "\n".join(lines))


@mcp.command("test-tool")
@with_groups
def test_tool(
    target: Target,
    tool: Annotated[str, typer.Option("--tool", "-t", metavar="NAME", help="The tool to call.")],
    params: Annotated[str, typer.Option("--params", "-p", metavar="JSON", help="Its arguments.")] = "{}",
    as_json: flags.AsJson = False,
) -> None:
    """Call one tool, and print its result. Exits with 1 if that is an error."""
    if (arguments := parse_arguments(params)) is None:
        raise checks.UsageError("""--params must be one JSON object, such as '{"city": "Oslo"}'""")

    async def call() -> types.CallToolResult:
        async with target.connected() as connection:
            if tool not in (names := [each.name for each in connection.tools]):
                raise McpError(f"there is no tool {tool}; there are {', '.join(names) or 'none'}")
            return await connection.call(tool, arguments, may_repeat=False, on_progress=common.report)

    result = asyncio.run(call())
    _show(json.dumps(_plain(result), indent=2) if as_json else text_of(result))
    raise typer.Exit(1 if result.is_error else 0)


@mcp.command("read-resource")
@with_groups
def read_resource(
    target: Target,
    uri: Annotated[str, typer.Option("--uri", "-u", metavar="URI", help="The resource to read.")],
    as_json: flags.AsJson = False,
) -> None:
    """Print a resource. One that is not text is written only to a pipe or a file."""

    async def read() -> types.ReadResourceResult:
        async with target.connected() as connection:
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
@with_groups
def chat(
    target: Target,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    scope: Scope = None,
    oauth_port: Port = None,
    logout: Logout = False,
    prompt: Annotated[str | None, typer.Option("--one-shot", metavar="PROMPT", help="Take one turn.")] = None,
    max_steps: Annotated[int, typer.Option(min=0, metavar="N", help="Rounds of tool calls in a turn.")] = 50,
    session: flags.Session = None,
) -> None:
    """Talk to a model that has the server's tools."""
    if logout:
        return target.log_out()

    async def none_adopted() -> list[TaskHandle]:
        return []

    async def talk() -> bool:
        async with target.connected(scope, oauth_port) as connection:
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


def _plain(item: Any) -> Any:
    return item.model_dump(mode="json", by_alias=True, exclude_none=True)


def _show(text: str) -> None:
    print(harmless(masked(text)) if sys.stdout.isatty() else masked(text), flush=True)
