"""Content as Anthropic's blocks, in which Claude Code, Cursor and Habitats all write their lines."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from typing import Any

from umwelten.sessions.lines import json_text, string
from umwelten.sessions.records import Role, SourceCall, SourceMessage

_CALLS = ("tool_use", "server_tool_use", "mcp_tool_use", "toolCall")
_FILES = ("image", "input_image", "document")


def text_of(content: Any) -> str:
    """The words of a string, a block or a list of blocks. A picture is named, and its bytes are left out."""
    if isinstance(content, dict) and isinstance(content.get("text"), str):
        return string(content["text"])
    if not (isinstance(content, list) and all(isinstance(each, dict) and "type" in each for each in content)):
        return json_text(content)
    said = (string(each.get("text")) or _named(each["type"]) for each in content)
    return "\n".join(filter(None, said))


def _named(kind: object) -> str:
    return f"[{str(kind).removeprefix('input_')}]" if kind in _FILES else ""


def messages_in(
    role: Role, content: Any, time: datetime | None, clean: Callable[[str], str] = str.strip
) -> Iterator[SourceMessage]:
    """What was said, and a message of its own for each tool result. `clean` is given every text block."""
    said, results = SourceMessage(role, time=time), []
    texts, thoughts = [], []
    for given in [content] if isinstance(content, str | dict) else content:
        block = {"type": "text", "text": given} if isinstance(given, str) else given
        if (kind := block.get("type")) == "text":
            texts.append(clean(block["text"]))
        elif kind == "thinking":
            thoughts.append(string(block.get("thinking")))
        elif kind in _CALLS:
            arguments = json_text(block.get("input", block.get("arguments")))
            said.calls.append(SourceCall(string(block.get("name")), arguments, string(block.get("id"))))
        elif string(kind).endswith("tool_result"):
            result = SourceMessage("tool", text_of(block.get("content")), time, is_error=bool(block.get("is_error")))
            result.call_id = string(block.get("tool_use_id"))
            results.append(result)
        else:
            texts.append(_named(kind))
    said.text, said.reasoning = "\n".join(filter(None, texts)), "\n\n".join(filter(None, thoughts))
    spoken = [said] if said.text or said.reasoning or said.calls else []
    yield from [*spoken, *results] if role == "assistant" else [*results, *spoken]


def joined(
    messages: Iterable[SourceMessage], belong: Callable[[SourceMessage, SourceMessage], bool]
) -> Iterator[SourceMessage]:
    """One reply is often written as several records: its reasoning, its text, and each call."""
    held: SourceMessage | None = None
    try:
        for message in messages:
            if held and held.role == message.role == "assistant" and belong(held, message):
                held.text = "\n".join(filter(None, [held.text, message.text]))
                held.reasoning = "\n\n".join(filter(None, [held.reasoning, message.reasoning]))
                held.calls += message.calls
                continue
            if held:
                yield held
            held = message
    except OSError:  # what was read before the file broke off is kept
        yield from filter(None, [held])
        raise
    yield from filter(None, [held])


def continues(held: SourceMessage, message: SourceMessage) -> bool:
    """For records that do not say which reply they are part of: reasoning leads to what follows, and calls trail."""
    return not (held.text or held.calls) or not (message.text or message.reasoning)


def between(text: str, tag: str) -> str | None:
    """What the first such element holds."""
    _, opening, rest = text.partition(f"<{tag}>")
    inside, closing, _ = rest.partition(f"</{tag}>")
    return inside.strip() if opening and closing else None


def without(text: str, tag: str) -> str:
    """The text without any such element."""
    kept, position = [], 0
    while (start := text.find(f"<{tag}>", position)) >= 0 and (end := text.find(f"</{tag}>", start)) >= 0:
        kept.append(text[position:start])
        position = end + len(tag) + 3
    return "".join([*kept, text[position:]]).strip()
