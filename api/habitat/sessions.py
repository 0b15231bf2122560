"""/api/sessions, /api/contexts and /api/knowledge. A user sees the sessions in which they have spoken."""

import uuid
from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.door import Visit
from umwelten.core.messages import checked_text
from umwelten.core.store import history, visibility
from umwelten.core.store.tables import MessageRow
from umwelten.core.task import MAX_ID_CHARS
from umwelten.habitat import digests
from umwelten.habitat.importing import import_session
from umwelten.habitat.session_list import list_sessions, message_entry, session_summary
from umwelten.habitat.transcripts import transcript_line
from umwelten.infra.threads import in_thread

router = APIRouter(prefix="/api", tags=["Sessions"])
Limit = Annotated[int, Query(ge=1, le=1000)]


class Question(BaseModel):
    question: str = Field(min_length=1)


@router.get("/sessions")
def sessions(visit: Visit, limit: Limit = 100) -> dict[str, Any]:
    found, total = list_sessions(visit.door.database, visit.door.directory.sessions, limit, visit.user.viewer)
    return {"sessions": found, "total": total}


@router.get("/sessions/{session_id:path}/messages")
def messages(session_id: str, visit: Visit) -> dict[str, Any]:
    return {"sessionId": session_id, "messages": [message_entry(row, None) for row in _rows(visit, session_id)]}


@router.get("/sessions/{session_id:path}/beats")
def beats(session_id: str, visit: Visit) -> dict[str, Any]:
    """A beat is a user's message and all that follows until the next."""
    return {"sessionId": session_id, "beats": digests.beats_of(_rows(visit, session_id))}


@router.get("/sessions/{session_id:path}/digest")
def digest(session_id: str, visit: Visit) -> dict[str, Any]:
    _rows(visit, session_id)
    if found := digests.read_digest(visit.door.directory, session_id):
        return found
    raise not_found("digest of the session", session_id)


@router.post("/sessions/{session_id:path}/digest")
async def make_digest(session_id: str, visit: Visit) -> dict[str, Any]:
    """Have the model sum the session up, and keep that."""
    rows, door, name = await in_thread(lambda: _rows(visit, session_id)), visit.door, f"digest-{uuid.uuid4()}"
    async with door.admitting(visit.user, name):
        reader = await digests.reader(door.habitat, name, visit.user.viewer)
        return await digests.make_digest(door.directory, reader, session_id, rows)


@router.post("/sessions/{session_id:path}/ask")
async def ask(session_id: str, body: Question, visit: Visit) -> dict[str, Any]:
    """Ask the model about a session, which stays as it is."""
    rows, door, name = await in_thread(lambda: _rows(visit, session_id)), visit.door, f"ask-{uuid.uuid4()}"
    async with door.admitting(visit.user, name):
        reader = await digests.reader(door.habitat, name, visit.user.viewer)
        reply = await reader.chat(f"{digests.as_text(rows)}\n\n{checked_text(body.question)}")
    return {"sessionId": session_id, "answer": reply.content, "taskId": reply.metadata.task_id}


@router.get("/sessions/{session_id:path}")
def session(session_id: str, visit: Visit) -> dict[str, Any]:
    return session_summary(session_id, _rows(visit, session_id))


@router.get("/contexts/{context_id:path}/transcript", response_class=Response)
async def transcript(context_id: str, visit: Visit) -> Response:
    """In the form of transcript.jsonl."""
    _, rows = await _of_context(visit, context_id)
    lines = await in_thread(lambda: [f"{transcript_line(row)}\n" for row in rows if row.message.role != "system"])
    return Response("".join(lines), media_type="application/x-ndjson")


@router.get("/contexts/{context_id:path}")
async def context(context_id: str, visit: Visit) -> dict[str, Any]:
    """The caller's conversation of that contextId or thread."""
    session_id, rows = await _of_context(visit, context_id)
    return {"contextId": context_id, "sessionId": session_id, "messages": [message_entry(row, None) for row in rows]}


@router.get("/knowledge")
def knowledge(visit: Visit, q: str = "", kind: str = "", limit: Limit = 50) -> dict[str, Any]:
    """The learnings and digested facts that hold every word of `q`."""
    with visit.door.database.transaction("read") as tx:
        theirs = None if visit.user.is_operator else set(tx.execute(visit.user.viewer.sessions()).scalars())
    found = digests.search_knowledge(visit.door.directory, theirs, q, kind)
    return {"results": found[:limit], "total": len(found)}


def _rows(visit: Visit, session_id: str, *, is_theirs: bool = False) -> Sequence[MessageRow]:
    door, rows = visit.door, list[MessageRow]()
    if 0 < len(session_id) <= MAX_ID_CHARS:
        if is_theirs or visit.user.is_operator:
            import_session(door.database, door.directory.sessions, session_id, "imported")
        with door.database.transaction("read") as tx:
            if is_theirs or visibility.has_session(tx, visit.user.viewer, session_id):
                rows += history.rows_from(tx, session_id, 0)
    if not rows:
        raise not_found("session", session_id)
    return rows


async def _of_context(visit: Visit, context_id: str) -> tuple[str, Sequence[MessageRow]]:
    session_id = await visit.door.session(visit.user, context_id)
    return session_id, await in_thread(lambda: _rows(visit, session_id, is_theirs=True))
