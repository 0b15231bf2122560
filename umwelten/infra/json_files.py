"""Reading a JSON file that a person has edited, with errors that say what to mend."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text

T = TypeVar("T")


def read_json_as(path: Path, kind: TypeAdapter[T]) -> T:
    """The file's object, checked. A key that is null counts as left out."""
    given = {key: value for key, value in read_json_object(path).items() if value is not None}
    try:
        return kind.validate_python(given)
    except ValidationError as error:
        problem = error.errors()[0]
        where, found = ".".join(map(str, problem["loc"])), one_line(json.dumps(problem["input"]), 60)
        if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
            raise ConfigError(f"{path}: {where} is not a known key") from None
        if problem["type"] == "value_error":
            raise ConfigError(f"{path}: {where}: {problem['msg'].removeprefix('Value error, ')}") from None
        wanted = problem["msg"].replace("Input should be", "must be").replace("a valid ", "a ")
        raise ConfigError(f"{path}: {where} {wanted}, not {found}") from None


def read_json_object(path: Path) -> dict[str, Any]:
    """A missing or empty file reads as `{}`."""
    text = read_config_text(path) if path.exists() else ""
    try:
        found = json.loads(text) if text.strip() else {}
    except json.JSONDecodeError as error:
        raise ConfigError(f"{path} line {error.lineno}: {_cause(error)}") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply") from None
    if not isinstance(found, dict):
        raise ConfigError(f"{path} must hold one JSON object, in braces")
    return found


def _cause(error: json.JSONDecodeError) -> str:
    before, here = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 1]
    if (before == "," and here in ("}", "]")) or "trailing comma" in error.msg:
        return "JSON allows no comma after the last item"
    if here in ("/", "#"):
        return "JSON allows no comments"
    if here in ("'", "\u201c", "\u201d", "\u2018"):
        return 'JSON needs plain double quotes (")'
    return f"this is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}"
