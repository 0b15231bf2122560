"""The one place where a stored history becomes one that a model will accept. The store is left as it is."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from umwelten.core.messages import Message, ToolCall

READ_MORE = "read_more"
NO_RESULT = "This call has no recorded result."

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(frozen=True)
class Caps:
    """How many characters of one message a model is sent."""

    user_message: int = 200_000
    tool_result: int = 50_000


@dataclass(frozen=True)
class Context:
    messages: list[Message]
    is_shortened: bool
    """Whether some message was capped, so that the model needs the `read_more` tool."""


def prepare(history: Sequence[Message], model: str, caps: Caps) -> Context:
    """Each call is followed by its result, ids are unique, and long texts are capped.

    What a message becomes depends only on those before it, so each request extends the last one and
    a provider's prompt cache stays warm.
    """
    sent: list[Message] = []
    used_ids: set[str] = set()
    shortened = False
    for position, message in enumerate(history):
        if message.role == "user":
            shortened |= len(message.content) > caps.user_message
            sent.append(_capped(message, position, caps.user_message))
        elif message.role == "assistant" and message.tool_calls:
            calls = [
                _sendable(call, f"call_{position}_{index}", message.model == model, used_ids)
                for index, call in enumerate(message.tool_calls)
            ]
            sent.append(_for_model(message, model).model_copy(update={"tool_calls": tuple(calls)}))
            for call, (place, result) in zip(calls, _results(history, position), strict=True):
                shortened |= len(result.content) > caps.tool_result
                result = _capped(result, place, caps.tool_result)
                same_id = result.tool_call_id == call.id
                sent.append(result if same_id else result.model_copy(update={"tool_call_id": call.id}))
        elif message.role == "assistant" and message.content.strip():
            sent.append(_for_model(message, model))
    return Context(sent, shortened)


def excerpt(text: str, position: int, offset: int, limit: int) -> str:
    """At most `limit` characters: `text` from `offset`, then a note on how to read what is left."""
    if len(text) - offset <= limit:
        return text[offset:]
    end = offset + limit - 200
    return (
        f"{text[offset:end]}\n[Cut at character {end} of {len(text)}. "
        f"For more, call {READ_MORE} with message={position} and offset={end}.]"
    )


def _capped(message: Message, position: int, limit: int) -> Message:
    if len(message.content) <= limit:
        return message
    # People put the question after the pasted text, and programs put the error last.
    tail = message.content[-limit // 10 :]
    head = excerpt(message.content, position, 0, limit - len(tail) - 20)
    return message.model_copy(update={"content": f"{head}\n[It ends:]\n{tail}"})


def _for_model(message: Message, model: str) -> Message:
    if message.provider_blocks is None or message.model == model:
        return message
    return message.model_copy(update={"provider_blocks": None})


def _sendable(call: ToolCall, spare_id: str, own: bool, used_ids: set[str]) -> ToolCall:
    """A model's own ids go back as they came, for some hide a signature in them."""
    call_id = call.id if call.id not in used_ids and (own or _PORTABLE_ID.fullmatch(call.id)) else spare_id
    used_ids.add(call_id)
    return ToolCall(
        id=call_id,
        name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed",
        arguments=call.arguments if parse_arguments(call.arguments) is not None else "{}",
        provider_blocks=call.provider_blocks if own else None,
    )


def parse_arguments(arguments: str) -> dict[str, object] | None:
    """The arguments of a call, if they are a JSON object."""
    try:
        parsed = json.loads(arguments)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _results(history: Sequence[Message], position: int) -> Iterator[tuple[int, Message]]:
    """The results of the calls at `position`, in the order of the calls rather than of their ends."""
    found: dict[str | None, tuple[int, Message]] = {}
    for place in range(position + 1, len(history)):
        if history[place].role == "assistant":
            break
        found.setdefault(history[place].tool_call_id, (place, history[place]))
    for call in history[position].tool_calls:
        yield found.get(call.id) or (position, Message(role="tool", content=NO_RESULT, is_error=True))
