"""Umwelten's own environment variables, read when asked for so that a test can change them."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from umwelten.infra.errors import ConfigError, one_line


@dataclass(frozen=True)
class Settings:
    database_url: str | None
    temporal_address: str | None
    temporal_ui_url: str | None
    embedded_model: str | None
    embedded_url: str | None
    idle_seconds: float
    lease_seconds: float
    reconcile_seconds: float
    grace_seconds: float
    model_attempts: int
    model_timeout_seconds: float
    quick_model_seconds: float
    rounds_per_run: int
    tool_load_seconds: float
    max_tasks: int
    max_tasks_of_a_user: int

    @property
    def home(self) -> Path:
        return _path("UMWELTEN_HOME") or Path.home() / ".umwelten"

    @property
    def cache(self) -> Path:
        return _path("UMWELTEN_CACHE") or platformdirs.user_cache_path("umwelten")


def settings() -> Settings:
    """The settings as the environment has them now. An empty variable counts as unset."""
    return Settings(
        database_url=_text("UMWELTEN_DATABASE_URL"),
        temporal_address=_text("TEMPORAL_ADDRESS"),
        temporal_ui_url=_text("UMWELTEN_TEMPORAL_UI_URL"),
        embedded_model=_text("UMWELTEN_EMBEDDED_MODEL"),
        embedded_url=_text("UMWELTEN_EMBEDDED_URL"),
        idle_seconds=_number("UMWELTEN_IDLE_SECONDS", 600),
        lease_seconds=_number("UMWELTEN_LEASE_SECONDS", 6),
        reconcile_seconds=_number("UMWELTEN_RECONCILE_SECONDS", 1),
        grace_seconds=_number("UMWELTEN_GRACE_SECONDS", 30),
        model_attempts=math.ceil(_number("UMWELTEN_MODEL_ATTEMPTS", 5)),
        model_timeout_seconds=_number("UMWELTEN_MODEL_TIMEOUT_SECONDS", 600),
        quick_model_seconds=_number("UMWELTEN_QUICK_MODEL_SECONDS", 1, may_be_zero=True),
        rounds_per_run=math.ceil(_number("UMWELTEN_ROUNDS_PER_RUN", 100)),
        tool_load_seconds=_number("UMWELTEN_TOOL_LOAD_SECONDS", 30),
        max_tasks=math.ceil(_number("UMWELTEN_MAX_TASKS", 500)),
        max_tasks_of_a_user=math.ceil(_number("UMWELTEN_MAX_TASKS_PER_USER", 100)),
    )


def switch(environ: Mapping[str, str], name: str, default: bool) -> bool:
    words = dict.fromkeys(("on", "1", "true", "yes"), True) | dict.fromkeys(("off", "0", "false", "no"), False)
    if (given := environ.get(name, "").strip()) and given.lower() not in words:
        raise ConfigError(f'{name} must be on or off, not "{one_line(given, 40)}"')
    return words[given.lower()] if given else default


def _text(name: str) -> str | None:
    return os.environ.get(name, "").strip() or None


def _path(name: str) -> Path | None:
    value = _text(name)
    return Path(value).expanduser().absolute() if value else None


def _number(name: str, default: float, *, may_be_zero: bool = False) -> float:
    value = _text(name)
    if value is None:
        return default
    try:
        number = float(value)
    except ValueError:
        number = math.nan
    if not (0 < number < math.inf or (may_be_zero and number == 0)):
        raise ConfigError(f'{name} must be {"0 or " if may_be_zero else ""}a number above 0, not "{value}"')
    return number
