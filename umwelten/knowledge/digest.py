"""A digest, and its file under .umwelten/digests/sessions. People may edit one, so every field may be missing."""

import json
import logging
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

from pydantic import BaseModel, BeforeValidator, ConfigDict, JsonValue, TypeAdapter
from pydantic.alias_generators import to_camel

from umwelten.infra.errors import ConfigError
from umwelten.infra.files import MAX_NAME_BYTES, file_name_for, saving, write_atomically
from umwelten.infra.json_files import read_json_as
from umwelten.sessions.lines import json_text, moment
from umwelten.sessions.records import SourceSession
from umwelten.sessions.sources.habitat import NAME as HABITAT

log = logging.getLogger(__name__)


def _listed(given: Any) -> list[str]:
    return [json_text(each) for each in (given if isinstance(given, list) else [given]) if each]


Texts = Annotated[list[str], BeforeValidator(_listed)]


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, validate_by_name=True, serialize_by_alias=True, extra="allow")


class Analysis(Stored):
    summary: str = ""
    topics: Texts = []
    tags: Texts = []
    key_learnings: Texts = []
    code_languages: Texts = []
    tools_used: Texts = []
    related_files: Texts = []
    solution_type: str = "other"
    success_indicators: str = "unclear"


class Digest(Stored):
    session_id: str
    project_path: str | None = None
    source: str = ""
    digested_at: str = ""
    overall_summary: str = ""
    all_facts: Texts = []
    segments: list[dict[str, JsonValue]] = []
    beats: list[dict[str, JsonValue]] = []
    phases: list[dict[str, JsonValue]] = []
    metrics: dict[str, JsonValue] = {}
    analysis: Analysis = Analysis()
    title: str = ""
    ended_at: str | None = None
    model: str | None = None
    session_fingerprint: str | None = None

    @property
    def summary(self) -> str:
        return self.overall_summary or self.analysis.summary

    @property
    def day(self) -> str:
        return (self.ended_at or self.digested_at)[:10]

    def is_stale(self, session: SourceSession) -> bool:
        """By its messages, or else by the clock."""
        if self.session_fingerprint:
            return self.session_fingerprint != session.fingerprint
        made = moment(self.digested_at)
        return made is None or (session.ended is not None and session.ended > made)


_DIGEST = TypeAdapter(Digest)


def folder_of(project: Path) -> Path:
    return project / ".umwelten" / "digests" / "sessions"


def name_of(session: SourceSession) -> str:
    """A Habitat's own sessions go by the ids that it knows them by."""
    return session.native_id if session.source == HABITAT else session.id


def file_of(project: Path, session: SourceSession) -> Path:
    """The one that is there under either form of the id, or else the one to make."""
    files = []
    for each in (name_of(session), session.id, session.native_id):
        name = quote(each, safe="!*'()")
        files.append(folder_of(project) / f"{name if len(name) <= MAX_NAME_BYTES else file_name_for(name)}.json")
    return next((file for file in files if file.exists()), files[0])


def read_digest(project: Path, session: SourceSession) -> Digest | None:
    return read_json_as(file, _DIGEST) if (file := file_of(project, session)).exists() else None


def write_digest(project: Path, session: SourceSession, digest: Digest) -> None:
    with saving(file := file_of(project, session)):
        write_atomically(file, json.dumps(digest.model_dump(), indent=2, ensure_ascii=False) + "\n")


def all_digests(project: Path) -> list[Digest]:
    """The latest first. One that cannot be read is reported and left out."""
    found = []
    for file in folder_of(project).glob("*.json"):
        try:
            found.append(read_json_as(file, _DIGEST))
        except ConfigError as error:
            log.warning("%s. That digest is left out.", error)
    return sorted(found, key=lambda each: (each.ended_at or each.digested_at, each.session_id), reverse=True)
