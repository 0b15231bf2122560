"""/api/activity and /api/sleep: Gaia stops a habitat only once it has agreed."""

import time
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import Door, Visit
from umwelten.core.store import visibility
from umwelten.core.task import OPEN_STATES
from umwelten.habitat.a2a_view import a2a_task
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.rest import Workload, workload
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.infra.times import timestamp

router = APIRouter(prefix="/api", tags=["Operations"])

ACTIVE = ("submitted", "working")
LISTED_IDS = 1000
HANDED_TASKS = 200
# A schedule that is due this soon is waited for.
NOTICE_SECONDS = 2


class Bedtime(BaseModel):
    idleSeconds: float = Field(0, ge=0)
    force: bool = False


@router.get("/activity")
def activity(visit: Visit) -> Json:
    """Whether the Habitat is busy. Asking this is no activity, and nor are the probes."""
    door, viewer = visit.door, visit.user.viewer
    with door.database.transaction("read") as tx:
        counts = visibility.count_by_state(tx, viewer)
        running, _ = visibility.find_tasks(tx, viewer, visibility.TaskQuery(states=ACTIVE), LISTED_IDS)
        load, idle_since = _load(tx, door)
    tasks = {
        "total": sum(counts.values()),
        "active": sum(counts.get(each, 0) for each in ACTIVE),
        "interrupted": counts.get("input-required", 0),
        "terminal": sum(count for state, count in counts.items() if state not in OPEN_STATES),
        "activeTaskIds": [row.id for row in running],
        "byState": counts,
    }
    last = door.last_request_at and timestamp(door.last_request_at)
    found = {"startedAt": timestamp(door.started_at), "lastRequestAt": last, "tasks": tasks}
    if not visit.user.is_operator:
        return found
    idle = None if load.is_busy or door.is_in_use else max(0, round(time.time() - idle_since, 3))
    return found | {"idleSeconds": idle, "onlyWaitsOnPeers": load.only_waits, "wakeAt": _wake_at(door, load)}


@router.post("/sleep")
async def sleep(body: Bedtime, visit: Visit) -> Json:
    """In a fleet: stop, if nothing has happened for `idleSeconds`. Gives the Tasks that this run has changed."""
    visit.for_operators("put a habitat to sleep")
    door = visit.door
    if not door.is_in_a_fleet:
        raise Refusal(404, "This Habitat is in no fleet, so nothing would wake it")
    heard_at = door.last_request_at
    if not (body.force or door.is_asleep):
        await door.host.fire_owed()
    async with door.host.firing:
        load, idle_since = await door.database.read(_load, door)
        wake_at = await in_thread(lambda: _wake_at(door, load))
        is_due = wake_at is not None and wake_at < timestamp(time.time() + NOTICE_SECONDS)
        # Nothing is awaited between this look and the closing of the door, so no request slips in.
        is_in_use = door.is_in_use or door.last_request_at != heard_at or time.time() - idle_since < body.idleSeconds
        if (load.is_busy or is_in_use or is_due) and not (body.force or door.is_asleep):
            raise Refusal(409, "It is not idle")
        door.is_asleep = door.is_draining = door.host.is_asleep = True
    try:
        return {"wakeAt": wake_at, "tasks": await door.database.read(_changed_tasks, door.started_at)}
    finally:
        door.stopping.set()


def _load(tx: Connection, door: Door) -> tuple[Workload, float]:
    try:
        config = door.directory.config()
    except ConfigError:
        config = HabitatConfig()
    latest, _ = visibility.find_tasks(tx, visibility.OPERATOR, visibility.TaskQuery(changed_since=door.started_at), 1)
    return workload(tx, config), max(door.started_at, door.last_request_at or 0, *(each.changed_at for each in latest))


def _wake_at(door: Door, load: Workload) -> str | None:
    times = [each for each in (door.host.next_firing(), load.retry_at) if each]
    return timestamp(min(times)) if times else None


def _changed_tasks(tx: Connection, since: float) -> list[dict[str, Any]]:
    rows, _ = visibility.find_tasks(tx, visibility.OPERATOR, visibility.TaskQuery(changed_since=since), HANDED_TASKS)
    asked = (row for row in rows if row.channel == "a2a")
    return [{"userId": row.user_id, "operator": row.is_operator, "task": a2a_task(tx, row.id, "")} for row in asked]
