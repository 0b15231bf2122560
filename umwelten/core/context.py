"""The one place where a stored history becomes one that a model will accept. The store is left as it is."""

import json
import math
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from umwelten.core.draft import Draft, Prepared
from umwelten.core.messages import Attachment, Message, ToolCall

READ_MORE = "read_more"
NO_RESULT = "This call has no recorded result."
GO_ON = Message(role="user", content="Continue.")
TOO_LARGE = Message(role="user", content="[A message that was too large for the budget is left out.]")

CHARS_PER_TOKEN = 4
IMAGE_TOKENS = 1600
PDF_PAGE_TOKENS = 2000

_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")


@dataclass(frozen=True)
class Caps:
    """What a model is sent of one message: how many characters, and whether a PDF or only its text."""

    user_message: int = 200_000
    tool_result: int = 50_000
    round: int | None = None
    """Shared by the results of one reply's calls."""
    reads_pdf: bool = False

    def within(self, window: int | None) -> "Caps":
        """No one message may take so much of the window that compaction could not make room."""
        if window is None:
            return self
        characters = window * CHARS_PER_TOKEN
        return replace(
            self,
            user_message=min(self.user_message, max(characters * 6 // 10, 600)),
            tool_result=min(self.tool_result, max(characters // 4, 600)),
            round=characters // 2,
        )

    def each_of(self, results: int) -> int:
        return min(self.tool_result, max((self.round or self.tool_result * results) // results, 600))


@dataclass(frozen=True)
class Context:
    system: list[str]
    """The session's system messages, and last the summary of what was compacted."""
    messages: list[Message]
    is_shortened: bool
    """Whether some message was capped, so that the model needs the `read_more` tool."""


def prepare(
    history: Sequence[Message],
    model: str,
    caps: Caps,
    first: int = 0,
    left_out: Collection[int] = (),
    draft: Draft | None = None,
) -> Context:
    """The user speaks first and last, each call is followed by its result, ids are unique, long texts are capped.

    What a message becomes depends only on those before it, so until the next compaction each request
    extends the last one and a provider's prompt cache stays warm. `draft` must be this history's own.
    """
    notes = [message for message in history if message.role == "system"]
    system = [note.content for note in notes if note.content and not note.compaction and not note.withheld]
    if compacted := next((note for note in reversed(notes) if note.compaction), None):
        assert compacted.compaction is not None
        system.append(compacted.content)
        first = max(first, compacted.compaction.start)
    withheld = {position for note in notes if note.model == model for position in note.withheld}
    draft, positions = draft or Draft(), _positions(history, first)
    terms, settled = (model, caps, frozenset(left_out), withheld), draft.settled

    def is_reply(at: int) -> bool:
        return at < len(positions) and positions[at] not in left_out and _is_reply(history[positions[at]])

    done, end = len(settled.positions), next(filter(is_reply, reversed(range(len(positions)))), 0)
    if settled.terms != terms or positions[:done] != settled.positions or not is_reply(done):
        settled, done = Prepared(terms), 0

    def extended(so_far: Prepared, start: int, stop: int) -> Prepared:
        more = so_far.copy()
        _add(more, history, positions[start:stop], model, caps, left_out, withheld)
        more.positions = positions[:stop]
        return more

    draft.settled = settled = extended(settled, done, end)
    whole = extended(settled, end, len(positions))
    if not whole.messages or whole.messages[-1].role == "assistant":
        whole.messages.append(GO_ON)
    return Context(system, whole.messages, whole.is_shortened)


def _is_reply(message: Message) -> bool:
    return message.role == "assistant" and bool(message.tool_calls or message.content.strip())


def _add(
    so_far: Prepared,
    history: Sequence[Message],
    positions: Sequence[int],
    model: str,
    caps: Caps,
    left_out: Collection[int],
    withheld: Collection[int],
) -> None:
    sent, lone_files = so_far.messages, False
    for position in positions:
        message = TOO_LARGE if position in left_out else history[position]
        if message.role == "user" and (message.attachments or message.content.strip()):
            is_only_files = not message.content
            if message.attachments:
                message = _with_files(message, caps, position in withheld)
            so_far.is_shortened |= len(message.content) > caps.user_message
            message = _capped(message, position, caps.user_message)
            sent.append(_joined(sent.pop(), message) if lone_files else message)
            lone_files = is_only_files
        elif _is_reply(message):
            if not sent or sent[-1].role == "assistant":
                sent.append(GO_ON)
            lone_files = False
            if not message.tool_calls:
                sent.append(_for_model(message, model))
                continue
            calls = [
                _sendable(call, f"call_{position}_{index}", message.model == model, so_far.used_ids)
                for index, call in enumerate(message.tool_calls)
            ]
            sent.append(_for_model(message, model).model_copy(update={"tool_calls": tuple(calls)}))
            most = caps.each_of(len(calls))
            for call, (place, result) in zip(calls, _results(history, position), strict=True):
                so_far.is_shortened |= len(result.content) > most
                result = _capped(result, place, most)
                same_id = result.tool_call_id == call.id
                sent.append(result if same_id else result.model_copy(update={"tool_call_id": call.id}))


def _positions(history: Sequence[Message], first: int) -> Sequence[int]:
    """From `first` on, without parting a call from its result or a reply from the question that it is to."""
    if first == 0:
        return range(len(history))
    start = min(first, len(history))
    for place in range(start, len(history)):
        if history[place].role == "assistant":
            break
        if history[place].role == "tool":
            start = next((each for each in reversed(range(start)) if history[each].role == "assistant"), start)
            break
    opening = next((history[each] for each in range(start, len(history)) if history[each].role != "system"), None)
    if opening and opening.role == "user" and not opening.is_error:
        return range(start, len(history))
    return [*question_before(history, start), *range(start, len(history))]


def question_before(history: Sequence[Message], end: int) -> range:
    """The positions of the user's last message before `end`, with any files that were attached just before it."""
    asked = (each for each in reversed(range(end)) if history[each].role == "user" and not history[each].is_error)
    start = last = next(asked, -1)
    while start > 0 and history[start - 1].attachments and not history[start - 1].content:
        start -= 1
    return range(max(start, 0), last + 1)


def whole_text(message: Message, caps: Caps, is_withheld: bool = False) -> str:
    """A message's words, after the text of those attachments that a model is sent as text."""
    texts = (_as_text(each) for each in message.attachments if is_withheld or not _goes_as_file(each, caps))
    return "\n\n".join(filter(None, [*texts, message.content]))


def _with_files(message: Message, caps: Caps, is_withheld: bool) -> Message:
    files = () if is_withheld else tuple(each for each in message.attachments if _goes_as_file(each, caps))
    return message.model_copy(update={"content": whole_text(message, caps, is_withheld), "attachments": files})


def _goes_as_file(attachment: Attachment, caps: Caps) -> bool:
    return bool(attachment.data) and (caps.reads_pdf or not attachment.pages)


def _as_text(attachment: Attachment) -> str:
    name = json.dumps(attachment.name, ensure_ascii=False)
    if attachment.data and not attachment.text:
        return f"[The attachment {name} is left out, because this model cannot take it.]"
    return f"<attachment name={name}>\n{attachment.text}\n</attachment>"


def _joined(files: Message, words: Message) -> Message:
    content = "\n\n".join(filter(None, [files.content, words.content]))
    return words.model_copy(update={"content": content, "attachments": files.attachments + words.attachments})


def tokens_in(text: str) -> float:
    """An estimate. Counting bytes keeps it near for scripts in which a character is most of a token."""
    return (len(text) if text.isascii() else len(text.encode(errors="replace"))) / CHARS_PER_TOKEN


def tokens_of(message: Message) -> float:
    if not (message.tool_calls or message.attachments):
        return tokens_in(message.content)
    calls = sum(tokens_in(call.arguments) for call in message.tool_calls)
    files = sum(each.pages * PDF_PAGE_TOKENS or IMAGE_TOKENS for each in message.attachments if each.data)
    return tokens_in(message.content) + calls + files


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
    while call_id in used_ids or not call_id:
        call_id = spare_id = f"{spare_id}_"
    used_ids.add(call_id)
    return ToolCall(
        id=call_id,
        name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name)[:64] or "unnamed",
        arguments=call.arguments if parse_arguments(call.arguments) is not None else "{}",
        provider_blocks=call.provider_blocks if own else None,
    )


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(text)
    return number


_DECODER = json.JSONDecoder(parse_float=_finite, parse_constant=_finite)


def parse_arguments(arguments: str) -> dict[str, object] | None:
    """The arguments of a call, if they are a JSON object that can be written again as it was meant."""
    try:
        parsed = _DECODER.decode(arguments)
    except (ValueError, RecursionError):
        return None
    return parsed if isinstance(parsed, dict) else None


def _results(history: Sequence[Message], position: int) -> Iterator[tuple[int, Message]]:
    """The results of the calls at `position`, in the order of the calls rather than of their ends."""
    found: dict[str | None, tuple[int, Message]] = {}
    for place in range(position + 1, len(history)):
        if history[place].role == "assistant":
            break
        if history[place].role == "tool":
            found.setdefault(history[place].tool_call_id, (place, history[place]))
    for call in history[position].tool_calls:
        yield found.get(call.id) or (position, Message(role="tool", content=NO_RESULT, is_error=True))
