"""The routes behind the Shell's other panels."""

from datetime import UTC, datetime
from urllib.parse import quote

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.habitat.door import Visit
from umwelten.api.habitat.foreign import projection_of
from umwelten.api.habitat.shell_entries import shell_settings
from umwelten.core.store import reports, steps, tasks
from umwelten.core.store.rows import JOBS, TASKS
from umwelten.core.store.tables import StepRow
from umwelten.habitat import authored
from umwelten.habitat.schedules import read_schedules
from umwelten.habitat.tools.secret_tools import STEERS
from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked
from umwelten.infra.temporal_server import workflows_page
from umwelten.infra.threads import in_thread
from umwelten.infra.times import timestamp

router = APIRouter(prefix="/api", tags=["Shell"])


class StoredSecret(BaseModel):
    name: str
    value: str | None
    """Null removes it."""


class Report(BaseModel):
    name: str
    version: str
    error: str = Field("", max_length=20_000)


@router.get("/tasks/{task_id}/timeline")
async def timeline(task_id: str, visit: Visit) -> Json:
    """When each step began, in seconds after the Task was made, how long it took, and what it cost."""
    await visit.door.handle(visit.user, task_id)

    def look(tx: Connection) -> tuple[list[Json], str]:
        began = TASKS.get(tx, task_id).created_at
        return [_step(tx, each, began) for each in steps.of_task(tx, task_id)], JOBS.get(tx, task_id).workflow_id

    found, workflow_id = await visit.door.database.read(look)
    page = await in_thread(workflows_page) if visit.user.is_operator else None
    return {"steps": found, "now": timestamp(None), "temporalUrl": page and f"{page}/{quote(workflow_id, safe='')}"}


@router.get("/schedules")
def schedules(visit: Visit) -> Json:
    """Those of config.json, with their next and last runs."""
    visit.for_operators("see the schedules")
    listing, found = read_schedules(visit.door.directory), []
    for each in listing.schedules.values():
        with visit.door.database.transaction("read") as tx:
            last = tasks.latest_of(tx, each.name)
        runs = {
            "next": None if each.disabled else each.timetable().next_after(datetime.now(UTC)).isoformat(),
            "last": last and {"taskId": last.id, "state": last.state, "time": timestamp(last.created_at)},
        }
        found.append(each.model_dump(include={"name", "cron", "timezone", "prompt", "tool", "disabled"}) | runs)
    return masked({"schedules": found, "problems": listing.problems})


@router.post("/shell/secrets")
def store_secret(body: StoredSecret, visit: Visit) -> Json:
    """Set or remove any secret, as `umwelten habitat secrets` does. No route gives a value back."""
    visit.for_operators("change the secrets")
    directory = visit.door.directory
    if STEERS.search(body.name) and directory.config().rule_for("bash") == "deny":
        raise Refusal(403, f"{one_line(body.name, 80)} is a setting that can run code, and config.json denies bash")
    if body.value is not None:
        directory.vault.set(body.name, body.value.strip())
    elif not directory.vault.remove(body.name):
        raise not_found("secret", body.name)
    return {"ok": True, "name": body.name}


@router.post("/shell/reports")
def report(body: Report, visit: Visit) -> Json:
    """How an authored Component fared in a page. Its agent reads the error, so only an operator's page is heard."""
    visit.for_operators("report on a Component")
    component = authored.read_authored(visit.door.directory, body.name)
    if is_current := component is not None and component.version == body.version:
        assert component is not None
        with visit.door.database.transaction("write") as tx:
            authored.report(tx, component, one_line(masked(body.error), 1000))
    return {"current": is_current}


@router.get("/shell/foreign/{name}")
async def foreign(name: str, visit: Visit) -> Json:
    """The `url` of a Foreign component of config.json, or the `problem` that it has."""
    visit.for_operators("see other Habitats' Components")
    if (found := (await in_thread(lambda: shell_settings(visit.door))).foreign.get(name)) is None:
        raise not_found("Foreign component", name)
    try:
        return await projection_of(visit.door, found, visit.origin)
    except UmweltenError as error:
        return {"problem": masked(str(error))}


def _step(tx: Connection, step: StepRow, began: float) -> Json:
    spend = reports.spend_with_sub_agents(tx, [step])
    return {
        "number": step.number,
        "kind": step.kind,
        "name": masked(step.call.name) if step.call else step.name,
        "state": step.state,
        "attempts": step.attempts,
        "approved": step.approved,
        "childTaskId": step.child_task_id,
        "start": step.started_at and round(step.started_at - began, 3),
        "seconds": round(step.ended_at - step.started_at, 3) if step.ended_at and step.started_at else None,
        "tokens": spend.usage.total,
        "costMicros": spend.cost.total_micros if spend.cost and spend.usage.total else None,
    }
