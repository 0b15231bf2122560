"""What a run leaves in its folder. The names are those of the TypeScript Umwelten; add fields only with defaults."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict
from pydantic.alias_generators import to_camel

from umwelten.core.messages import well_formed_json
from umwelten.infra.files import decode_text
from umwelten.infra.json_types import Json

Outcome = Literal["passed", "failed", "unscored", "errored"]
State = Literal["running", "interrupted", "stopped", "finished"]
TRANSCRIPT = ".transcript.json"
PASS_SCORE = 0.7


class _Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True)


class Headline(_Stored):
    model: str
    score: float | None = None
    low: float | None = None
    high: float | None = None
    unscored: int = 0
    errored: int = 0


class RunInfo(_Stored):
    """run.json. A folder of the TypeScript Umwelten has none, and one is made up from its results."""

    id: str = ""
    suite: str = ""
    number: int = 0
    description: str = ""
    note: str = ""
    state: State = "finished"
    stop_reason: str | None = None
    started_at: str = ""
    ended_at: str | None = None
    models: list[str] = []
    judges: list[str] = []
    habitat: str | None = None
    cases: int = 0
    repeats: int = 1
    is_scored: bool = True
    threshold: float | None = None
    tolerance: float = 0
    fingerprint: str = ""
    sample: str = ""
    """Part of the hash of every request. A run that is to have new answers gets a new one."""
    lends_sample: bool = True
    batch_id: str | None = None
    done: int = 0
    calls: int = 0
    tokens: int = 0
    dollars: float | None = None
    """What the run has paid, to judges too. What came from the cache was paid for by another."""
    headlines: list[Headline] = []

    @property
    def total(self) -> int:
        return self.cases * self.repeats * len(self.models)

    def as_shown(self) -> Json:
        own = {"fingerprint", "sample", "lends_sample", "batch_id"}
        return self.model_dump(by_alias=False, exclude=own) | {"total": self.total}


@dataclass(frozen=True, slots=True)
class CaseResult:
    """One answer's outcome. Its texts stay in its file until they are asked for."""

    case_id: str
    model: str
    repeat: int
    outcome: Outcome
    score: float | None
    """From 0 to 1. None unless it passed or failed."""
    max_score: float
    details: str
    """The beginning of why: the scorers' words, or the error."""
    seconds: float | None
    dollars: float | None
    tokens: int
    section: str | None
    is_partial: bool
    is_cached: bool
    _provider: str = field(repr=False)
    _position: int = field(repr=False)
    _file: str = field(repr=False)

    @property
    def text(self) -> str:
        record = self.record()
        text = str(record.get("responseText") or record.get("content") or "")
        if len(text) >= 2000 and "outcome" not in record:  # the original keeps only so much there
            said = (each.get("content") for each in reversed(self.messages) if each.get("role") == "assistant")
            text = next((each for each in said if isinstance(each, str) and each.startswith(text[:1900])), text)
        return text

    @property
    def prompt(self) -> str:
        return str(self.record().get("prompt") or "")

    @property
    def messages(self) -> list[Json]:
        """The transcript, the system prompt first."""
        found = read_record(Path(self._file.removesuffix(".json") + TRANSCRIPT)) or self.record()
        listed = found.get("messages")
        return [each for each in listed if isinstance(each, dict)] if isinstance(listed, list) else []

    def record(self) -> Json:
        """All that its file holds."""
        return read_record(Path(self._file)) or {}


def read_record(file: Path) -> Json | None:
    try:
        text = decode_text(file.read_bytes())
        found = json.loads(text)
        if "\\ud" in text or "\\uD" in text:  # JavaScript cuts texts in the middle of a character
            found = well_formed_json(found)
    except (OSError, ValueError, RecursionError):
        return None
    return found if isinstance(found, dict) else None
