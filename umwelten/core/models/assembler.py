"""Turns a stream of OpenAI-format chunks into one message, whichever path they came by."""

import json
import math
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from umwelten.core.context import CHARS_PER_TOKEN, parse_arguments
from umwelten.core.messages import MAX_MESSAGE_CHARS, Message, ToolCall, well_formed, well_formed_json
from umwelten.core.models.failures import ProviderError, provider_message
from umwelten.core.models.prices import Facts, cost_of, is_an_amount, is_credible
from umwelten.core.models.runner import Chunk, ModelRequest, Piece
from umwelten.core.models.think_tags import CLOSING, OPENING, Part, ThinkTags
from umwelten.core.response import ReasoningDetail, Spend, TokenUsage
from umwelten.infra.masking import masked, split_stream

# Lists of blocks that a provider wants back unchanged, and the field of a block that arrives in pieces.
_BLOCK_LISTS = {
    "thinking_blocks": ("thinking",),
    "reasoning_details": ("text", "summary"),
    "reasoning_items": (),
}
_CALL_BLOCKS = ("extra_content", "provider_specific_fields")
# A message that is nested about 200 deep could be stored, and never read again.
_MOST_LEVELS = 100


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    blocks: dict[str, Any] = field(default_factory=dict)


class StreamAssembler:
    def __init__(self, model: str, on_text: Callable[[Part, str], None]) -> None:
        self.usage: TokenUsage | None = None
        self.reported_dollars: float | None = None
        self.finish_reason: str | None = None
        self.characters = 0
        self.response_id: str | None = None
        self.response_model: str | None = None
        self.has_begun = False
        self._has_chunks = False
        self._tags = ThinkTags()
        self._model = model
        self._on_text = on_text
        self._held_back: dict[Part, str] = {}
        self._parts: dict[Part, list[str]] = {"text": [], "reasoning": []}
        self._half_pair: dict[Part, str] = {}
        self._reasoning_field = ""
        self._calls: list[_Call] = []
        self._call_at: dict[object, _Call] = {}
        self._blocks: dict[str, Any] = {}

    def feed(self, piece: Piece) -> None:
        try:
            if isinstance(piece, str):
                self._take_delta({"content": piece})
            elif isinstance(piece, ToolCall):
                self._calls.append(_Call(piece.id, piece.name, [piece.arguments], piece.provider_blocks or {}))
            elif isinstance(piece, TokenUsage):
                self.usage = piece
            elif isinstance(piece, Message):
                self._take_whole(piece)
            else:
                self._feed(piece)
        except (AttributeError, TypeError, ValueError, KeyError, RecursionError):
            raise ProviderError("it sent a chunk that is not in the OpenAI chat format") from None
        if self.characters > MAX_MESSAGE_CHARS:
            raise ProviderError(f"its reply is longer than the limit of {MAX_MESSAGE_CHARS:,} characters", 413)

    def end(self) -> None:
        """The stream has ended without an error. Only chunks have a finish reason whose absence tells of a break."""
        if not self._has_chunks:
            self.finish_reason = "stop"

    def message(self) -> Message:
        """The whole reply."""
        self._take_text(*self._tags.rest())
        while self._held_back:
            part, text = self._held_back.popitem()
            self._keep(part, masked(text))
        reasoning = "".join(self._parts["reasoning"])
        blocks = dict(self._blocks)
        if reasoning and self._calls and not blocks:
            # Models that reason between tool calls need to see that reasoning again.
            tagged = {"content": f"{OPENING}{reasoning}{CLOSING}{''.join(self._parts['text'])}"}
            blocks = tagged if self._tags.were_found else {self._reasoning_field: reasoning}
        return Message(
            role="assistant",
            content="".join(self._parts["text"]),
            reasoning=reasoning or None,
            tool_calls=self._tool_calls(),
            model=self._model,
            context_tokens=self.usage.total - self.usage.reasoning_tokens if self.usage else None,
            provider_blocks=_storable(blocks),
        )

    def spend(self, request: ModelRequest, facts: Facts) -> Spend:
        """Where the provider gave no figures, ours stand in."""
        usage = self.usage
        if usage is None:
            if not (self.characters or self.finish_reason or self.has_begun):
                return Spend()  # a request that was refused is not billed
            completion = math.ceil(self.characters / CHARS_PER_TOKEN)
            usage = TokenUsage(prompt_tokens=request.estimate_tokens(), completion_tokens=completion, estimated=True)
        return Spend(usage=usage, cost=cost_of(usage, facts.price_at(usage.prompt_tokens), self.reported_dollars))

    def _take_whole(self, message: Message) -> None:
        """A reply that was assembled before."""
        self._take_text("reasoning", message.reasoning or "")
        self._take_text("text", message.content)
        self._blocks |= message.provider_blocks or {}
        for call in message.tool_calls:
            self.feed(call)

    def _feed(self, chunk: Chunk) -> None:
        if not self._has_chunks:
            self._has_chunks, self.response_id, self.response_model = True, chunk.get("id"), chunk.get("model")
        if error := chunk.get("error"):
            code = error.get("code") if isinstance(error, Mapping) else None
            status = code if isinstance(code, int) and 400 <= code < 600 else None
            raise ProviderError(provider_message(json.dumps({"error": error})), status)
        self.has_begun = True
        if chunk.get("usage"):
            self._take_usage(chunk["usage"])
        for choice in (chunk.get("choices") or ())[:1]:
            # A server that ignores `stream` sends the whole message as its only chunk.
            self._take_delta(choice.get("delta") or choice.get("message") or {})
            self.finish_reason = self.finish_reason or _text(choice.get("finish_reason")) or None

    def _take_delta(self, delta: Mapping[str, Any]) -> None:
        if name := next((name for name in ("reasoning_content", "reasoning") if delta.get(name)), None):
            self._reasoning_field = name
            self._take_text("reasoning", delta[name])
        text = delta.get("content") or delta.get("refusal") or ""
        for part, words in self._tags.feed(text if isinstance(text, str) else "".join(p.get("text", "") for p in text)):
            self._take_text(part, words)
        for fragment in delta.get("tool_calls") or ():
            self._take_call(fragment)
        for name, growing in _BLOCK_LISTS.items():
            for block in delta.get(name) or ():
                _merge_block(self._blocks.setdefault(name, []), _shallow(block), growing)
        if signatures := (delta.get("provider_specific_fields") or {}).get("thought_signatures"):
            kept = self._blocks.setdefault("provider_specific_fields", {"thought_signatures": []})
            kept["thought_signatures"] += _shallow(signatures)

    def _take_text(self, part: Part, text: str) -> None:
        text = self._half_pair.pop(part, "") + text
        if "\ud800" <= text[-1:] <= "\udbff":  # the other half of this character is in the next chunk
            text, self._half_pair[part] = text[:-1], text[-1]
        self.characters += len(text := well_formed(text))
        text, self._held_back[part] = split_stream(self._held_back.get(part, "") + text)
        self._keep(part, text)

    def _keep(self, part: Part, text: str) -> None:
        if text:
            self._parts[part].append(text)
            self._on_text(part, text)

    def _take_call(self, fragment: Mapping[str, Any]) -> None:
        function = fragment.get("function") or {}
        name = _text(function.get("name"))
        call = self._call_for(fragment.get("index"), str(fragment.get("id") or ""), name)
        call.name = call.name or name
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
            self.characters += len(call.arguments[-1])
        call.blocks |= {key: _shallow(fragment[key]) for key in _CALL_BLOCKS if fragment.get(key)}

    def _call_for(self, index: object, call_id: str, name: str) -> _Call:
        """The call that a fragment belongs to. Some servers give every call index 0, others no id."""
        call = self._call_at.get(index)
        if call_id and call and call.id not in ("", call_id):
            call = next((earlier for earlier in self._calls if earlier.id == call_id), None)
        elif call and call.name and name and not call_id and parse_arguments("".join(call.arguments)) is not None:
            call = None
        if call is None:
            call = _Call(call_id)
            self._calls.append(call)
        call.id = call.id or call_id
        self._call_at[index] = call
        return call

    def _tool_calls(self) -> tuple[ToolCall, ...]:
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            call_id = well_formed(call.id) if call.id and call.id not in calls else f"call_{secrets.token_hex(8)}"
            calls[call_id] = ToolCall(
                id=call_id,
                name=well_formed(call.name),
                arguments=well_formed("".join(call.arguments)).strip() or "{}",
                provider_blocks=_storable(call.blocks),
            )
        return tuple(calls.values())

    def _take_usage(self, usage: Mapping[str, Any]) -> None:
        prompt = usage.get("prompt_tokens_details") or {}
        completion = usage.get("completion_tokens_details") or {}
        reported = TokenUsage(
            prompt_tokens=usage.get("prompt_tokens") or 0,
            completion_tokens=usage.get("completion_tokens") or 0,
            cached_tokens=prompt.get("cached_tokens") or usage.get("prompt_cache_hit_tokens") or 0,
            cache_write_tokens=usage.get("cache_creation_input_tokens") or prompt.get("cache_write_tokens") or 0,
            reasoning_tokens=completion.get("reasoning_tokens") or 0,
        )
        if is_credible(reported):
            self.usage = reported
        if is_an_amount(dollars := usage.get("cost", usage.get("estimated_cost"))):
            self.reported_dollars = float(dollars)


def reasoning_details(message: Message) -> list[ReasoningDetail]:
    """A reply's reasoning in one form, whichever provider's blocks it came in."""
    kept: dict[str, Any] = message.provider_blocks or {}
    details = []
    for block in (block for name in _BLOCK_LISTS for block in kept.get(name, ())):
        text = block.get("thinking") or block.get("text") or block.get("summary")
        if isinstance(text, list):
            text = "\n\n".join(str(part.get("text", "")) for part in text if isinstance(part, dict))
        signature = str(block.get("signature") or "") or None
        if text or signature:
            details.append(ReasoningDetail(type="text", text=str(text or ""), signature=signature))
        if data := block.get("data") or block.get("encrypted_content"):
            details.append(ReasoningDetail(type="redacted", data=str(data)))
    if message.reasoning and not any(detail.text for detail in details):
        details.insert(0, ReasoningDetail(type="text", text=message.reasoning))
    return details


def _text(value: object) -> str:
    if value and not isinstance(value, str):
        raise TypeError
    return well_formed(str(value or ""))


def _shallow(value: Any, levels: int = _MOST_LEVELS) -> Any:
    if not levels:
        raise ValueError
    for each in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        _shallow(each, levels - 1)
    return value


def _storable(blocks: dict[str, Any]) -> dict[str, Any] | None:
    return well_formed_json(blocks) if blocks else None


def _merge_block(blocks: list[dict[str, Any]], piece: Mapping[str, Any], growing: tuple[str, ...]) -> None:
    """Add a piece to the last block if it continues that one, else start a block. A signature closes a block."""
    piece = {name: value for name, value in piece.items() if value is not None}
    last = blocks[-1] if blocks else {}
    continues = (
        any(name in last for name in growing)
        and not last.get("signature")
        and (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
    )
    if continues:
        last |= piece | {name: last[name] + piece.get(name, "") for name in growing if name in last}
    else:
        blocks.append(piece)
