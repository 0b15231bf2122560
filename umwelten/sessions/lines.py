"""Streaming the records of a JSONL file. Whatever is wrong with one costs that record alone."""

import codecs
import contextlib
import io
import json
import stat
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any, TypeVar

import pydantic_core
import zstandard

from umwelten.core.messages import well_formed_json
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text
from umwelten.sessions.records import SourceSession

T = TypeVar("T")
Record = dict[str, Any]

MAX_LINE_BYTES = 64 * 2**20
MISSHAPEN = (KeyError, TypeError, AttributeError, ValueError, IndexError, RecursionError)
NOT_JSON = "line that is cut off or is not JSON"
ODD_SHAPE = "record of an unexpected shape"


def records(path: str | Path, session: SourceSession | None = None) -> Iterator[Record]:
    """Without a session to count them on, problems are passed over in silence."""
    problem = session.add_problem if session else lambda _: None
    for line in lines(path, problem):
        try:
            found = [pydantic_core.from_json(line, cache_strings="keys")]
        except ValueError:
            found = list(_leniently(line, problem))
        for each in found:
            if isinstance(each, dict):
                yield each
            else:
                problem("line that is not a JSON object")


def parsed(found: Iterable[Record], session: SourceSession, parse: Callable[[Record], Iterable[T]]) -> Iterator[T]:
    for record in found:
        try:
            made = list(parse(record))
        except MISSHAPEN:
            session.add_problem(ODD_SHAPE)
        else:
            yield from made


def lines(path: str | Path, problem: Callable[[str], None] = lambda _: None) -> Iterator[bytes]:
    with _opened(Path(path)) as file:
        while line := file.readline(MAX_LINE_BYTES):
            if len(line) < MAX_LINE_BYTES or line.endswith(b"\n"):
                yield line
                continue
            while line and not line.endswith(b"\n"):
                line = file.readline(2**20)
            problem(f"line of over {MAX_LINE_BYTES // 2**20} MB")


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    if not stat.S_ISREG(path.stat().st_mode):  # a pipe would be waited on for good
        raise OSError(0, "it is not a file")
    with io.BufferedReader(io.FileIO(path), 2**18) as file:
        start = file.peek(4)
        if start.startswith(zstandard.FRAME_HEADER):
            try:
                yield io.BufferedReader(zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True))
            except zstandard.ZstdError:
                raise OSError(0, "its compression is broken") from None
        elif start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # as PowerShell redirects
            yield io.BufferedReader(_Recoded(io.TextIOWrapper(file, "utf-16", "replace")))
        else:
            yield file


class _Recoded(io.RawIOBase):
    def __init__(self, text: IO[str]) -> None:
        self._text = text

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._text.read(max(len(buffer) // 4, 1)).encode()
        buffer[: len(data)] = data
        return len(data)


def _leniently(line: bytes, problem: Callable[[str], None]) -> Iterator[object]:
    """Reads past a byte-order mark, the NULs that a crash leaves, stray bytes and half of a surrogate pair."""
    try:
        line.decode()
    except UnicodeDecodeError:
        problem("line that is not UTF-8, read as Windows-1252")
    for part in decode_text(line.strip(b"\0")).split("\n"):
        if part.strip(" \t\0\x1a\ufeff\u00a0"):
            try:
                value = json.loads(part.strip(" \t\0\x1a\ufeff\u00a0"), strict=False)
                yield well_formed_json(value)
            except (ValueError, RecursionError):
                problem(NOT_JSON)


def unknown_type(session: SourceSession, kind: object) -> None:
    session.add_problem(f'record of the unknown type "{one_line(kind, 40)}"' if kind else "record without a type")


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def number(value: object) -> int:
    count = int(value) if isinstance(value, str) and value.isdecimal() else value
    return int(count) if isinstance(count, int | float) and 0 < count < 1e15 else 0


def json_text(value: object) -> str:
    """Text stays as it is, and None is none."""
    return value if isinstance(value, str) else "" if value is None else pydantic_core.to_json(value).decode()


def moment(value: object) -> datetime | None:
    """From ISO 8601, or from seconds or milliseconds since the epoch."""
    try:
        if isinstance(value, str):
            found = datetime.fromisoformat(value)
            found = found.astimezone(UTC) if found.tzinfo else found.replace(tzinfo=UTC)
        elif isinstance(value, int | float):
            found = datetime.fromtimestamp(value / 1000 if value > 1e11 else value, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        return None
    return found if 1971 < found.year < 9000 else None
