"""/api/habitats: managing the fleet. Each route only asks the Fleet, as the tools do."""

from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Query, Request
from pydantic import BaseModel

from umwelten.api.common.refusals import Refusal
from umwelten.api.gaia.office import Operator
from umwelten.api.habitat.door import TheDoor
from umwelten.api.habitat.foreign import Foreign, projection_of
from umwelten.api.habitat.mcp_shell import PREFIX
from umwelten.gaia import errands, views
from umwelten.gaia.changes import Changes
from umwelten.gaia.entry import GitWord
from umwelten.gaia.member import Member
from umwelten.gaia.problems import Conflict
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

router = APIRouter(prefix="/api/habitats", tags=["Fleet"])

# A framed page cannot renew its token, and goes with its habitat's sleep anyway.
LENT_SECONDS = 3600


class Declaration(BaseModel):
    gitUrl: GitWord
    gitBranch: GitWord | None = None


class Exported(BaseModel):
    blob: str | None = None
    file: Path | None = None
    id: str | None = None


@router.post("", status_code=201)
def create(body: Changes, caller: Operator) -> Json:
    """It is dormant until it is started or asked."""
    return _view(caller, caller.fleet.add(body.as_entry(), caller.user.id))


@router.post("/import", status_code=201)
def import_habitat(body: Exported, caller: Operator) -> Json:
    """From the `blob` of an export, or from its `file` on Gaia's machine."""
    entry = errands.exported_entry(body.blob, body.file, body.id)
    return _view(caller, errands.import_export(caller.fleet, entry, body.file, caller.user.id))


@router.get("/{habitat_id}")
def show(habitat_id: str, caller: Operator) -> Json:
    return _view(caller, caller.fleet.registry.find(habitat_id))


@router.put("/{habitat_id}")
async def change(habitat_id: str, body: Changes, caller: Operator) -> Json:
    if body.id not in (None, caller.fleet.registry.find(habitat_id).id):
        raise InputError("A habitat's id cannot be changed; export it, and import it under another")
    await in_thread(lambda: caller.fleet.change(habitat_id, body.applied_to, caller.user.id))
    await caller.fleet.revoked()
    return await in_thread(lambda: show(habitat_id, caller))


@router.delete("/{habitat_id}")
async def remove(habitat_id: str, caller: Operator, deleteVolume: bool = False) -> Json:
    """Its volume stays, unless `deleteVolume` is given."""
    habitat_id = caller.fleet.registry.find(habitat_id).id
    kept = await caller.fleet.remove(habitat_id, caller.user.id, with_volume=deleteVolume)
    return {"removed": True, "id": habitat_id, "keptVolume": kept}


@router.post("/{habitat_id}/start")
async def start(habitat_id: str, caller: Operator, wait: bool = True) -> Json:
    """Answers when it is ready, or with the cause and the end of its log."""
    member = await caller.fleet.awake(habitat_id, seconds=None if wait else 0)
    return {"started": member.takes_requests, "state": member.state, "port": member.port}


@router.post("/{habitat_id}/rebuild")
async def rebuild(habitat_id: str, caller: Operator) -> Json:
    """A new container on the same volume. Unfinished Tasks go on in it."""
    return {"rebuilt": True, "port": (await caller.fleet.awake(habitat_id, "restart")).port}


@router.post("/{habitat_id}/stop")
async def stop(habitat_id: str, caller: Operator) -> Json:
    """Its schedules do not wake it then. A new ask does."""
    return {"stopped": True, "state": (await caller.fleet.stop(habitat_id)).state}


@router.post("/{habitat_id}/refresh")
def refresh(habitat_id: str, caller: Operator) -> Json:
    return _view(caller, caller.fleet.refresh(habitat_id))


@router.post("/{habitat_id}/declaration")
def declare(habitat_id: str, body: Declaration, caller: Operator) -> Json:
    """Create or change it as the repository's habitat.json says."""
    entry = errands.declared(caller.fleet, habitat_id, body.gitUrl, body.gitBranch)
    return _view(caller, errands.put(caller.fleet, entry, caller.user.id))


@router.post("/{habitat_id}/export")
async def export(habitat_id: str, caller: Operator) -> dict[str, str]:
    return await errands.export(caller.fleet, habitat_id, caller.user.id)


@router.get("/{habitat_id}/logs")
def logs(habitat_id: str, caller: Operator, tail: Annotated[int, Query(ge=1, le=100_000)] = 100) -> Json:
    return {"logs": views.logs_of(caller.office.grounds, caller.fleet.registry.find(habitat_id), tail)}


@router.get("/{habitat_id}/components")
def components(habitat_id: str, caller: Operator) -> Json:
    """Those of an awake habitat's Shell that Gaia's shows: its status, and what it has written itself."""
    if (found := caller.fleet.lifecycles.children.get(_awake(caller, habitat_id), "/shell/manifest.json")) is None:
        raise Refusal(502, f"{habitat_id} does not answer")
    listed = [each for each in found.get("entries") or () if isinstance(each, dict) and not each.get("disabled")]
    shown = (each for each in listed if str(each.get("id")).partition(":")[0] in ("status", "custom"))
    return {"components": [{name: str(each.get(name)) for name in ("id", "title", "version")} for each in shown]}


@router.get("/{habitat_id}/components/{name}")
async def component(habitat_id: str, name: str, request: Request, door: TheDoor, caller: Operator) -> Json:
    """The `url` of its page, with a `token` for that habitat alone, or the `problem` that it has."""
    grounds, member = caller.office.grounds, _awake(caller, habitat_id)
    token, page = grounds.passes.issue(caller.asker, member, LENT_SECONDS), grounds.site.page_url_of(member)
    foreign = Foreign(
        mcp=f"{grounds.site.url_of(member)}/mcp", resource=PREFIX + "".join(name.split()), token=token, origin=page
    )
    told = dict(zip(("x-forwarded-proto", "x-forwarded-host"), page.split("://"), strict=True))
    try:
        return await projection_of(door, foreign, request.state.origin, told)
    except UmweltenError as error:
        return {"problem": masked(str(error))}


def _awake(caller: Operator, habitat_id: str) -> Member:
    if (member := caller.fleet.registry.find(habitat_id)).state != "awake":
        raise Conflict(f"{member.id} is not awake")
    return member


def _view(caller: Operator, member: Member) -> Json:
    return views.view_of(caller.office.grounds, member)
