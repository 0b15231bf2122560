"""The routes for what a fleet is kept with: secrets, credentials, Docker and standards."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel

from umwelten.api.common.refusals import not_found
from umwelten.api.common.streaming import Events, frame
from umwelten.api.gaia.office import Operator
from umwelten.api.habitat.changes import GAP, GAP_SECONDS
from umwelten.core.store import records
from umwelten.gaia import errands, standards
from umwelten.gaia.problems import Problem
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.infra.tokens import PEER

router = APIRouter(prefix="/api", tags=["Fleet"])


class FleetSecret(BaseModel):
    name: str
    value: str
    habitatId: str | None = None
    """For that habitat's own vault, in place of the master vault."""


class Build(BaseModel):
    base: str | None = None


class Audited(BaseModel):
    habitatId: str | None = None


class Granted(BaseModel):
    credential: str | None = None


@router.get("/secrets")
def secrets(caller: Operator) -> Json:
    """The master vault's names. No route gives a value."""
    return {"secrets": caller.office.grounds.vaults.master.names()}


@router.post("/secrets")
def set_fleet_secret(body: FleetSecret, caller: Operator) -> Json:
    caller.credentials.set_secret(body.name, body.value, body.habitatId)
    return {"ok": True, "name": body.name}


@router.delete("/secrets/{name}")
async def remove_secret(name: str, caller: Operator, habitatId: str | None = None) -> Json:
    """Answers when no container has it any more."""
    if not await in_thread(lambda: caller.credentials.remove_secret(name, habitatId)):
        raise not_found("secret", name)
    await caller.fleet.revoked()
    return {"ok": True, "name": name}


@router.get("/habitats/{habitat_id}/secrets")
def secret_status(habitat_id: str, caller: Operator) -> Json:
    return caller.credentials.status_of(caller.fleet.registry.find(habitat_id))


@router.put("/habitats/{habitat_id}/secrets/{name}")
def bind_secret(habitat_id: str, name: str, caller: Operator) -> Json:
    """Give it the master vault's secret of that name."""
    return caller.credentials.status_of(caller.credentials.bind_secret(habitat_id, name))


@router.delete("/habitats/{habitat_id}/secrets/{name}")
async def unbind_secret(habitat_id: str, name: str, caller: Operator) -> Json:
    """Answers when its container no longer has it."""
    await in_thread(lambda: caller.credentials.unbind_secret(habitat_id, name))
    await caller.fleet.revoked()
    return await in_thread(lambda: secret_status(habitat_id, caller))


@router.get("/audit")
def audit(caller: Operator, n: Annotated[int, Query(ge=1, le=10_000)] = 50) -> Json:
    return {"entries": caller.office.grounds.audit.last(n)}


@router.get("/credentials/{capability:path}")
def credentials(capability: str, caller: Operator) -> Json:
    """Those of the catalogue that grant it."""
    return {
        "credentials": [
            each.as_json() for each in caller.office.grounds.catalogue.all() if capability in each.capabilities
        ]
    }


@router.post("/capability-gaps/{gap_id}/{verdict}")
def decide_gap(
    gap_id: str, verdict: Literal["grant", "deny", "ignore"], caller: Operator, body: Granted | None = None
) -> Json:
    """`grant` binds the capability to the habitat that reported it, with the named credential or the only one."""
    grounds = caller.office.grounds
    with grounds.database.transaction("read") as tx:
        gap = records.get(tx, GAP, gap_id)
    if gap is None:
        raise not_found("capability gap", gap_id)
    if verdict == "grant":
        fitting = [each.name for each in grounds.catalogue.all() if gap["capability"] in each.capabilities]
        if not gap["userId"].startswith(PEER):
            raise InputError("That gap was not reported by a habitat")
        if not (credential := (body and body.credential) or (fitting[0] if len(fitting) == 1 else None)):
            raise InputError(f"Name the credential; the catalogue has {', '.join(fitting) or 'none'} for that")
        caller.credentials.bind_capability(gap["userId"].removeprefix(PEER), gap["capability"], credential)
    decided: Json = gap | {"status": {"grant": "granted", "deny": "denied", "ignore": "ignored"}[verdict]}
    with grounds.database.transaction("write") as tx:
        records.put(tx, GAP, gap_id, decided, GAP_SECONDS)
    return decided


@router.get("/docker/status")
def docker_status(caller: Operator) -> Json:
    engine, image = caller.office.grounds.engine, caller.office.grounds.options.image
    try:
        return {
            "available": True,
            "version": engine.version(),
            "image": image,
            "imageExists": bool(engine.image_id(image)),
        }
    except Problem as problem:
        return {"available": False, "image": image, "imageExists": False, "error": str(problem)}


@router.post("/docker/build")
async def build(request: Request, caller: Operator, body: Build | None = None) -> Any:
    """Build the habitat image. A client that accepts `text/event-stream` gets each line on the way."""
    base, lines, loop = body.base if body else None, asyncio.Queue[str | None](), asyncio.get_running_loop()
    if "text/event-stream" not in request.headers.get("accept", ""):
        return {"built": True} | await in_thread(lambda: errands.build(caller.fleet, base, lambda _: None))

    def say(line: str) -> None:
        loop.call_soon_threadsafe(lines.put_nowait, line)

    async def events() -> AsyncGenerator[bytes, None]:
        building = asyncio.create_task(in_thread(lambda: errands.build(caller.fleet, base, say)))
        building.add_done_callback(lambda _: lines.put_nowait(None))
        while (line := await lines.get()) is not None:
            yield frame({"line": line})
        try:
            yield frame({"built": True} | await building)
        except UmweltenError as error:
            yield frame({"error": str(error).partition("\n")[0]})

    return Events(events())


@router.post("/standards-audit", response_class=Response)
async def standards_audit(caller: Operator, body: Audited | None = None) -> Response:
    """Ask each habitat that has the mount `standards` to check itself against it. Each result is an event."""
    members = standards.to_audit(caller.fleet, body.habitatId if body else None)

    async def events() -> AsyncGenerator[bytes, None]:
        async for result in standards.audit(caller.fleet, members, caller.asker):
            yield frame(result)

    return Events(events())


@router.get("/standards-audit/latest")
async def latest_audit(caller: Operator) -> Json:
    if found := await caller.office.grounds.database.read(standards.latest):
        return found
    raise not_found("standards audit", "latest")
