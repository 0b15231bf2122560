"""Claude Code: a JSONL file for each session, and one for each of its sub-agents."""

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from umwelten.core.response import TokenUsage
from umwelten.sessions.blocks import between, joined, messages_in, without
from umwelten.sessions.lines import Record, moment, number, parsed, records, string, unknown_type
from umwelten.sessions.records import Role, SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, entries, files_under

# The field that holds it, by the type of record. An earlier one here is the better title.
_TITLES = {"custom-title": "customTitle", "ai-title": "aiTitle", "summary": "summary"}
_BOOKKEEPING = {
    *("system", "attachment", "progress", "mode", "permission-mode", "queue-operation", "last-prompt", "tag"),
    *("file-history-snapshot", "file-history-delta", "agent-name", "agent-color", "agent-setting", "frame-link"),
    *("pr-link", "started", "result", "relocated", "worktree-state", "bridge-session", "atis-latch"),
}
_INJECTED = (
    *("<local-command-stdout>", "<local-command-stderr>", "<local-command-caveat>", "<task-notification>"),
    *("<ide_opened_file>", "<ide_selection>", "<bash-stdout>", "<bash-stderr>", "[Request interrupted by user"),
)


class ClaudeCode(SessionSource):
    name = "claude-code"

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        return [Path(environ.get("CLAUDE_CONFIG_DIR") or home / ".claude").expanduser() / "projects"]

    def find(self, root: Path) -> list[SessionFile]:
        return [file for project in entries(root) for file in files_under(project.path, 3, through="/subagents")]

    def recognises(self, path: Path, records: list[Record]) -> bool:
        return any({"sessionId", "cwd", "parentUuid", "leafUuid"} & each.keys() and _is_ours(each) for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        if "subagents" in (parts := Path(session.path).parts[-5:-1])[1:]:
            session.parent_id = f"{self.name}:{parts[parts.index('subagents', 1) - 1]}"
        reading = _Reading(session)
        found = parsed(records(session.path, session), session, reading.take)
        yield from joined(found, lambda held, message: bool(held.id) and held.id == message.id)
        for model, usage in reading.usage.values():
            session.add_usage(model, usage_of(usage))
        session.title = next(filter(None, map(reading.titles.get, _TITLES)), "")


def _is_ours(record: Record) -> bool:
    return string(record.get("type")) in ("user", "assistant", *_TITLES, *_BOOKKEEPING)


class _Reading:
    def __init__(self, session: SourceSession) -> None:
        self._session = session
        self.titles: dict[str, str] = {}
        self.usage: dict[object, tuple[str, Record]] = {}
        """By reply. Each line of one repeats its usage, and the last has the final count."""

    def take(self, record: Record) -> Iterator[SourceMessage]:
        session, kind = self._session, record.get("type")
        if session.project is None and string(record.get("cwd")):
            session.project, session.branch = record["cwd"], string(record.get("gitBranch")) or None
            is_agents = session.native_id.startswith("agent-") and record.get("sessionId") != session.native_id
            if is_agents and session.parent_id is None and string(record.get("sessionId")):
                session.parent_id = f"{session.source}:{record['sessionId']}"
        if kind == "assistant":
            yield from self._reply(record, record["message"])
        elif kind == "user":
            role: Role = "system" if record.get("isCompactSummary") else "user"
            content, time = record["message"]["content"], moment(record.get("timestamp"))
            for message in messages_in(role, content, time, _typed):
                if message.role != "user" or not record.get("isMeta"):
                    message.id = string(record.get("uuid"))
                    yield message
        elif kind in _TITLES:
            self.titles[kind] = string(record.get(_TITLES[kind]))
        elif kind not in _BOOKKEEPING:
            unknown_type(session, kind)

    def _reply(self, record: Record, reply: Record) -> Iterator[SourceMessage]:
        model, reply_id = string(reply.get("model")), string(reply.get("id"))
        if isinstance(usage := reply.get("usage"), dict):
            counts = {name: count for name, count in usage.items() if name.endswith("_tokens")}
            self.usage[reply_id or len(self.usage)] = model, counts
        for message in messages_in("assistant", reply["content"], moment(record.get("timestamp"))):
            message.model, message.id = model, reply_id or string(record.get("uuid"))
            yield message


def usage_of(usage: Record) -> TokenUsage:
    read, written = number(usage.get("cache_read_input_tokens")), number(usage.get("cache_creation_input_tokens"))
    return TokenUsage(
        prompt_tokens=number(usage.get("input_tokens")) + read + written,
        completion_tokens=number(usage.get("output_tokens")),
        cached_tokens=read,
        cache_write_tokens=written,
    )


def _typed(text: str) -> str:
    """What the person typed, without what Claude Code has put in their mouth."""
    text = without(text, "system-reminder")
    if text.startswith("<command-") and (command := between(text, "command-name")):
        return f"{command} {between(text, 'command-args') or ''}".strip()
    if text.startswith("<bash-input>"):
        return f"!{between(text, 'bash-input') or ''}"
    return "" if text.startswith(_INJECTED) else text
