"""Turning what a caller gave into a stored Task, and starting it."""

import asyncio
import base64
import binascii
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import ValidationError
from sqlalchemy import Connection

from umwelten.core.attachments import File, attachment
from umwelten.core.budget import Budget
from umwelten.core.engine import default_engine
from umwelten.core.errors import AttachmentError
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Equipment, Host
from umwelten.core.messages import Attachment, Message, checked_text
from umwelten.core.models.listed import models_file
from umwelten.core.models.runner import ModelRunner
from umwelten.core.reply import ChatAddress
from umwelten.core.spec import Limit, TaskSpec
from umwelten.core.store import jobs, replies, turns
from umwelten.core.task import Envelope
from umwelten.core.turn.delivery import deliver
from umwelten.infra.errors import ConfigError, InputError, ServiceError, list_problems, refuse_unknown
from umwelten.infra.threads import in_thread

_GIVEN_FIELDS = ("role", "content", "attachments", "reasoning", "tool_calls", "tool_call_id", "is_error")


async def submit(
    host: Host,
    envelope: Envelope,
    spec: TaskSpec,
    equipment: Equipment,
    prompt: Message | None,
    refusal: ConfigError | None,
    reply_to: ChatAddress | None = None,
) -> TaskHandle:
    """With `reply_to`, that chat is owed the outcome from the same commit on, and a refusal is told there."""
    # A Task that is stored has to be started too, even if its caller is canceled in between.
    return await asyncio.shield(_submit(host, envelope, spec, equipment, prompt, refusal, reply_to))


async def _submit(
    host: Host,
    envelope: Envelope,
    spec: TaskSpec,
    equipment: Equipment,
    prompt: Message | None,
    refusal: ConfigError | None,
    reply_to: ChatAddress | None,
) -> TaskHandle:
    host.store.check_there()
    engine, task_id = await default_engine(), envelope.task_id
    await host.lease.hold()
    placement = jobs.Placement(host.lease.token, engine.queue_for(host))
    is_sender = reply_to is not None and await in_thread(lambda: host.sends_to(reply_to.platform))

    def accept(tx: Connection) -> bool | None:
        store = turns.submit_once if uuid.UUID(task_id).version == 5 else turns.submit
        has_denied = store(tx, envelope, spec, prompt, placement)
        if reply_to and has_denied is not None:
            sender = jobs.Placement(placement.owner, engine.private_queue) if is_sender else jobs.UNPLACED
            replies.add(tx, task_id, reply_to, sender)
        return has_denied

    is_equipped = host.equipped.setdefault(task_id, equipment) is equipment
    try:
        has_denied = await host.database.write(accept)
    except Exception:
        if is_equipped:
            host.equipped.pop(task_id, None)
        raise
    if has_denied is None:  # a repeat, which its first sender's process may have left unfinished
        await engine.reconcile(host)
        return TaskHandle(host, task_id, equipment.output)
    if refusal:
        # The message is kept even so, and the session goes on from it once the key or file is mended.
        await host.database.write(turns.stop, task_id, str(refusal))
        await deliver(host, task_id)
        if reply_to is None:
            raise refusal
    try:
        if not refusal:
            await engine.start(host, task_id)
        if is_sender:
            await engine.start(host, replies.id_for(task_id))
        if has_denied:
            await engine.reconcile(host)
    except ServiceError as error:
        raise type(error)(f"{error}. The message is kept as Task {task_id}.") from None
    return TaskHandle(host, task_id, equipment.output)


async def prompt_from(text: str | None, files: Sequence[File] | File) -> Message | None:
    listed: Sequence[Any] = files if isinstance(files, list | tuple) else [files]
    attached = await in_thread(lambda: tuple(map(attachment, listed))) if listed else ()
    if text is None or (attached and text == ""):
        return Message(role="user", attachments=attached) if attached else None
    return Message(role="user", content=checked_text(text), attachments=attached)


def message_from(given: Message | Mapping[str, Any]) -> Message:
    """A message from outside, without the fields by which Umwelten steers what a model is sent."""
    if isinstance(given, Message):
        given = {name: getattr(given, name) for name in _GIVEN_FIELDS}
    if not isinstance(given, Mapping):
        raise InputError(f"A message is a Message, or a dict with a role and content, not a {type(given).__name__}")
    refuse_unknown("A message", given.keys() - set(_GIVEN_FIELDS), _GIVEN_FIELDS)
    fields = dict(given, attachments=tuple(map(attachment, given.get("attachments", ()))))
    content = fields.get("content") or ""
    if isinstance(content, list):
        content, files = _from_parts(content)
        fields["attachments"] += files
    has_more = fields["attachments"] or fields.get("tool_calls") or fields.get("role") == "tool"
    fields["content"] = "" if content == "" and has_more else checked_text(content)
    fields["tool_calls"] = [_flat_call(call) for call in fields.get("tool_calls") or ()]
    try:
        message = Message(**fields)
        message.model_dump_json()
    except ValidationError as error:
        raise InputError(f"The message is not valid: {list_problems(error)}") from None
    except ValueError:
        raise InputError("The message holds text that is not valid Unicode") from None
    for field, role in (
        ("attachments", "user"),
        ("tool_calls", "assistant"),
        ("tool_call_id", "tool"),
        ("is_error", "tool"),
    ):
        if getattr(message, field) and message.role != role:
            raise InputError(f"Only a message with the role {role} can have {field}")
    if message.role == "tool" and not message.tool_call_id:
        raise InputError("A tool message needs the tool_call_id of its call")
    return message


def _from_parts(parts: Sequence[Any]) -> tuple[str, tuple[Attachment, ...]]:
    """OpenAI's list of parts, as far as it is text and images that are in it whole."""
    texts, files = [], []
    for part in parts:
        match part:
            case {"type": "text", "text": str(text)}:
                texts.append(text)
            case {"type": "image_url", "image_url": {"url": str(url)}} if url.startswith("data:") and ";base64," in url:
                try:
                    files.append(attachment("image", base64.b64decode(url.partition(";base64,")[2])))
                except binascii.Error:
                    raise AttachmentError("An image's data URL is not valid base64") from None
            case _:
                raise InputError("A message's content must be a str, or parts that are text or images in data URLs")
    return "\n\n".join(texts), tuple(files)


def _flat_call(call: Any) -> Any:
    """OpenAI's form has the name and the arguments one level down."""
    return {"id": call.get("id"), **call["function"]} if isinstance(call, Mapping) and "function" in call else call


def check_readable(attached: Sequence[Attachment], runner: ModelRunner) -> None:
    for each in attached:
        if each.pages and not each.text and not runner.caps.reads_pdf:
            raise AttachmentError(
                f"{each.name} has no text, and {runner.details} cannot look at a PDF; attach its pages as images"
            )


def merged(*budgets: Budget | None) -> Budget | None:
    """The limits of them all. Of two of one kind, the later stands."""
    given = [budget for budget in budgets if budget is not None]
    for budget in given:
        if not isinstance(budget, Budget):
            raise InputError(f"A budget is a Budget, such as Budget(dollars=0.5), not a {type(budget).__name__}")
    limits = {name: limit for budget in given for name, limit in vars(budget).items() if limit is not None}
    return Budget(**limits) if given else None


async def limits_of(owner_id: str, budget: Budget | None, runners: Sequence[ModelRunner]) -> tuple[Limit, ...]:
    if budget is None:
        return ()
    for runner in runners if budget.dollars is not None else ():
        if (await runner.facts()).price is None:
            raise InputError(
                f"The price of {runner.details} is unknown, so a budget in dollars could not be kept; "
                f"give its price in {models_file()}, or use a budget of tokens"
            )
    return (Limit(id=owner_id, budget=budget),)
