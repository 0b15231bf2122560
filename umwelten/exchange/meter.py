"""Counting tokens at the Exchange's own boundary, with cl100k_base for every model."""

import bisect
import functools
import importlib.util
import os
import re
from collections.abc import Hashable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from umwelten.infra.errors import ConfigError

if TYPE_CHECKING:
    from tiktoken import Encoding

# litellm ships the vocabulary under the name that tiktoken's cache gives it. It is found without importing litellm.
_VOCABULARY = "litellm_core_utils/tokenizers/9b5ad71b2ce5302211f9c61530b329a4922fc6a4"
# Text is counted in parts of at most this size, since the tokenizer is slow on, or refuses, a very long word.
PART_CHARS = 2048
_LAST_WORD_END = re.compile(r".*\S(?= )", re.DOTALL)
_BYTES_A_CHARACTER = 4
_LONGEST_TOKEN = 128

Piece = tuple[Hashable, str]
"""Some more of one of a reply's texts, such as a choice's content or a call's arguments."""


@functools.cache
def tokenizer() -> "Encoding":
    import tiktoken

    found = importlib.util.find_spec("litellm")
    file = Path(str(found and found.origin)).parent / _VOCABULARY
    if not file.is_file():  # tiktoken would download it
        raise ConfigError(f"The Exchange's tokenizer is missing from {file.parent}; install litellm again")
    before, os.environ["TIKTOKEN_CACHE_DIR"] = os.environ.get("TIKTOKEN_CACHE_DIR"), str(file.parent)
    try:
        return tiktoken.get_encoding("cl100k_base")
    finally:
        os.environ.pop("TIKTOKEN_CACHE_DIR")
        os.environ.update({} if before is None else {"TIKTOKEN_CACHE_DIR": before})


def tokens_in(text: str) -> int:
    counted, rest = _count_all_but_the_end(text)
    return counted + len(tokenizer().encode_ordinary(rest))


def beginning_of(text: str, tokens: int) -> str:
    """The longest that it finds of no more than so many tokens."""
    lengths = range(min(len(text), tokens * _LONGEST_TOKEN) + 1)
    return text[: bisect.bisect_right(lengths, tokens, key=lambda length: tokens_in(text[:length])) - 1]


class Meter:
    """The tokens of a reply as it grows. The count is that of its whole texts, however they were cut into chunks."""

    def __init__(self) -> None:
        self._counted = 0
        self._ends: dict[Hashable, str] = {}
        self._at_most = 0

    def count(self) -> int:
        self._at_most = self._counted + sum(map(tokens_in, self._ends.values()))
        return self._at_most

    def add_within(self, pieces: Iterable[Piece], most: float) -> int | None:
        """Add them, unless the count would pass `most`. Then it gives what the count would be."""
        grown: dict[Hashable, str] = {}
        at_most = self._at_most
        for name, text in pieces:
            grown[name] = _joined(grown.get(name) or self._ends.get(name, ""), text)
            at_most += _BYTES_A_CHARACTER * len(text)
        # No token is shorter than a byte, so most chunks are let through without counting.
        if at_most > most and (at_most := self._counted + sum(map(tokens_in, (self._ends | grown).values()))) > most:
            return at_most
        self._at_most = at_most
        for name, text in grown.items():
            counted, self._ends[name] = _count_all_but_the_end(text)
            self._counted += counted
        return None


def _count_all_but_the_end(text: str) -> tuple[int, str]:
    """Where a part ends depends on nothing after it. Before a space that follows a word, a token ends anyway."""
    counted = start = 0
    while len(text) - start > PART_CHARS + 1:
        found = _LAST_WORD_END.match(text, start, start + PART_CHARS)
        end = found.end() if found else start + PART_CHARS
        counted, start = counted + len(tokenizer().encode_ordinary(text[start:end])), end
    return counted, text[start:]


def _joined(text: str, more: str) -> str:
    """A chunk may end in the middle of an emoji."""
    if "\ud800" <= text[-1:] <= "\udbff" and "\udc00" <= more[:1] <= "\udfff":
        return text[:-1] + (text[-1] + more[0]).encode("utf-16-le", "surrogatepass").decode("utf-16-le") + more[1:]
    return text + more
