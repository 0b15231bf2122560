"""A log's lines from its end backwards, in little memory, however it was saved."""

import codecs
import collections
import gzip
import os
from collections.abc import Iterator
from pathlib import Path

from umwelten.infra.files import decode_text

BLOCK_BYTES = 2**18
LINE_CHARS = 4000
_LONGEST_BYTES = 2**20


def tail(path: Path, count: int, containing: str = "") -> list[str]:
    """The last lines that are not blank. A `containing` without capitals matches either case."""
    ignores_case = containing == containing.lower()

    def matches(text: str) -> bool:
        return not containing or containing in (text.lower() if ignores_case else text)

    def kept(text: str) -> list[str]:
        return [_shortened(line) for line in text.split("\n") if line.strip("\0 \t") and matches(line)]

    if path.suffix == ".gz":  # it can only be read from its start
        with gzip.open(path) as file:
            texts = map(decode_text, iter(lambda: file.readline(_LONGEST_BYTES), b""))
            return list(collections.deque((line for text in texts for line in kept(text)), count))
    lines: list[str] = []
    for text in _backwards(path):
        lines[:0] = kept(text) if matches(text) else ()
        if len(lines) >= count:
            break
    return lines[-count:]


def _backwards(path: Path) -> Iterator[str]:
    """Pieces that each hold whole lines, the last first."""
    with path.open("rb") as file:
        start = file.read(2)
        mark = start if start in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else b""
        encoding = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(mark, "utf-8")
        breaks, width = [sign.encode(encoding) for sign in "\n\r"], len(mark) or 1
        end, begun = file.seek(0, os.SEEK_END) // width * width, b""
        while end > len(mark):
            position = file.seek(max(end - BLOCK_BYTES, len(mark)))
            data, end = file.read(end - position) + begun, position
            cut = 0 if end == len(mark) else min(_find(data, each, width) for each in breaks)
            begun = data[: min(cut, _LONGEST_BYTES)]
            yield decode_text(mark + data[cut:])


def _find(data: bytes, sign: bytes, width: int) -> int:
    found = data.find(sign)
    while found > 0 and found % width:  # half of one UTF-16 character and half of the next
        found = data.find(sign, found + 1)
    return len(data) if found < 0 else found


def _shortened(line: str) -> str:
    line = line.lstrip("\0\ufeff")  # what truncating a log under its writer leaves, and appending to one
    return line if len(line) <= LINE_CHARS else f"{line[:LINE_CHARS]}… [the line is cut here]"
