"""/connect: a user links their own account at another service."""

from typing import Any

from fastapi import APIRouter, Response
from sqlalchemy import Connection
from starlette.responses import RedirectResponse

from umwelten.api.common.pages import page
from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.door import Door, TheDoor, Visit
from umwelten.core.handle import TaskHandle
from umwelten.core.store import records, reports
from umwelten.core.task import Approval
from umwelten.habitat.connectors import Provider, connector_names
from umwelten.infra.threads import in_thread

router = APIRouter(prefix="/connect", tags=["Accounts"])

STATE_SECONDS = 600
_BEGUN = "connect-state"


@router.get("")
def connectors(visit: Visit) -> dict[str, Any]:
    def described(name: str) -> dict[str, object]:
        is_connected = _provider(visit.door, name).is_connected(visit.user.id)
        return {"id": name, "connected": is_connected, "url": f"{visit.origin}/connect/{name}"}

    return {"providers": list(map(described, connector_names(visit.door.directory)))}


@router.get("/{provider}", status_code=302, response_class=RedirectResponse)
def begin(provider: str, visit: Visit) -> Response:
    """For a browser, which may give its token as `?jwt=` or `?token=`."""
    back = f"{visit.origin}/connect/{provider}/callback"
    sign_in = _provider(visit.door, provider).begin_sign_in(back)
    with visit.door.database.transaction("write") as tx:
        begun = {"user": visit.user.id, "verifier": sign_in.verifier, "back": back}
        records.put(tx, _BEGUN, f"{provider} {sign_in.state}", begun, STATE_SECONDS)
    return RedirectResponse(sign_in.url, 302, {"referrer-policy": "no-referrer"})


@router.delete("/{provider}", status_code=204)
def disconnect(provider: str, visit: Visit) -> None:
    _provider(visit.door, provider).disconnect(visit.user.id)


@router.get("/{provider}/callback")
async def callback(provider: str, door: TheDoor, state: str = "", code: str = "") -> Response:
    """Keeps the user's tokens, and lets the calls that waited for them go on."""
    if (begun := await door.database.write(records.take, _BEGUN, f"{provider} {state}")) is None:
        return page("This link has expired", "Begin again from where you were asked to connect.", status=400)
    if not code:
        return page("Not connected", f"{provider} did not give its permission.", status=400)
    found = await in_thread(lambda: _provider(door, provider))
    await in_thread(lambda: found.keep(begun["user"], found.redeem(code, begun["back"], begun["verifier"])))

    def waiting(tx: Connection) -> list[Approval]:
        theirs = (task for task in reports.parked(tx) if task.user_id == begun["user"])
        return [each for task in theirs for each in task.approvals if each.connect == provider]

    for approval in await door.database.read(waiting):
        await TaskHandle(door.host, approval.task_id).approve(approval)
    return page("Connected", f"{door.habitat.name} can now use this {provider} account for {begun['user']}.")


def _provider(door: Door, name: str) -> Provider:
    if name not in connector_names(door.directory):
        raise not_found("connector", name)
    return Provider(door.directory, door.database, name)
