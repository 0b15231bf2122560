"""An A2A message: the beginning of a Task, or an answer or addition to one."""

import json
import uuid
from dataclasses import dataclass
from typing import Any, Literal

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import ContentTypeNotSupportedError, UnsupportedOperationError
from google.protobuf.json_format import MessageToJson
from google.protobuf.message import Message as Proto
from sqlalchemy import Connection

from umwelten.api.habitat import a2a_tasks, deciding
from umwelten.api.habitat.deciding import Verdict, verdict_in
from umwelten.api.habitat.door import Letter, Visit
from umwelten.api.habitat.uploads import check_count, upload
from umwelten.core.errors import AttachmentError
from umwelten.core.handle import TaskHandle
from umwelten.core.messages import checked_text
from umwelten.core.spec import Webhook
from umwelten.core.store import approvals, event_log, records, tasks, turns
from umwelten.core.store.rows import TASKS
from umwelten.core.task import OPEN_STATES, checked_id
from umwelten.habitat.a2a_view import with_whole_numbers
from umwelten.habitat.webhooks import register_webhook
from umwelten.infra.errors import InputError
from umwelten.protocols.a2a_names import CHAIN, MAX_CHAIN

Version = Literal["0.3", "1.0"]
REMEMBERED_SECONDS = 90 * 24 * 3600


@dataclass(frozen=True)
class Sent:
    handle: TaskHandle
    cursor: int = 0
    """The Task's events up to here came before this message."""


async def receive(visit: Visit, params: a2a.SendMessageRequest, version: Version) -> Sent | a2a.Message:
    message, wishes = params.message, params.configuration
    checked_id("A messageId", message.message_id)
    if message.role != a2a.ROLE_USER or not message.parts:
        raise InputError("A message needs the user's role and at least one part")
    hook = None
    if wishes.HasField("task_push_notification_config"):
        hook = webhook_from(wishes.task_push_notification_config, version, visit.origin)
    files = [part for part in message.parts if part.WhichOneof("content") in ("raw", "url")]
    if message.task_id:
        if files:
            raise InputError("A file cannot be added to a Task that is under way; send it without taskId")
        return await _go_on(visit, message, hook)
    context_id, text = message.context_id or str(uuid.uuid4()), _text_of(message)
    if not (text.strip() or files):
        return _reply(context_id, "The message is empty.")
    try:
        check_count(len(files))
        attached = [await upload(visit.door, each.filename, each.media_type, each.url or each.raw) for each in files]
    except AttachmentError as error:
        raise ContentTypeNotSupportedError(str(error)) from None
    metadata = _plain(params.metadata) | _plain(message.metadata)
    run_id = str(metadata.get("runId") or "") or visit.run_id
    text = text if text.strip() else ""
    letter = Letter("a2a", context_id, text, attached, message.message_id, run_id, _chain_in(metadata), webhook=hook)
    sent = await visit.door.send(visit.user, letter)
    return _reply(context_id, sent) if isinstance(sent, str) else Sent(sent)


def webhook_from(config: a2a.TaskPushNotificationConfig, version: Version, origin: str) -> Webhook:
    proof = {"scheme": config.authentication.scheme, "credentials": config.authentication.credentials}
    return Webhook(name=config.id, url=config.url, token=config.token, version=version, origin=origin, **proof)


async def _go_on(visit: Visit, message: a2a.Message, hook: Webhook | None) -> Sent:
    task = await a2a_tasks.get(visit, message.task_id)
    if message.context_id not in ("", task.context_id):
        raise InputError(f"Task {task.id} belongs to the context {task.context_id}")
    text, given = _text_of(message), _verdict_part(message)
    over = UnsupportedOperationError(f"Task {task.id} has ended; send the message with its contextId alone")

    def hear(tx: Connection) -> int:
        """In one transaction with its record, so that a repeated yes cannot approve the next call."""
        row, cursor = tasks.lock(tx, task.id), event_log.last_cursor(tx, task.id)
        if not records.put_if_new(tx, "heard", f"{task.id} {message.message_id}", True, REMEMBERED_SECONDS):
            return cursor
        if row.state not in OPEN_STATES:
            raise over
        waiting, word = approvals.pending(tx, row), verdict_in(text)
        if word is None and waiting and all(each.connect for each in waiting):
            word = True  # the call finds out for itself whether the account is there now
        if verdict := given or (Verdict(word) if waiting and word is not None else None):
            if not deciding.apply(tx, task.id, verdict, visit.user.id) and waiting:
                raise InputError(f"None of those ids is waiting; these are: {', '.join(each.id for each in waiting)}")
        elif not turns.steer(tx, task.id, checked_text(text)):
            raise UnsupportedOperationError(f"Task {task.id} takes no further message")
        return cursor

    if not await visit.door.database.read(TASKS.find, task.id):
        raise over
    if hook:
        await register_webhook(visit.door.host, task.id, hook)
    handle = TaskHandle(visit.door.host, task.id)
    return Sent(handle, await handle._change(hear))


def _verdict_part(message: a2a.Message) -> Verdict | None:
    for data in (_plain(part.data) for part in message.parts if part.HasField("data")):
        if isinstance(data, dict) and "approve" in data:
            match data["approve"], data.get("ids"), data.get("reason"):
                case bool(is_yes), (list() | None) as ids, (str() | None) as reason:
                    return Verdict(is_yes, ids, reason)
            raise InputError('A decision is like {"approve": true}, perhaps with a list "ids" and a text "reason"')
    return None


def _text_of(message: a2a.Message) -> str:
    pieces = (
        json.dumps(_plain(part.data), ensure_ascii=False) if part.HasField("data") else part.text
        for part in message.parts
    )
    return "\n".join(filter(None, pieces))


def _plain(value: Proto) -> Any:
    try:
        return with_whole_numbers(MessageToJson(value))
    except ValueError:
        raise InputError("The message holds a number that is out of range") from None


def _chain_in(metadata: dict[str, Any]) -> tuple[str, ...]:
    chain = metadata.get(CHAIN) or []
    if not isinstance(chain, list) or len(chain) > MAX_CHAIN:
        raise InputError(f"{CHAIN} is a list of at most {MAX_CHAIN} agents")
    return tuple(checked_id(f"An entry of {CHAIN}", each) for each in chain)


def _reply(context_id: str, text: str) -> a2a.Message:
    return a2a.Message(
        message_id=str(uuid.uuid4()), context_id=context_id, role=a2a.ROLE_AGENT, parts=[a2a.Part(text=text)]
    )
