"""The routes behind the Shell's chat: a conversation a page at a time, its attachments, and forks."""

import uuid
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field
from sqlalchemy import Connection

from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.habitat.door import Visit, digest
from umwelten.api.habitat.thread_page import outcome_of, page_of, user_parts
from umwelten.core.store import history, reports, sessions, tasks, visibility
from umwelten.core.store.rows import MESSAGES, SESSIONS, TASKS
from umwelten.core.task import MAX_ID_CHARS
from umwelten.habitat.importing import import_session
from umwelten.habitat.threads import MAX_CHARS
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

router = APIRouter(prefix="/api/shell", tags=["Shell"])

Position = Annotated[int, Query(ge=0, lt=2**31)]
# A message that is typed into a session of another channel would reach nobody there.
_CONTINUED = ("web", "a2a", "mcp", "cli", "imported")


class Place(BaseModel):
    thread: str | None = None
    """The caller's own conversation of that name, which need not have begun."""
    session: str | None = None


class Fork(Place):
    at: int | None = Field(None, ge=0, lt=2**31)
    """How many messages the copy begins with. Without it, all."""


@router.get("/conversation")
async def conversation(
    visit: Visit, thread: str | None = None, session: str | None = None, before: Position = 0, known: str = ""
) -> Json:
    """The latest messages and the unfinished Tasks, or the page before `before`. Only the stamp, if that is `known`."""
    session_id = await _session(visit, Place(thread=thread, session=session))

    def look(tx: Connection) -> Json:
        length, latest = history.length(tx, session_id), tasks.latest_of(tx, session_id)
        queue = [_unfinished(tx, each, visit) for each in sessions.queue_of(tx, session_id)]
        stamp = digest(session_id, length, queue, latest and (latest.id, latest.state))
        if stamp == known:
            return {"stamp": stamp}
        start, messages = page_of(tx, session_id, min(before or length, length), visit.origin)
        if latest and latest.ended_at and not before and not history.of_task(tx, latest.id):  # it never began
            place = {"position": length, "end": length, "taskId": latest.id}
            messages += [each | place for each in _sent(tx, latest.id)]
            messages.append({"id": latest.id, "role": "assistant", **place, **outcome_of(tx, latest, [], visit.origin)})
        found = {"stamp": stamp, "sessionId": session_id, "start": start, "messages": messages, "tasks": queue}
        return masked(found)

    found = await visit.door.database.read(look)
    return found | {"thread": thread or await _thread_of(visit, session_id)}


@router.get("/attachment", response_class=Response)
async def attachment(
    visit: Visit, position: Position, index: Position, thread: str | None = None, session: str | None = None
) -> Response:
    session_id = await _session(visit, Place(thread=thread, session=session))
    row = await visit.door.database.read(MESSAGES.find, session_id, position)
    for found in row.message.attachments[index : index + 1] if row else ():
        return Response(found.data or masked(found.text), media_type="application/octet-stream")
    raise not_found("attachment", f"{position}/{index}")


@router.post("/fork")
async def fork(body: Fork, visit: Visit) -> Json:
    """A new thread of the caller's, which begins as a copy."""
    source, thread = await _session(visit, body), f"web-{uuid.uuid4().hex[:12]}"
    if await visit.door.database.read(SESSIONS.find, source) is None:
        raise not_found("session", source)
    await visit.door.database.write(sessions.fork, source, await visit.door.session(visit.user, thread), "web", body.at)
    return {"thread": thread}


async def _session(visit: Visit, place: Place) -> str:
    door, given = visit.door, place.session
    if (place.thread is None) == (given is None):
        raise Refusal(400, "Name either a thread or a session")
    session_id = await door.session(visit.user, str(place.thread)) if given is None else given
    if not (0 < len(session_id) <= MAX_ID_CHARS and session_id.isprintable()):
        raise not_found("session", session_id)
    if not (given is None or await door.database.read(visibility.has_session, visit.user.viewer, session_id)):
        raise not_found("session", session_id)
    await in_thread(lambda: import_session(door.database, door.directory.sessions, session_id, "imported"))
    if given is not None and await door.database.read(SESSIONS.find, session_id) is None:
        raise not_found("session", session_id)
    return session_id


async def _thread_of(visit: Visit, session_id: str) -> str | None:
    """The thread in which the caller goes on with this session. None if it is not theirs to go on with."""
    database = visit.door.database
    latest, row = await database.read(tasks.latest_of, session_id), await database.read(SESSIONS.get, session_id)
    thread = latest.context_id if latest else session_id
    is_theirs = latest.user_id in (visit.user.id, None) if latest else "@" not in session_id
    if is_theirs and row.channel in _CONTINUED and len(thread) <= MAX_CHARS:
        return thread if await visit.door.session(visit.user, thread) == session_id else None
    return None


def _unfinished(tx: Connection, task_id: str, visit: Visit) -> dict[str, Any]:
    if visibility.find_task(tx, visit.user.viewer, task_id) is None:  # another person's, in a shared context
        return {"id": None, "state": TASKS.get(tx, task_id).state, "sent": _sent(tx, task_id)}
    task = reports.describe(tx, task_id)
    facts = {"state": task.state, "waitingFor": task.waiting_for, "approvals": [each.id for each in task.approvals]}
    return {"id": task_id, **facts, "sent": _sent(tx, task_id)}


def _sent(tx: Connection, task_id: str) -> list[Json]:
    return [
        {"id": f"{task_id}-sent-{number}", "role": "user", "parts": user_parts(row.message, None)}
        for number, row in enumerate(history.sent_to(tx, task_id))
    ]
