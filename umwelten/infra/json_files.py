"""JSON files that a person edits too: errors that say what to mend, and saves that keep what they wrote."""

import contextlib
import fcntl
import json
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text, write_atomically

T = TypeVar("T")


def read_json_as(path: Path, kind: TypeAdapter[T]) -> T:
    """The file's object, checked. A key that is null counts as left out."""
    return checked(path, kind, read_json_object(path))


def checked(path: Path, kind: TypeAdapter[T], given: object, *at: str | int) -> T:
    """A value that was read from a file, at the keys `at`."""
    if isinstance(given, Mapping):
        given = {key: value for key, value in given.items() if value is not None}
    try:
        return kind.validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        keys = (*at, *problem["loc"])
        where, found = ".".join(map(str, keys)), one_line(json.dumps(problem["input"], default=str), 60)
        place = place_of(path, *keys)
        if problem["type"] == "missing":
            raise ConfigError(f"{place}: {where} is missing") from None
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise ConfigError(f"{place}: {where} is not a known key") from None
        if problem["type"] == "value_error":
            raise ConfigError(f"{place}: {where}: {problem['msg'].removeprefix('Value error, ')}") from None
        wanted = problem["msg"].replace("Input should be", "must be").replace("a valid ", "a ")
        raise ConfigError(f"{place}: {where} {wanted}, not {found}") from None


def read_json_object(path: Path) -> dict[str, Any]:
    """A missing or empty file reads as `{}`."""
    return json_object(path, read_config_text(path) if path.exists() else "")


def json_value(path: Path, text: str) -> object:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} line {error.lineno}: {_cause(error)}") from None
    except ValueError:
        raise ConfigError(f"{path} has a number with too many digits") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None


def json_object(path: Path, text: str) -> dict[str, Any]:
    found = json_value(path, text) if text.strip() else {}
    if not isinstance(found, dict):
        raise ConfigError(f"{path} must hold one JSON object, in braces")
    return found


def place_of(path: Path, *keys: str | int) -> str:
    """The file, with the line of the value at these keys or else of the nearest one around it."""
    try:
        text = read_config_text(path)
        start, decoder = text.index("{"), json.JSONDecoder()
        for key in keys:
            position, index = start + 1, 0
            while text[start] in "{[" and text[position := _skip(text, position)] not in "}]":
                name: object = index
                if text[start] == "{":
                    name, position = decoder.raw_decode(text, position)
                    position = _skip(text, position)
                if name == key:
                    start = position
                    break
                position, index = decoder.raw_decode(text, position)[1], index + 1
            else:
                break
    except (ConfigError, ValueError, IndexError):
        return str(path)
    line = text.count("\n", 0, start) + 1
    return f"{path} line {line}"


def _skip(text: str, position: int) -> int:
    while text[position] in " \t\n,:":
        position += 1
    return position


@contextlib.contextmanager
def editing_json(path: Path, *, mode: int | None = None) -> Iterator[dict[str, Any]]:
    """The file's object, to be changed in place. It is saved whole if the block ends well and has changed it.

    Editors of one folder take turns, across processes. A file that cannot be parsed raises, and is left alone.
    """
    path = path.resolve()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            found = read_json_object(path)
            before = json.dumps(found)
            yield found
            if json.dumps(found) != before:
                indented = re.search(r'^[ \t]+(?=")', read_config_text(path) if path.exists() else "", re.MULTILINE)
                text = json.dumps(found, indent=indented[0] if indented else 2, ensure_ascii=False) + "\n"
                write_atomically(path, text.encode(errors="backslashreplace"), mode=mode)
        finally:
            os.close(folder)
    except OSError as error:
        raise ConfigError(f"{path} cannot be saved: {error.strerror}") from None


def _cause(error: json.JSONDecodeError) -> str:
    before, here = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if (before == "," and here in ("}", "]")) or "trailing comma" in error.msg:
        return "JSON allows no comma after the last item"
    if here in ("/", "#"):
        return "JSON allows no comments"
    if here in ("'", "\u201c", "\u201d", "\u2018"):
        return 'JSON needs plain double quotes (")'
    return f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
