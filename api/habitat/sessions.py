"""/api/sessions, /api/contexts and /api/knowledge. A user sees the sessions in which they have spoken."""

from collections.abc import Sequence
from typing import Annotated, Any

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, Field

from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.door import Visit
from umwelten.core.store import history, visibility
from umwelten.core.store.tables import MessageRow
from umwelten.core.task import MAX_ID_CHARS
from umwelten.habitat.history import knowledge_for, search_knowledge, transcript_of
from umwelten.habitat.importing import import_session
from umwelten.habitat.session_list import list_sessions, message_entry, session_summary
from umwelten.habitat.transcripts import transcript_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.knowledge.digest import read_digest
from umwelten.knowledge.digest_runs import digest_one
from umwelten.knowledge.knowledge import Knowledge
from umwelten.sessions.beats import beats_of
from umwelten.sessions.export import beat_json
from umwelten.sessions.reading import Transcript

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
    found = beats_of(_opened(visit, session_id)[1].messages)
    return {"sessionId": session_id, "beats": list(map(beat_json, found))}


@router.get("/sessions/{session_id:path}/transcript", response_class=Response)
def session_transcript(session_id: str, visit: Visit) -> Response:
    """In the form of transcript.jsonl."""
    return _as_lines(_rows(visit, session_id))


@router.get("/sessions/{session_id:path}/digest")
def digest(session_id: str, visit: Visit) -> dict[str, Any]:
    if found := read_digest(visit.door.directory.root, _opened(visit, session_id)[1].session):
        return scrubbed(found.model_dump())
    raise not_found("digest of the session", session_id)


@router.post("/sessions/{session_id:path}/digest")
async def make_digest(session_id: str, visit: Visit) -> dict[str, Any]:
    """Have the model digest the session, and keep that."""
    knowledge, found = await in_thread(lambda: _opened(visit, session_id))
    await visit.door.check_room(visit.user)
    return (await digest_one(await knowledge._reader(), knowledge.project, found)).model_dump()


@router.post("/sessions/{session_id:path}/ask")
async def ask(session_id: str, body: Question, visit: Visit) -> dict[str, Any]:
    """A Reflection on the session, which stays as it is."""
    knowledge, found = await in_thread(lambda: _opened(visit, session_id))
    await visit.door.check_room(visit.user)
    reply = await knowledge.reflect(body.question, found)
    citations = [each.model_dump(include={"number", "message", "role", "quote"}) for each in reply.citations]
    return {"sessionId": session_id, "answer": reply.answer, "citations": citations, "taskId": reply.task_id}


@router.get("/sessions/{session_id:path}")
def session(session_id: str, visit: Visit) -> dict[str, Any]:
    return session_summary(session_id, _rows(visit, session_id))


@router.get("/contexts/{context_id:path}/transcript", response_class=Response)
async def transcript(context_id: str, visit: Visit) -> Response:
    """In the form of transcript.jsonl."""
    _, rows = await _of_context(visit, context_id)
    return await in_thread(lambda: _as_lines(rows))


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
    found = search_knowledge(visit.door.directory, theirs, q, kind)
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


def _opened(visit: Visit, session_id: str) -> tuple[Knowledge, Transcript]:
    _rows(visit, session_id)
    host = visit.door.habitat._host
    return knowledge_for(host, visit.user.viewer), transcript_of(host, session_id)


def _as_lines(rows: Sequence[MessageRow]) -> Response:
    lines = (f"{transcript_line(row)}\n" for row in rows if row.message.role != "system")
    return Response("".join(lines), media_type="application/x-ndjson")
