"""Getting and listing Tasks for A2A: those of the store, and for operators those that exist only as files."""

import base64
import json
import math
from datetime import UTC, datetime
from typing import Any

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotFoundError
from google.protobuf.json_format import ParseDict
from sqlalchemy import Connection

from umwelten.api.habitat.door import Visit
from umwelten.core.store import visibility
from umwelten.habitat.a2a_view import a2a_task
from umwelten.habitat.task_files import task_in_file, tasks_in_files
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread
from umwelten.protocols.a2a_names import short_state

PAGE, LARGEST_PAGE = 50, 100
Place = tuple[float, str]


async def get(visit: Visit, task_id: str, length: int | None = None) -> a2a.Task:
    def stored(tx: Connection) -> Json | None:
        return a2a_task(tx, task_id, visit.origin) if visibility.find_task(tx, visit.user.viewer, task_id) else None

    if not task_id:
        raise InputError("The Task's id is missing")
    found = await visit.door.database.read(stored)
    if found is None and visit.user.is_operator:
        found = await in_thread(lambda: task_in_file(visit.door.directory, task_id))
    if found is None:
        raise TaskNotFoundError(f"Task not found: {one_line(task_id, 80)}")
    return _shortened(found, length)


def state_of(task: a2a.Task) -> str:
    return short_state(a2a.TaskState.Name(task.status.state))


def history_length(params: Any) -> int | None:
    if params.history_length < 0:
        raise InputError("historyLength cannot be negative")
    return params.history_length if params.HasField("history_length") else None


async def page_of(visit: Visit, params: a2a.ListTasksRequest) -> a2a.ListTasksResponse:
    size, length = params.page_size if params.HasField("page_size") else PAGE, history_length(params)
    if not 1 <= size <= LARGEST_PAGE:
        raise InputError(f"pageSize is 1 to {LARGEST_PAGE}")
    if not params.context_id.isprintable() or params.status not in a2a.TaskState.values():
        raise InputError("The contextId or the status is not valid")
    after = _place_in(params.page_token) if params.page_token else None
    state = short_state(a2a.TaskState.Name(params.status)) if params.status else None
    since = (
        params.status_timestamp_after.ToDatetime(UTC).timestamp() if params.HasField("status_timestamp_after") else None
    )
    states = state and ["input-required" if state == "auth-required" else state]
    wanted = visibility.TaskQuery(params.context_id or None, states=states, changed_since=since)

    def stored(tx: Connection) -> tuple[list[tuple[Place, Json]], int]:
        rows, total = visibility.find_tasks(tx, visit.user.viewer, wanted, size + 1, after)
        return [((row.changed_at, row.id), a2a_task(tx, row.id, visit.origin)) for row in rows], total

    found, total = await visit.door.database.read(stored)
    for task in await in_thread(lambda: tasks_in_files(visit.door.directory)) if visit.user.is_operator else ():
        place = datetime.fromisoformat(task["status"].get("timestamp", "1970-01-01T00:00:00Z")).timestamp(), task["id"]
        if wanted.context_id in (None, task.get("contextId")) and _is_in(task, state) and place[0] >= (since or 0):
            total += 1
            found += [(place, task)] if after is None or place < after else []
    found.sort(key=lambda each: each[0], reverse=True)
    token = base64.urlsafe_b64encode(json.dumps(found[size - 1][0]).encode()).decode() if found[size:] else ""
    listed = [_shortened(task, length) for _, task in found[:size] if _is_in(task, state)]
    return a2a.ListTasksResponse(tasks=listed, next_page_token=token, page_size=size, total_size=total)


def _is_in(task: Json, state: str | None) -> bool:
    return state in (None, short_state(task["status"]["state"]))


def _shortened(task: Json, length: int | None) -> a2a.Task:
    history = task.get("history", [])
    return ParseDict(task | {"history": history if length is None else history[-length:] if length else []}, a2a.Task())


def _place_in(token: str) -> Place:
    try:
        match json.loads(base64.urlsafe_b64decode(token)):
            case [float(moment), str(task_id)] if math.isfinite(moment) and task_id.isprintable():
                return moment, task_id
    except (ValueError, RecursionError):
        pass
    raise InputError("The pageToken is not one that this server gave")
