"""Reading what a Supplier sends, and writing it anew with nothing in it that tells the buyer who that was."""

import codecs
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

import pydantic_core

from umwelten.exchange.meter import Piece, beginning_of, tokens_in
from umwelten.exchange.orders import Order
from umwelten.exchange.refusals import LATER, Refused
from umwelten.infra.errors import one_line
from umwelten.infra.json_types import Json

MOST_BYTES = 64 * 2**20
DONE = b"data: [DONE]\n\n"
_TEXTS = ("content", "refusal", "reasoning_content", "reasoning")
# The last are a model's own signed thoughts, which it needs back. They count only without the reasoning.
_PASSED = ("role", *_TEXTS, "tool_calls", "function_call", "reasoning_details")
_OVERFLOW = re.compile(
    r"context[ _-]?(length|window|size)|(prompt|input) is too long|maximum (prompt|model) length", re.I
)
_BUYERS_FAULT = (400, 413, 422)


class SupplyFailure(Exception):
    """Its message is for the operator alone."""

    def __init__(self, cause: str, status: int | None = None) -> None:
        super().__init__(cause)
        self.status = status

    @property
    def is_the_buyers(self) -> bool:
        """Another Supplier would refuse it too."""
        return self.status in _BUYERS_FAULT

    @property
    def for_the_books(self) -> str:
        """A Supplier's own words may quote the prompt or its key."""
        return f"HTTP {self.status}" if self.status else one_line(self, 200)

    def as_refusal(self, order: Order) -> Refused:
        """In our own words, since a Supplier's would give it away."""
        told, more = "The model could not answer, and nothing is charged", {"upstreamStatus": self.status}
        if self.is_the_buyers:
            named = [name for name in order.body if len(name) > 5 and name != "messages" and name in str(self)]
            told = f"The model refused the request{f', because of `{one_line(named[0], 60)}`' if named else ''}"
            told = "The request is longer than the model's context length" if _OVERFLOW.search(str(self)) else told
            return Refused(self.status or 400, "upstream_error", told, None, param=next(iter(named), None), **more)
        # Any other 4xx is about the Exchange's own account there, and would mislead.
        status = self.status if self.status and (self.status == 429 or 500 <= self.status < 600) else 502
        return Refused(status, "upstream_error", told, LATER if status == 429 else None, **more)


@dataclass(frozen=True, slots=True)
class Part:
    """One chunk of a stream, or a whole reply."""

    choices: list[Json]
    pieces: list[Piece]
    usage: object

    @property
    def has_finished(self) -> bool:
        return any(each["finish_reason"] for each in self.choices)


class Events:
    """The data of server-sent events, however their bytes are cut."""

    def __init__(self) -> None:
        self._rest, self._lines = bytearray(), list[bytes]()
        self._size, self._is_after_cr = 0, False

    def feed(self, data: bytes) -> Iterator[bytes]:
        self._size += len(data)
        if self._size > MOST_BYTES:
            raise SupplyFailure("its reply is too large")
        if data:  # a line ends with LF, CR or both, and a cut may fall between the two
            data, self._is_after_cr = data.removeprefix(b"\n") if self._is_after_cr else data, data.endswith(b"\r")
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        self._rest += data
        if b"\n" not in data:
            return
        *lines, rest = bytes(self._rest).split(b"\n")
        self._rest = bytearray(rest)
        for line in lines:
            if line.removeprefix(codecs.BOM_UTF8).startswith(b"data:"):
                self._lines.append(line.partition(b":")[2].strip())
            elif not line.strip() and self._lines:
                found, self._lines = b"\n".join(self._lines), []
                yield found


def parsed(data: bytes) -> Json:
    try:
        found = pydantic_core.from_json(data, allow_inf_nan=False)
    except ValueError:
        try:  # half of a character, which the next chunk completes
            found = json.loads(data.decode(errors="surrogatepass"), parse_constant=int)
        except (ValueError, RecursionError):
            raise SupplyFailure("it sent something that is not JSON") from None
    if not isinstance(found, dict) or found.get("error"):
        raise SupplyFailure("it sent an error in place of its reply")
    return found


def chat_part(found: Json, *, is_whole: bool, as_name: str) -> Part:
    """`as_name` is what the buyer expects each choice to have: a `delta` or a `message`."""
    choices, pieces = [], list[Piece]()
    try:
        for choice in found["choices"] if is_whole or not found.get("usage") else found.get("choices") or ():
            given, index = choice["message"] if is_whole else choice.get("delta") or {}, int(choice.get("index") or 0)
            said = {name: given[name] for name in _PASSED if name in given}
            if not _is_a_message(said) or (is_whole and said.keys() <= {"role"}):
                raise TypeError
            calls = [_call(each, place) for place, each in enumerate(said.get("tool_calls") or ())]
            said |= {"tool_calls": calls} if calls else {}
            pieces += _pieces(index, said, calls)
            reason = choice.get("finish_reason") or ("stop" if is_whole else None)
            if reason == "error" or not isinstance(reason, str | None):
                raise SupplyFailure("its reply ended in an error")
            choices.append({"index": index, as_name: said, "logprobs": choice.get("logprobs"), "finish_reason": reason})
    except (AttributeError, KeyError, TypeError, ValueError, OverflowError):
        raise SupplyFailure("it sent something that is not in the OpenAI chat format") from None
    if is_whole and not choices:
        raise SupplyFailure("its reply has no choice")
    return Part(choices, pieces, found.get("usage"))


def cut_short(whole: Part, tokens: int) -> Part:
    """As if the model had stopped after so many of our tokens."""

    def kept(text: object) -> str:
        nonlocal tokens
        found = beginning_of(text, tokens) if isinstance(text, str) else ""
        tokens -= tokens_in(found)
        return found

    choices = []
    for choice in whole.choices:
        said, message = choice["message"], {"role": "assistant"}
        thought = "reasoning_content" if said.get("reasoning_content") else "reasoning"
        message |= {name: kept(said.get(name)) for name in (thought, "content") if said.get(name) or name == "content"}
        calls = [
            call | {"function": {name: kept(call["function"].get(name)) for name in ("name", "arguments")}}
            for call in said.get("tool_calls") or ()
            if tokens > 0 and call.get("function")
        ]
        more = {"tool_calls": calls} if calls else {}
        choices.append({"index": choice["index"], "message": message | more, "finish_reason": "length"})
    return chat_part({"choices": choices}, is_whole=True, as_name="message")


def embeddings_in(found: Json, order: Order) -> list[Json]:
    given, data = order.body["input"], found.get("data")
    wanted = len(given) if isinstance(given, list) and not isinstance(given[0], int) else 1
    is_fit = isinstance(data, list) and len(data) == wanted and all(isinstance(each, dict) for each in data)
    if not (data and is_fit and all(it.get("embedding") and isinstance(it["embedding"], list | str) for it in data)):
        raise SupplyFailure("it did not send one embedding for each input")
    return [
        {"object": "embedding", "index": it.get("index", place), "embedding": it["embedding"]}
        for place, it in enumerate(data)
    ]


def usage_in(usage: object) -> tuple[int | None, int | None]:
    """It is recorded, and never billed."""
    prompt, completion = (
        usage.get(name) if isinstance(usage, dict) else None for name in ("prompt_tokens", "completion_tokens")
    )
    return _count(prompt), _count(completion)


def as_json(value: object) -> bytes:
    try:
        return pydantic_core.to_json(value, inf_nan_mode="null")
    except ValueError:  # half of a character
        return json.dumps(value).encode()


def as_event(value: object) -> bytes:
    return b"data: %b\n\n" % as_json(value)


def _count(value: object) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def _is_a_message(said: Json) -> bool:
    """Some vendors give a list of parts as its content."""
    texts = (
        said.get(name) for name in ("role", *_TEXTS) if not (name == "content" and isinstance(said.get(name), list))
    )
    return all(isinstance(each, str | None) for each in texts)


def _call(given: Json, place: int) -> Json:
    return {"index": place} | {
        name: given[name] for name in ("index", "id", "type", "function", "custom", "extra_content") if name in given
    }


def _pieces(index: int, said: Json, calls: list[Json]) -> Iterator[Piece]:
    texts: list[tuple[object, object]] = [(name, said.get(name)) for name in _TEXTS]
    if said.get("reasoning_content"):  # some servers give the same under both names
        texts.pop()
    elif not said.get("reasoning"):
        texts += [("reasoning", it.get("text") or it.get("summary")) for it in said.get("reasoning_details") or ()]
    for place, call in [
        *((int(it["index"]), it.get("function") or it.get("custom")) for it in calls),
        (-1, said.get("function_call")),
    ]:
        texts += [((place, name), call.get(name)) for name in ("name", "arguments", "input")] if call else ()
    for name, text in texts:
        if text:
            yield (index, name), text if isinstance(text, str) else as_json(text).decode()
