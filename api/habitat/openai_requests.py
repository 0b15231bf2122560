"""A chat completion request, and the session that it continues.

Such a client sends the whole conversation each time and names none. A digest of the conversation up to each of our
replies leads back to its session, where the tool calls are too. Any other history begins a new session.
"""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, Field
from sqlalchemy import Connection
from starlette.datastructures import Headers

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.deciding import Verdict, decide, verdict_in
from umwelten.api.habitat.door import Letter, Visit, digest
from umwelten.api.habitat.uploads import check_count, upload
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.messages import Attachment
from umwelten.core.store import event_log, records, tasks
from umwelten.core.store.rows import TASKS
from umwelten.core.task import Task

REMEMBERED_SECONDS = 90 * 24 * 3600
RETRY_SECONDS = 3600
MOST_MESSAGES = 2000
_THREAD, _REQUEST = "openai-thread", "openai-request"


class Link(BaseModel):
    url: str


class InlineFile(BaseModel):
    filename: str | None = None
    file_data: str


class ContentPart(BaseModel):
    type: Literal["text", "refusal", "image_url", "file"]
    text: str = ""
    image_url: Link | None = None
    file: InlineFile | None = None


class CompletionMessage(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

    @property
    def text(self) -> str:
        said = self.content or ""
        return (said if isinstance(said, str) else "\n".join(part.text for part in said if part.text)).strip()

    @property
    def files(self) -> list[tuple[str | None, str]]:
        parts = self.content if isinstance(self.content, list) else []
        images = [(None, part.image_url.url) for part in parts if part.image_url]
        return [*images, *((part.file.filename, _as_url(part.file.file_data)) for part in parts if part.file)]


class NamedSchema(BaseModel):
    schema_: dict[str, Any] = Field(alias="schema")


class ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class StreamOptions(BaseModel):
    include_usage: bool = False


class CompletionRequest(BaseModel):
    """The Habitat has its own model, options and tools, so other fields are accepted and have no effect."""

    model: str = ""
    messages: list[CompletionMessage] = Field(min_length=1, max_length=MOST_MESSAGES)
    stream: bool | None = False
    stream_options: StreamOptions | None = None
    response_format: ResponseFormat | None = None
    n: Literal[1] | None = None

    @property
    def output_schema(self) -> dict[str, Any] | None:
        wanted = self.response_format
        if wanted is None or wanted.type == "text":
            return None
        return wanted.json_schema.schema_ if wanted.json_schema else {"type": "object"}


@dataclass(frozen=True)
class Turn:
    handle: TaskHandle
    cursor: int = 0


async def begin(visit: Visit, body: CompletionRequest, headers: Headers) -> Turn | str:
    *before, last = body.messages
    if last.role != "user" or not (last.text or last.files):
        raise Refusal(400, "The last message must be a user's, with text or a file")
    door, database = visit.door, visit.door.database
    message_id = await _message_id(visit, body, headers)
    known = await database.read(records.get, _THREAD, _key(visit, before)) if before else None
    if known and known["asked"] and (is_yes := verdict_in(last.text)) is not None:
        handle = await door.handle(visit.user, known["task"])
        await decide(handle, visit.user, Verdict(is_yes, known["asked"]))
        return Turn(handle, known["cursor"])
    goes_on = await database.read(_context_if_latest, known["task"]) if known else None
    unseen = [] if goes_on else [(each, await _attached(visit, each)) for each in before]

    def prepare(chat: Interaction) -> None:
        chat.set_output_format(body.output_schema)
        for each, files in unseen:
            if (each.text or files) and each.role not in ("tool", "function"):
                role = "system" if each.role == "developer" else each.role
                chat.add_message(role=role, content=each.text, attachments=files)

    context_id = goes_on or f"openai-{uuid.uuid4()}"
    letter = Letter(
        "openai", context_id, last.text, await _attached(visit, last), message_id, visit.run_id, prepare=prepare
    )
    sent = await door.send(visit.user, letter)
    return sent if isinstance(sent, str) else Turn(sent)


async def remember(visit: Visit, body: CompletionRequest, task: Task, reply: str) -> None:
    key = _key(visit, [*body.messages, CompletionMessage(role="assistant", content=reply)])
    cursor = await visit.door.database.read(event_log.last_cursor, task.id) if task.approvals else 0
    known = {"task": task.id, "asked": [each.id for each in task.approvals], "cursor": cursor}
    await visit.door.database.write(records.put, _THREAD, key, known, REMEMBERED_SECONDS)


def _context_if_latest(tx: Connection, task_id: str) -> str | None:
    """A client that regenerates or edits an earlier turn has left the session's history."""
    latest = tasks.latest_of(tx, TASKS.get(tx, task_id).session_id)
    return latest.context_id if latest and latest.id == task_id else None


async def _message_id(visit: Visit, body: CompletionRequest, headers: Headers) -> str:
    """The official clients send a request again when its connection drops, and count that in a header."""
    if given := headers.get("idempotency-key"):
        return digest("openai", given)
    message_id, key = str(uuid.uuid4()), _key(visit, body.messages)
    if (retries := headers.get("x-stainless-retry-count")) is None:
        return message_id
    if retries != "0" and (first := await visit.door.database.read(records.get, _REQUEST, key)):
        return str(first)
    await visit.door.database.write(records.put, _REQUEST, key, message_id, RETRY_SECONDS)
    return message_id


async def _attached(visit: Visit, message: CompletionMessage) -> list[Attachment]:
    check_count(len(files := message.files if message.role == "user" else []))
    return [await upload(visit.door, name, None, url) for name, url in files]


def _key(visit: Visit, messages: Sequence[CompletionMessage]) -> str:
    return digest(visit.user.id, visit.user.is_operator, [(each.role, each.text, each.files) for each in messages])


def _as_url(data: str) -> str:
    return data if data.startswith("data:") else f"data:;base64,{data}"
