"""/shell: the page, its code and its manifest. All of it is public, and what the page then asks for is not."""

import hmac
import time
from html import escape
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import HTMLResponse, RedirectResponse
from starlette.staticfiles import StaticFiles

from umwelten.api.common.gate import bearer_of
from umwelten.api.common.identity import User
from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.door import Door, TheDoor
from umwelten.api.habitat.shell_entries import entries_for, shell_settings
from umwelten.habitat import authored
from umwelten.infra.errors import ConfigError
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread
from umwelten.shell import PAGE

router = APIRouter(include_in_schema=False)

_FILES = StaticFiles(directory=PAGE)
_FRESH = {"cache-control": "no-cache"}
# Only this server's own modules run. An authored Component may still fetch from, and show, what it likes.
_POLICY = "script-src 'self'; object-src 'none'; base-uri 'self'; form-action 'self'"
_SANDBOX = "sandbox allow-scripts allow-forms allow-popups allow-downloads"


@router.get("/shell")
async def without_slash() -> Response:
    return RedirectResponse("shell/", 302)


@router.get("/shell/")
def whole_page() -> Response:
    return _page("./", None, "'none'")


@router.get("/shell/solo/{name}/")
def solo_page(name: str, request: Request) -> Response:
    return _page("../../", name, " ".join(request.app.state.places.framers()))


@router.get("/shell/manifest.json")
async def manifest(request: Request, response: Response, door: TheDoor) -> dict[str, Any]:
    """An open page fetches this every two seconds, which does not count as activity."""
    user, state = await door.keeper.identify(bearer_of(request.headers)), request.app.state
    if user and user.is_operator and time.time() - state.watch_noted_at > authored.WATCHED_SECONDS / 3:
        state.watch_noted_at = time.time()
        await door.database.write(authored.note_watching)
    response.headers.update(_FRESH | {"vary": "authorization"})
    return await in_thread(lambda: manifest_for(door, user))


def manifest_for(door: Door, user: User | None) -> dict[str, Any]:
    settings = shell_settings(door)
    try:
        name, fault = door.habitat.name, None
    except ConfigError as error:
        name = door.directory.root.name
        fault = masked(str(error)) if user and user.is_operator else "This Habitat's configuration is broken."
    return {
        "name": name,
        "fault": fault,
        "auth": door.keeper.mode,
        "user": user and {"id": user.id, "name": user.name, "operator": user.is_operator},
        "entries": [each.as_json() for each in entries_for(door, user, settings)],
        "problems": masked(settings.problems) if user and user.is_operator else [],
    }


@router.get("/shell/custom/{name}.js")
async def custom(name: str, request: Request, door: TheDoor, version: str | None = None) -> Response:
    """For whoever is signed in, or knows its version from the manifest."""
    found = await in_thread(lambda: authored.read_authored(door.directory, name))
    if found and version is None:
        found = found if await door.keeper.identify(bearer_of(request.headers)) else None
    elif found and not _is(found, str(version)):
        found = await door.database.read(authored.last_good, name)
    if found is None or not (version is None or _is(found, version)):
        raise not_found("Component", name)
    return Response(found.code, media_type="text/javascript", headers=_FRESH)


@router.get("/shell/{path:path}")
async def file(path: str, request: Request) -> Response:
    response = await _FILES.get_response(path, request.scope)
    response.headers.update(_FRESH | {"content-security-policy": _SANDBOX} if path.endswith(".html") else _FRESH)
    return response


def _is(component: authored.Authored, version: str) -> bool:
    return hmac.compare_digest(component.version.encode(), version.encode(errors="replace"))


def _page(base: str, solo: str | None, framers: str) -> Response:
    headers = {"content-security-policy": f"{_POLICY}; frame-ancestors {framers}", "referrer-policy": "no-referrer"}
    return HTMLResponse(page_text(base, "solo" if solo else "whole", solo or ""), headers=headers | _FRESH)


def page_text(base: str, mode: str, target: str) -> str:
    text = (PAGE / "index.html").read_text().replace("{base}", escape(base)).replace("{mode}", mode)
    return text.replace("{target}", escape(target))
