"""/api/chat, for the Vercel AI SDK's `useChat`."""

import time
import uuid
from typing import Any

from fastapi import APIRouter, Response
from pydantic import BaseModel, StrictBool

from umwelten.api.common.refusals import Refusal
from umwelten.api.common.streaming import Events
from umwelten.api.habitat.chat_stream import HEADERS, task_frames, text_frames
from umwelten.api.habitat.deciding import Verdict, decide
from umwelten.api.habitat.door import Letter, Visit, caller_for, digest
from umwelten.api.habitat.uploads import check_count, upload
from umwelten.core.events import ApprovalEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.store import event_log, visibility
from umwelten.core.store.tables import TaskRow
from umwelten.habitat.threads import checked_context
from umwelten.infra.threads import in_thread

router = APIRouter(tags=["Chat"])

# For so long after its end, a client that comes back is sent the answer that it may have missed.
RESUMABLE_SECONDS = 600
_LOOKED_AT = 50
STREAM: dict[int | str, dict[str, Any]] = {200: {"content": {"text/event-stream": {}}}}


class ApprovalResponse(BaseModel):
    id: str
    approved: StrictBool | None = None
    reason: str | None = None


class ChatPart(BaseModel):
    type: str
    text: str | None = None
    url: str | None = None
    mediaType: str | None = None
    filename: str | None = None
    state: str | None = None
    approval: ApprovalResponse | None = None


class ChatMessage(BaseModel):
    id: str | None = None
    role: str
    content: str | list[ChatPart] | None = None
    parts: list[ChatPart] = []

    def all_parts(self) -> list[ChatPart]:
        given = [ChatPart(type="text", text=self.content)] if isinstance(self.content, str) else self.content
        return self.parts or given or []


class ChatRequest(BaseModel):
    threadId: str | None = None
    id: str | None = None
    messages: list[ChatMessage] = []
    message: ChatMessage | None = None
    trigger: str | None = None
    messageId: str | None = None
    """That of the last message, if it has been edited."""


@router.post("/api/chat", response_class=Response, responses=STREAM)
async def chat(body: ChatRequest, visit: Visit) -> Response:
    """Answer the last user message, or go on with the approvals that the last message holds."""
    thread, messages = body.threadId or body.id or str(uuid.uuid4()), [*body.messages, *filter(None, [body.message])]
    responded = [part for part in messages[-1].parts if part.state == "approval-responded"] if messages else []
    if responses := [part.approval for part in responded if part.approval]:
        return await _go_on(visit, thread, responses)
    last = next((each for each in reversed(messages) if each.role == "user"), ChatMessage(role="user"))
    text = "\n".join(part.text for part in last.all_parts() if part.type == "text" and part.text and part.text.strip())
    files = [part for part in last.all_parts() if part.type == "file" and part.url]
    if not (text or files):
        raise Refusal(400, "There is no user message with text or a file")
    check_count(len(files))
    attached = [await upload(visit.door, each.filename, each.mediaType, str(each.url)) for each in files]
    place = digest("web", thread, last.id)
    if is_again := last.id and (body.trigger == "regenerate-message" or body.messageId == last.id):
        await _take_back(visit, thread, place)
    message_id = last.id and f"{place}-{uuid.uuid4() if is_again else digest(len(messages), text)}"
    sent = await visit.door.send(visit.user, Letter("web", thread, text, attached, message_id, visit.run_id))
    if isinstance(sent, str):
        return Events(text_frames(sent), HEADERS)
    return Events(task_frames(visit, sent, 0), HEADERS | {"x-task-id": sent.id})


@router.get("/api/chat/{thread:path}/stream", response_class=Response, responses=STREAM | {204: {}})
async def resume(thread: str, visit: Visit) -> Response:
    """The thread's current answer from its beginning, or 204 if there is none to resume."""
    for task in (await _latest(visit, thread))[:1]:
        if task.ended_at is None or time.time() - task.ended_at < RESUMABLE_SECONDS:
            return Events(task_frames(visit, TaskHandle(visit.door.host, task.id), 0), HEADERS | {"x-task-id": task.id})
    return Response(status_code=204)


async def _latest(visit: Visit, thread: str) -> list[TaskRow]:
    wanted = visibility.TaskQuery(context_id=checked_context(thread))
    rows, _ = await visit.door.database.read(visibility.find_tasks, visit.user.viewer, wanted, _LOOKED_AT)
    return sorted((row for row in rows if row.user_id == visit.user.id), key=lambda row: row.created_at, reverse=True)


async def _take_back(visit: Visit, thread: str, place: str) -> None:
    """A message is regenerated or edited: the client has dropped it and all after it, and so does the session."""
    door, latest = visit.door, await _latest(visit, thread)
    if sent := next((each for each in latest if (each.spec.message_id or "").startswith(place)), None):
        for task in latest[: latest.index(sent) + 1]:
            if task.ended_at is None:
                await door.cancel(TaskHandle(door.host, task.id))
        await in_thread(lambda: door.bridge._rewind(caller_for(visit.user, "web", thread), sent.id))


async def _go_on(visit: Visit, thread: str, responses: list[ApprovalResponse]) -> Response:
    by_id = {each.id: each for each in responses}
    for task in await _latest(visit, thread):
        events = await visit.door.database.read(event_log.after, task.id, 0)
        if asked := [each for each in events if isinstance(each, ApprovalEvent) and each.approval.id in by_id]:
            handle, decided = TaskHandle(visit.door.host, task.id), []
            for approval in (each.approval for each in asked):
                is_yes, reason = by_id[approval.id].approved is True, by_id[approval.id].reason
                await decide(handle, visit.user, Verdict(is_yes, [approval.id], reason))
                decided.append((approval, is_yes))
            return Events(task_frames(visit, handle, asked[-1].cursor, decided), HEADERS | {"x-task-id": task.id})
    raise Refusal(404, "No Task of this thread has asked for these approvals")
