"""pi: a JSONL file for each session, whose entries form a tree."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from umwelten.core.response import TokenUsage
from umwelten.sessions.blocks import messages_in, text_of
from umwelten.sessions.lines import Record, moment, number, parsed, records, string, unknown_type
from umwelten.sessions.records import SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, files_under

_BOOKKEEPING = ("model_change", "thinking_level_change", "label", "custom", "custom_message")
_INJECTED = ("custom", "hookMessage", "branchSummary", "compactionSummary", "system")


class Pi(SessionSource):
    name = "pi"

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        return [Path(environ.get("PI_CODING_AGENT_DIR") or home / ".pi" / "agent").expanduser() / "sessions"]

    def roots_in(self, project: str) -> Iterable[str]:
        return [f"{project}/.pi/sessions"]

    def find(self, root: Path) -> list[SessionFile]:
        return files_under(root, 1)

    def recognises(self, path: Path, records: list[Record]) -> bool:
        return any(each.get("type") == "session" or {"parentId", "id"} <= each.keys() for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        live = _live_branch(session.path)
        for place, record in enumerate(records(session.path, session)):
            found = list(parsed([record], session, lambda each: _take(session, each)))
            yield from found if place in live else ()


def _live_branch(path: str) -> set[int]:
    """The places of the entries from the last one up to the root.

    An entry whose parent is not known, as in version 1 or after a line was lost, follows the one before it.
    """
    places: dict[str, int] = {}
    parents: list[int] = []
    for place, record in enumerate(records(path)):
        is_root = record.get("parentId", "") is None
        parents.append(-1 if is_root else places.get(string(record.get("parentId")), place - 1))
        if entry_id := string(record.get("id")):
            places[entry_id] = place
    live, place = set(), len(parents) - 1
    while place >= 0:
        live.add(place)
        place = parents[place]
    return live


def _take(session: SourceSession, record: Record) -> Iterator[SourceMessage]:
    kind, time = record.get("type"), moment(record.get("timestamp"))
    if kind == "session":
        session.native_id = string(record.get("id")) or session.native_id
        session.project = string(record.get("cwd")) or None
    elif kind == "session_info":
        session.title = string(record.get("name"))
    elif kind in ("compaction", "branch_summary"):
        yield SourceMessage("system", string(record["summary"]), time)
    elif kind == "message":
        said = record["message"]
        _count(session, said)
        if said["role"] in ("user", "assistant"):
            for message in messages_in(said["role"], said["content"], time):
                message.model, message.id = string(said.get("model")), string(record.get("id"))
                yield message
        elif said["role"] == "toolResult":
            call_id, failed = string(said.get("toolCallId")), bool(said.get("isError"))
            yield SourceMessage("tool", text_of(said.get("content")), time, call_id=call_id, is_error=failed)
        elif said["role"] == "bashExecution":
            yield SourceMessage("user", f"!{said['command']}\n{string(said.get('output'))}".strip(), time)
        elif said["role"] not in _INJECTED:
            unknown_type(session, said["role"])
    elif kind not in _BOOKKEEPING:
        unknown_type(session, kind)


def _count(session: SourceSession, said: Record) -> None:
    """On every branch, since each was paid for."""
    if isinstance(usage := said.get("usage"), dict):
        fresh, output, read, written = (number(usage.get(it)) for it in ("input", "output", "cacheRead", "cacheWrite"))
        counted = TokenUsage(
            prompt_tokens=fresh + read + written,
            completion_tokens=output,
            cached_tokens=read,
            cache_write_tokens=written,
        )
        session.add_usage(string(said.get("model")), counted)
        if isinstance(dollars := (usage.get("cost") or {}).get("total"), int | float) and 0 <= dollars < 1e9:
            session.reported_dollars = (session.reported_dollars or 0) + dollars
