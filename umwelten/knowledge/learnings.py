"""Learnings, as lines of JSON: those noted in a session's folder, and a project's candidates from its digests."""

import hashlib
import json
import logging
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import JsonValue

from umwelten.core.messages import well_formed
from umwelten.infra.files import decode_text, lock_file, saving, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.times import iso
from umwelten.knowledge.kinds import KINDS, LearningKind
from umwelten.sessions.lines import json_text, records, string
from umwelten.sessions.reading import blank

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Candidate:
    """Something that a digest has learned, which a person may promote."""

    id: str
    kind: LearningKind
    text: str
    session_id: str
    created_at: str


def learnings_in(file: Path) -> list[dict[str, Any]]:
    tally = blank("learnings", str(file))
    found = list(records(file, tally)) if file.is_file() else []
    for kind, count in tally.problems.items():
        log.warning("%s has %d \u00d7 %s.", file, count, kind)
    return found


def append_learning(
    folder: Path, kind: LearningKind, payload: JsonValue, row_id: str, provenance: JsonValue = None
) -> None:
    """Unless there is one with that id."""
    row = {"id": row_id, "kind": kind, "createdAt": iso(), "payload": scrubbed(payload)}
    row |= {} if provenance is None else {"provenance": scrubbed(provenance)}
    with saving(path := folder / f"{kind}.jsonl"), lock_file(path) as file:
        file.seek(0)
        if row_id.encode() not in (before := file.read()):
            file.write(b"\n" * (before[-1:] not in b"\n") + _line(row).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())


def candidates_of(project: Path) -> list[Candidate]:
    """The latest first."""
    found = [
        Candidate(
            string(row.get("id")), kind, json_text(row["payload"]), _session_of(row), string(row.get("createdAt"))
        )
        for kind in KINDS
        for row in learnings_in(_candidates_file(project, kind))
        if row.get("payload")
    ]
    return sorted(found, key=lambda each: each.created_at, reverse=True)


def keep_candidates(project: Path, session_id: str, learned: Iterable[tuple[LearningKind, str]]) -> None:
    """In place of those from the session's last digest. A line that a person has added or changed stays."""
    learned = list(learned)
    folder = _candidates_file(project, "facts").parent
    with saving(folder / ".lock"), lock_file(folder / ".lock"):
        for kind in KINDS:
            file = _candidates_file(project, kind)
            before = decode_text(file.read_bytes()).removesuffix("\n").split("\n") if file.exists() else []
            fresh = {_id_of(session_id, kind, text): text for its_kind, text in learned if its_kind == kind}
            if (after := list(_replaced(before, session_id, kind, fresh))) != before:
                write_atomically(file, "".join(f"{line}\n" for line in after))


def _replaced(lines: list[str], session_id: str, kind: LearningKind, fresh: dict[str, str]) -> Iterator[str]:
    mark = _line(session_id)
    for line in lines:
        try:
            row = json.loads(line) if mark in line else {}
            is_as_made = bool(row) and row["id"] == _id_of(session_id, kind, row["payload"])
        except (ValueError, KeyError, TypeError):
            row, is_as_made = {}, False
        if (row and fresh.pop(str(row["id"]), None)) or not is_as_made:
            yield line
    for row_id, text in fresh.items():
        yield _line(
            {"id": row_id, "kind": kind, "createdAt": iso(), "payload": text, "provenance": {"sessionId": session_id}}
        )


def _id_of(session_id: str, kind: str, text: object) -> str:
    return hashlib.sha256(json.dumps([session_id, kind, text]).encode()).hexdigest()[:12]


def _session_of(row: dict[str, Any]) -> str:
    return string(provenance.get("sessionId")) if isinstance(provenance := row.get("provenance"), dict) else ""


def _line(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))


def _candidates_file(project: Path, kind: LearningKind) -> Path:
    name = "project-facts" if kind == "facts" else kind.replace("_", "-")
    return project / ".umwelten" / "candidates" / f"{name}.jsonl"
