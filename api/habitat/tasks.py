"""/api/tasks: the same Tasks as `umwelten tasks` shows, for their owners and for operators."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel
from sqlalchemy import Connection

from umwelten.api.common.refusals import Refusal
from umwelten.api.common.streaming import Events
from umwelten.api.habitat.chat import STREAM
from umwelten.api.habitat.chat_stream import HEADERS, task_frames
from umwelten.api.habitat.deciding import Verdict, decide
from umwelten.api.habitat.door import Visit
from umwelten.core.store import reports, visibility
from umwelten.core.task import Task, TaskState
from umwelten.habitat.a2a_view import approval_entry
from umwelten.habitat.artifacts import url_of

router = APIRouter(prefix="/api/tasks", tags=["Tasks"])


class Decision(BaseModel):
    ids: list[str] | None = None
    """The approvals that are meant. Without it, all that wait now."""
    reason: str | None = None


class Steering(BaseModel):
    message: str


@router.get("")
async def list_tasks(
    visit: Visit,
    state: TaskState | None = None,
    contextId: str | None = None,
    runId: str | None = None,
    limit: Annotated[int, Query(ge=1, le=200)] = 50,
) -> dict[str, Any]:
    """The latest change first."""
    wanted = visibility.TaskQuery(context_id=contextId, run_id=runId, states=[state] if state else None)

    def look(tx: Connection) -> dict[str, Any]:
        rows, total = visibility.find_tasks(tx, visit.user.viewer, wanted, limit)
        return {"tasks": [_shown(reports.describe(tx, row.id), visit.origin) for row in rows], "total": total}

    return await visit.door.database.read(look)


@router.get("/{task_id}")
async def get_task(task_id: str, visit: Visit, wait: Annotated[float, Query(ge=0, le=60)] = 0) -> dict[str, Any]:
    """With `wait`, it waits up to that many seconds for the Task to end or to need a person."""
    handle = await visit.door.handle(visit.user, task_id)
    if wait:
        await visit.door.rest(handle, wait)
    return _shown(await handle.describe(), visit.origin)


@router.get("/{task_id}/stream", response_class=Response, responses=STREAM)
async def stream(task_id: str, visit: Visit) -> Response:
    """The Task from its beginning as a Vercel UI message stream, until it ends or needs a person."""
    return Events(task_frames(visit, await visit.door.handle(visit.user, task_id), 0), HEADERS)


@router.post("/{task_id}/steer")
async def steer(task_id: str, body: Steering, visit: Visit) -> dict[str, bool]:
    """Add a message that the model sees from its next call on. It is not accepted once the Task has ended."""
    return {"accepted": await (await visit.door.handle(visit.user, task_id)).steer(body.message)}


@router.post("/{task_id}/cancel")
async def cancel(task_id: str, visit: Visit) -> dict[str, Any]:
    await visit.door.cancel(await visit.door.handle(visit.user, task_id))
    return await get_task(task_id, visit)


@router.post("/{task_id}/approve")
async def approve(task_id: str, visit: Visit, body: Decision | None = None) -> dict[str, Any]:
    return await _decide(task_id, visit, Verdict(True, body.ids if body else None))


@router.post("/{task_id}/deny")
async def deny(task_id: str, visit: Visit, body: Decision | None = None) -> dict[str, Any]:
    return await _decide(task_id, visit, Verdict(False, body.ids if body else None, body.reason if body else None))


async def _decide(task_id: str, visit: Visit, verdict: Verdict) -> dict[str, Any]:
    if not await decide(await visit.door.handle(visit.user, task_id), visit.user, verdict):
        raise Refusal(409, f"Task {task_id} has no such call waiting")
    return await get_task(task_id, visit)


def _shown(task: Task, origin: str) -> dict[str, Any]:
    made = [each.model_dump() | ({"url": url_of(each.file, origin)} if each.file else {}) for each in task.artifacts]
    asked = [each.model_dump() | approval_entry(each, origin) for each in task.approvals]
    return task.model_dump(mode="json") | {"artifacts": made, "approvals": asked}
