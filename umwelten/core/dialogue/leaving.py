"""The two ways in which a model leaves a Dialogue: a tool, and a tag at the end of what it says."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from umwelten.core.context import parse_arguments
from umwelten.core.messages import Message
from umwelten.core.tools import tool

_DONE = re.compile(r"\s*`?<done\s*/>`?\s*$", re.IGNORECASE)


@tool(effect="read")
def bow_out(reason: str = "") -> str:
    """Leave the conversation, when you have nothing more to add."""
    return "You leave after this turn. Say any last words now."


@dataclass(frozen=True)
class Speech:
    text: str
    leaves: bool
    reason: str = ""


def speech_in(name: str, messages: Sequence[Message]) -> Speech:
    """What a participant's Task comes to: its last words, without the name that models like to put first."""
    replies = [message for message in messages if message.role == "assistant"]
    calls = [call for reply in replies for call in reply.tool_calls if call.name == bow_out.name]
    text = next((reply.content for reply in reversed(replies) if reply.content.strip()), "").strip()
    text, tags = _DONE.subn("", text.removeprefix(f"[{name}]:").strip())
    reason = (parse_arguments(calls[-1].arguments) or {}).get("reason") if calls else None
    return Speech(text, bool(calls or tags), str(reason or ""))
