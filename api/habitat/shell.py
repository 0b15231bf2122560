"""/shell: the page, its code and its manifest. All of it is public, and what the page then asks for is not."""

import time
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from umwelten.api.common.bodies import bearer_of
from umwelten.api.common.identity import User, is_same
from umwelten.api.common.refusals import not_found
from umwelten.api.common.shell_files import FRESH, shell_file, shell_page
from umwelten.api.habitat.door import Door, TheDoor
from umwelten.api.habitat.shell_entries import entries_for, shell_settings
from umwelten.habitat import authored
from umwelten.infra.errors import ConfigError
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

router = APIRouter(include_in_schema=False)


@router.get("/shell")
async def without_slash() -> Response:
    return RedirectResponse("shell/", 302)


@router.get("/shell/")
def whole_page() -> Response:
    return shell_page("./", None, "'none'")


@router.get("/shell/solo/{name}/")
def solo_page(name: str, request: Request) -> Response:
    return shell_page("../../", name, " ".join(request.app.state.places.framers()))


@router.get("/shell/manifest.json")
async def manifest(request: Request, response: Response, door: TheDoor) -> dict[str, Any]:
    """An open page fetches this every two seconds, which does not count as activity."""
    user, state = await door.keeper.identify(bearer_of(request.headers)), request.app.state
    if user and user.is_operator and time.time() - state.watch_noted_at > authored.WATCHED_SECONDS / 3:
        state.watch_noted_at = time.time()
        await door.database.write(authored.note_watching)
    response.headers.update(FRESH | {"vary": "authorization"})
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
    elif found and not is_same(str(version), found.version):
        found = await door.database.read(authored.last_good, name)
    if found is None or not (version is None or is_same(version, found.version)):
        raise not_found("Component", name)
    return Response(found.code, media_type="text/javascript", headers=FRESH)


@router.get("/shell/{path:path}")
async def file(path: str, request: Request) -> Response:
    return await shell_file(path, request)
