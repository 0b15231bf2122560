"""The messages of a conversation, as the store keeps them."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue

from umwelten.infra.errors import InputError

MAX_MESSAGE_CHARS = 32_000_000


class Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)


class ToolCall(Frozen):
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be valid JSON."""
    provider_blocks: dict[str, JsonValue] | None = None


class Message(Frozen):
    role: Literal["user", "assistant", "tool"]
    content: str = ""
    reasoning: str | None = None
    tool_calls: tuple[ToolCall, ...] = ()
    tool_call_id: str | None = None
    is_error: bool = False
    model: str | None = None
    """The `provider:name` that wrote an assistant message."""
    provider_blocks: dict[str, JsonValue] | None = None
    """Signed thinking and the like, by wire field. Only the model that wrote them gets them back."""


def well_formed(text: str) -> str:
    """Text that UTF-8 can hold: halves of a surrogate pair are joined, and a lone one becomes U+FFFD."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def checked_text(message: object) -> str:
    """A user's message as it will be stored, or the reason that it is refused."""
    if not isinstance(message, str):
        raise InputError(f"A message must be a str, not a {type(message).__name__}")
    if len(message) > MAX_MESSAGE_CHARS:
        raise InputError(f"The message has {len(message):,} characters; the limit is {MAX_MESSAGE_CHARS:,}")
    if not message.strip():
        raise InputError("The message is empty")
    return well_formed(message)
