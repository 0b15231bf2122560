"""Antigravity: the plain transcripts that it keeps beside its encrypted conversations."""

import contextlib
import functools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from umwelten.sessions.blocks import between
from umwelten.sessions.lines import Record, json_text, moment, parsed, records, string, unknown_type
from umwelten.sessions.records import SourceCall, SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, entries, files_under, present

TRANSCRIPT = ".system_generated/logs/transcript.jsonl"


class Antigravity(SessionSource):
    name = "antigravity"

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        return [Path(each.path) for each in entries(home / ".gemini") if each.name.startswith("antigravity")]

    def find(self, root: Path) -> Iterator[SessionFile]:
        plain = {each.name: file for each in entries(root / "brain") for file in present(f"{each.path}/{TRANSCRIPT}")}
        yield from plain.values()
        sealed = files_under(root / "conversations", 0, (".pb",))
        yield from (each for each in sealed if Path(each.path).stem not in plain)

    def recognises(self, path: Path, records: list[Record]) -> bool:
        return any("step_index" in each for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        if session.path.endswith(".pb"):
            session.add_problem("encrypted conversation without a plain transcript")
            return
        workspaces: Mapping[str, str] = {}
        if session.path.endswith(f"/{TRANSCRIPT}"):
            folder = Path(session.path).parents[2]
            session.native_id = folder.name
            workspaces = next(map(_workspaces, present(f"{folder.parent.parent}/history.jsonl")), {})
        session.project = workspaces.get(session.native_id)
        for message in parsed(records(session.path, session), session, lambda record: _take(session, record)):
            if message.role == "user" and not session.prompts:
                session.project = session.project or workspaces.get(message.text)
            yield message


def _take(session: SourceSession, step: Record) -> Iterator[SourceMessage]:
    kind, text, time = step.get("type"), string(step.get("content")), moment(step.get("created_at"))
    if kind == "USER_INPUT":
        yield SourceMessage("user", between(text, "USER_REQUEST") or text, time)
    elif kind == "PLANNER_RESPONSE":
        calls = [SourceCall(string(each["name"]), json_text(each.get("args"))) for each in step.get("tool_calls") or ()]
        if text or calls or step.get("thinking"):
            yield SourceMessage("assistant", text, time, string(step.get("thinking")), calls)
    elif kind == "CHECKPOINT":
        yield SourceMessage("system", text, time)
    elif step.get("source") == "MODEL":  # each kind of tool has a type of its own for its results
        yield SourceMessage("tool", text, time, tool=string(kind).lower(), is_error=step.get("status") == "ERROR")
    elif step.get("source") != "SYSTEM":
        unknown_type(session, kind)


@functools.lru_cache(4)
def _workspaces(history: SessionFile) -> dict[str, str]:
    """By a prompt's text, and by its conversation where that is named. A transcript does not say where it ran."""
    found = {}
    with contextlib.suppress(OSError):
        for each in records(history.path):
            for key in filter(None, [string(each.get("display")).strip(), string(each.get("conversationId"))]):
                found[key] = string(each.get("workspace"))
    return {key: workspace for key, workspace in found.items() if workspace}
