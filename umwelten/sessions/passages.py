"""Passages: runs of a session's messages, of a size that is quick to index, rank and look through."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import pydantic_core
import zstandard

from umwelten.sessions.records import SourceMessage

SAID, DONE = "said", "done"
"""What people and agents said is kept apart from reasoning, calls and results, which are most of the bytes."""
PASSAGE_CHARS = {SAID: 8000, DONE: 32_000}
PART_CHARS = 32_000
TITLE = -1
"""The index of the entry that holds a session's title."""

# Scripts that put no space between words, Korean with its endings, and pictographs: each sign counts as a word.
_UNSPACED = re.compile(
    "[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7af\uf900-\ufaff\uff66-\uff9f\U0001f000-\U0003ffff]+"
)


class Entry(NamedTuple):
    message: int
    kind: str
    """A role, or `title`, `reasoning` or `call`."""
    text: str


def passages_of(messages: Iterable[SourceMessage]) -> Iterator[tuple[str, list[Entry]]]:
    """A passage depends only on the messages up to its end, so a session that grows changes only its last ones."""
    passages: dict[str, list[Entry]] = {SAID: [], DONE: []}
    sizes = dict.fromkeys(passages, 0)
    for entry in (part for message in messages for whole in _entries_of(message) for part in _parts(whole)):
        table = DONE if entry.kind in ("reasoning", "call", "tool") else SAID
        passages[table].append(entry)
        sizes[table] += len(entry.text)
        if sizes[table] >= PASSAGE_CHARS[table]:
            yield table, passages[table]
            passages[table], sizes[table] = [], 0
    yield from ((table, passage) for table, passage in passages.items() if passage)


def _entries_of(message: SourceMessage) -> Iterator[Entry]:
    if message.reasoning:
        yield Entry(message.index, "reasoning", message.reasoning)
    if message.text:
        yield Entry(message.index, message.role, message.text)
    for call in message.calls:
        yield Entry(message.index, "call", f"{call.name} {plain_arguments(call.arguments)}")


def plain_arguments(arguments: str) -> str:
    """Without JSON's escapes, in which a word after a line break would begin with `n`."""
    if "\\" in arguments:
        try:
            return " ".join(_texts_in(pydantic_core.from_json(arguments)))
        except ValueError:
            pass
    return arguments


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        for name, each in value.items():
            yield f"{name}:"
            yield from _texts_in(each)
    elif isinstance(value, list):
        for each in value:
            yield from _texts_in(each)
    else:
        yield f'"{value}"' if isinstance(value, str) and "\n" not in value else f"{value}\n"


def _parts(entry: Entry) -> Iterator[Entry]:
    text, start = entry.text, 0
    while len(text) - start > PART_CHARS:
        limit = start + PART_CHARS
        end = next((at + 1 for sign in "\n " if (at := text.rfind(sign, limit - 4000, limit)) > 0), limit)
        yield entry._replace(text=text[start:end])
        start = end
    yield entry._replace(text=text[start:]) if start else entry


def words_of(passage: Iterable[Entry]) -> str:
    """What the full-text index is given."""
    return "\n".join(as_words(entry.text) for entry in passage)


def as_words(text: str) -> str:
    text = text.replace("\0", " ")
    if text.isascii():
        return text
    return _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", unicodedata.normalize("NFC", text))


def encoded(passage: list[Entry]) -> bytes:
    return pydantic_core.to_json(passage)


def decoded(body: bytes) -> list[Entry]:
    return [Entry(*each) for each in pydantic_core.from_json(zstandard.decompress(body), cache_strings=False)]
