"""What a Supplier keeps in its folder: its options, its credential, and what it has found out about each model."""

import contextlib
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter
from pydantic.alias_generators import to_camel

from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.files import read_config_text, saving, try_lock_file, write_atomically
from umwelten.infra.json_files import editing_json, read_json_as
from umwelten.infra.json_types import Json
from umwelten.infra.settings import settings

log = logging.getLogger(__name__)

MOST_AT_ONCE = 8
Mode = Literal["managed", "adapted"]


def checked_levels(levels: Sequence[int]) -> list[int]:
    if len(found := sorted(set(levels))) < 2 or not 1 <= found[0] <= found[-1] <= MOST_AT_ONCE:
        raise InputError(f"--concurrency takes two or more numbers from 1 to {MOST_AT_ONCE}, such as 1,4")
    return found


class _Stored(BaseModel):
    """Add fields only with defaults."""

    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Options(_Stored):
    mycel_url: str | None = None
    mode: Mode | None = None
    providers: list[str] = []
    runtime: str | None = None
    models: list[str] = []
    """Only these. With none, all that are found."""
    serve: list[str] = []
    """What the managed runtime is to have."""
    ctx_size: int = Field(32768, ge=256)
    quant: str | None = None
    parallel: int = Field(4, ge=2)
    port: int = Field(7439, ge=0, le=65535)
    binary: str | None = None
    probes: bool = True
    headroom: bool = True
    concurrency: Annotated[list[int], AfterValidator(checked_levels)] = [1, 4]
    guarantees: list[str] | None = None
    reprobe_hours: float = Field(24, gt=0)
    health_seconds: float = Field(30, gt=0)


class Finding(_Stored):
    fingerprint: str
    probed_at: float
    capabilities: list[str] = []
    failures: dict[str, str] = {}
    """Why it lacks each of the others."""
    headroom: list[Json] | None = None
    headroom_meta: Json | None = None
    sampled_at: float = 0


class State(_Stored):
    findings: dict[str, Finding] = {}
    offered: list[str] = []
    supplier_id: str | None = None
    is_connected: bool = False


class Folder:
    def __init__(self) -> None:
        self.path = (
            Path(os.environ.get("UMWELTEN_SUPPLIER_DIR") or settings().home / "supplier").expanduser().absolute()
        )

    def options(self) -> Options:
        return read_json_as(self.path / "config.json", TypeAdapter(Options))

    def save_options(self, options: Options) -> None:
        with self._saving("config.json") as file, editing_json(file) as saved:
            saved.update(options.model_dump())

    def secret(self, name: Literal["credential", "runtime-key"]) -> str | None:
        return read_config_text(file).strip() or None if (file := self.path / name).exists() else None

    def save_secret(self, name: Literal["credential", "runtime-key"], value: str) -> None:
        with self._saving(name) as file:
            write_atomically(file, f"{value}\n", mode=0o600)

    def state(self) -> State:
        try:
            return read_json_as(self.path / "state.json", TypeAdapter(State))
        except ConfigError as error:
            log.warning("%s. The models are probed again.", error)
            return State()

    def save_state(self, state: State) -> None:
        with self._saving("state.json") as file:
            write_atomically(file, state.model_dump_json(indent=2) + "\n")

    def is_in_use(self) -> bool:
        lock = self.path.is_dir() and try_lock_file(self.path / "lock")
        with lock or contextlib.nullcontext():
            return lock is None

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        with self._saving("lock") as file:
            lock = try_lock_file(file)
        if lock is None:
            raise ConfigError(
                f"A Supplier is running from {self.path}; stop it, or give this one UMWELTEN_SUPPLIER_DIR"
            )
        with lock:
            yield

    @contextlib.contextmanager
    def _saving(self, name: str) -> Iterator[Path]:
        with saving(self.path):
            self.path.mkdir(mode=0o700, exist_ok=True)
            yield self.path / name
