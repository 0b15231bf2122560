"""The Shell's Components over MCP: each as the URL of its solo page, and all of them as an MCP App."""

import json
import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

import httpx2
from mcp import types
from starlette.types import Receive, Scope, Send

from umwelten.api.common.shell_files import page_text
from umwelten.api.habitat.mcp_call import Call, said
from umwelten.api.habitat.shell import manifest_for
from umwelten.api.habitat.shell_entries import entries_for, shell_settings
from umwelten.api.habitat.ui_resources import as_contents
from umwelten.core.artifact import LINK, Artifact
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.shell.manifest import ShellEntry

SHOW = "show_component"
PREFIX = "ui://shell/"
APP, DATA = f"{PREFIX}app", f"{PREFIX}data/"
APP_TYPE = "text/html;profile=mcp-app"
# An App has no token. It reads through its host, and only what the panels show.
_READABLE = re.compile(
    r"api/(status|manifest|me|habitat|activity|usage|artifacts|sessions|settings|schedules|history(/.*)?"
    r"|evaluations(/comparison)?|shell/conversation"
    r"|tasks(/[\w-]+(/timeline)?)?)(\?[!-~]*)?"
)


def has_shell(call: Call) -> bool:
    return bool(call.app.state.has_shell) and call.agent is None


async def resources(call: Call) -> list[types.Resource]:
    kind, meta = (APP_TYPE, _meta(call)) if call.takes_apps else (LINK, None)
    listed = [
        types.Resource(uri=PREFIX + _quoted(each.id), name=each.id, title=each.title, mime_type=kind, _meta=meta)
        for each in await _projected(call)
    ]
    app = types.Resource(uri=APP, name="app", title="The Shell as an MCP App", mime_type=APP_TYPE, _meta=_meta(call))
    return [*listed, app] if listed else []


async def read(call: Call, uri: str) -> types.TextResourceContents | None:
    if not (uri.startswith(PREFIX) and has_shell(call)):
        return None
    if uri.startswith(DATA):
        return types.TextResourceContents(uri=uri, mime_type="application/json", text=await _data(call, uri))
    name = "" if uri == APP else unquote(uri.removeprefix(PREFIX))
    if uri != APP and name not in [each.id for each in await _projected(call)]:
        return None
    if is_app := uri == APP or call.takes_apps:
        text = await in_thread(lambda: page_text(f"{call.visit.origin}/shell/", "app", name))
    else:
        text = _solo_url(call, name)
    panel = Artifact(id=uri, name=uri, uri=uri, media_type=APP_TYPE if is_app else LINK, text=text)
    return types.TextResourceContents.model_validate(as_contents(panel) | {"_meta": _meta(call) if is_app else None})


async def tools(call: Call) -> list[Json]:
    if not (names := [each.id for each in await _projected(call)]):
        return []
    parameters = {"type": "object", "properties": {"id": {"type": "string", "enum": names}}, "required": ["id"]}
    about = {"name": SHOW, "description": "Show the user a live panel of this agent.", "inputSchema": parameters}
    return [about | {"annotations": {"readOnlyHint": True}, "_meta": {"ui": {"resourceUri": APP}}}]


async def show(call: Call, arguments: Mapping[str, object]) -> Json:
    """A host of MCP Apps shows the panel. Any other client gets its address."""
    names, name = [each.id for each in await _projected(call)], arguments.get("id")
    text = f"It is at {_solo_url(call, str(name))}" if name in names else f"id must be one of {', '.join(names)}"
    return said(text, is_error=name not in names)


async def _projected(call: Call) -> list[ShellEntry]:
    door, user = call.visit.door, call.visit.user
    entries = await in_thread(lambda: entries_for(door, user, shell_settings(door))) if has_shell(call) else []
    return [each for each in entries if not (each.provides or each.disabled or each.id == "custom:layout")]


async def _data(call: Call, uri: str) -> str:
    path, visit = uri.removeprefix(DATA), call.visit
    if path == "shell/manifest.json":
        return json.dumps(await in_thread(lambda: manifest_for(visit.door, visit.user)))
    if not _READABLE.fullmatch(path):
        raise InputError("An MCP App cannot read this; open the Shell for it")

    async def as_the_caller(scope: Scope, receive: Receive, send: Send) -> None:
        await call.app({**scope, "state": {"user": visit.user, "origin": visit.origin}}, receive, send)

    async with httpx2.AsyncClient(transport=httpx2.ASGITransport(as_the_caller), trust_env=False) as client:
        response = await client.get(f"http://localhost/{path}")
    if response.is_error:
        raise InputError(response.json()["error"])
    return response.text or "null"


def _meta(call: Call) -> Json:
    origin = "/".join(call.visit.origin.split("/")[:3])
    return {"ui": {"csp": {"resourceDomains": [origin]}, "prefersBorder": True}}


def _solo_url(call: Call, name: str) -> str:
    return f"{call.visit.origin}/shell/solo/{quote(name, safe='')}/"


def _quoted(name: str) -> str:
    return quote(name, safe=":")
