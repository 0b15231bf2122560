"""The messages of a conversation, as the store keeps them."""

import json
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from umwelten.infra.errors import InputError

MAX_MESSAGE_CHARS = 32_000_000
SUMMARY_HEADING = "# Earlier in This Conversation"


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be valid JSON."""
    provider_blocks: dict[str, JsonValue] | None = None


class Attachment(Frozen):
    """A file that goes with a user's message."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    name: str
    media_type: str
    data: bytes = Field(b"", repr=False)
    """An image or a PDF. A text file has only `text`."""
    text: str = Field("", repr=False)
    """What a text file says, or what could be read in a PDF."""
    pages: int = 0


class Compaction(Frozen):
    """From here on, a model is sent this in place of the messages before `start`."""

    strategy: str
    start: int
    summary: str
    covered: int
    """The summary tells of the messages before this one. Those from here to `start` are only left out."""
    marker: dict[str, JsonValue] | None = None
    """If set, the transcript begins a new segment here, with these fields on its first line."""


class Message(Frozen):
    role: Literal["user", "assistant", "tool", "system"]
    content: str = ""
    name: str | None = None
    """Who spoke, in a Dialogue."""
    attachments: tuple[Attachment, ...] = ()
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    """A tool call failed. On a user message: Umwelten wrote it, to have an invalid object repaired."""
    model: str | None = None
    """The `provider:name` that wrote an assistant message."""
    provider_blocks: dict[str, JsonValue] | None = None
    """Signed thinking and the like, by wire field. Only the model that wrote them gets them back."""
    context_tokens: int | None = None
    """The size of the conversation up to the end of this reply, as the provider counted it."""
    compaction: Compaction | None = None
    withheld: tuple[int, ...] = ()
    """The positions of messages whose images and PDFs `model` refused, and is not sent again."""


def well_formed(text: str) -> str:
    """Text that UTF-8 can hold: halves of a surrogate pair are joined, and a lone one becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def well_formed_json(value: object) -> Any:
    """A copy of parsed JSON in which every string is so."""
    return json.loads(well_formed(json.dumps(value, ensure_ascii=False)))


def checked_text(message: object) -> str:
    """A user's message as it will be stored, or the reason that it is refused."""
    if not isinstance(message, str):
        raise InputError(f"A message must be a str, not a {type(message).__name__}")
    if len(message) > MAX_MESSAGE_CHARS:
        raise InputError(f"The message has {len(message):,} characters; the limit is {MAX_MESSAGE_CHARS:,}")
    if not message.strip():
        raise InputError("The message is empty")
    return well_formed(message)
