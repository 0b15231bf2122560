"""config.json and secrets.json. Keys that this release does not know are left alone."""

import json
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text

Approval = Literal["allow", "ask", "deny"]


class HabitatConfig(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", frozen=True, str_strip_whitespace=True)

    name: str | None = None
    default_provider: str | None = None
    default_model: str | None = None
    stimulus_file: str | None = None
    tools_dir: str = "tools"
    skills_dirs: list[str] = ["./skills"]
    load_work_dir_tools: bool = True
    approvals: dict[str, Approval] = {}


def read_config(path: Path) -> HabitatConfig:
    given = {key: value for key, value in read_json_object(path).items() if value is not None}
    try:
        return HabitatConfig.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        wanted = problem["msg"].replace("Input should be", "must be").replace("a valid ", "a ")
        where, found = ".".join(map(str, problem["loc"])), one_line(json.dumps(problem["input"]), 60)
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
