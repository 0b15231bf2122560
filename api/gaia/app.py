"""Gaia's two servers: its own, and the few routes that it answers on its habitats' network."""

from urllib.parse import urlsplit

from fastapi import FastAPI, Request, Response
from starlette.responses import JSONResponse
from starlette.types import ASGIApp

from umwelten.api.common.gate import Gate
from umwelten.api.common.places import Places
from umwelten.api.common.refusals import explain_errors
from umwelten.api.gaia import a2a_proxy, for_habitats, habitats, keeping, proxy
from umwelten.api.gaia.office import Office
from umwelten.api.gaia.policy import Fronting, GaiaPolicy
from umwelten.api.habitat import changes
from umwelten.api.habitat.app import habitat_routes
from umwelten.api.habitat.door import Door
from umwelten.gaia.github import NotGranted, NotSetUp
from umwelten.gaia.problems import Conflict, NoSuchHabitat, Problem
from umwelten.gaia.site import DESKTOP_HOST
from umwelten.infra.masking import masked
from umwelten.shell.manifest import built_in

_STATUSES: dict[type[Exception], int] = {
    NotGranted: 403,
    NoSuchHabitat: 404,
    Conflict: 409,
    NotSetUp: 501,
    Problem: 503,
}


def build_apps(door: Door, office: Office) -> tuple[ASGIApp, ASGIApp]:
    door.keeper.gaia, door.more_panels = office.grounds.passes.to_gaia, (built_in("habitats", "Habitats"),)
    # These come first: /api/secrets is the master vault here, and the proxy takes what no other route does.
    whole = habitat_routes(door, "all", [each.router for each in (for_habitats, keeping, habitats, a2a_proxy, proxy)])
    inner = FastAPI(openapi_url=None, redirect_slashes=False)
    inner.include_router(for_habitats.router)
    inner.post("/api/capability-gaps", status_code=201)(changes.report_gap)
    explain_errors(inner)
    for app in (whole, inner):
        app.state.door, app.state.office = door, office
        for kind in _STATUSES:
            app.add_exception_handler(kind, _explain)
    metrics, places = whole.state.metrics, whole.state.places
    front = Fronting(Gate(whole, places, GaiaPolicy(door, metrics, office, only_habitats=False)), office)
    names = (DESKTOP_HOST, "gaia", urlsplit(office.grounds.options.internal_url or "").hostname)
    places.is_also_ours = lambda name: name in names or front.habitat_at(name) is not None
    return front, Gate(inner, Places({}, "GAIA"), GaiaPolicy(door, metrics, office, only_habitats=True))


async def _explain(request: Request, error: Exception) -> Response:
    body = {"error": str(error)}
    if isinstance(error, Problem):
        body |= {"state": error.name} | ({"log": error.log} if request.state.user.is_operator else {})
    return JSONResponse(masked(body), _STATUSES[type(error)])
