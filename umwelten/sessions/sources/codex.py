"""Codex CLI: a rollout file for each session, which may be compressed."""

import functools
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from umwelten.core.response import TokenUsage
from umwelten.sessions.blocks import continues, joined, text_of
from umwelten.sessions.lines import Record, json_text, lines, moment, number, parsed, records, string, unknown_type
from umwelten.sessions.records import Role, SourceCall, SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, files_under, present

ROLLBACK = "thread_rolled_back"
_TYPES = ("session_meta", "turn_context", "response_item", "event_msg", "compacted")
_BOOKKEEPING = ("world_state", "inter_agent_communication_metadata", "ghost_snapshot", "compaction")
_COUNTS = ("input_tokens", "output_tokens", "cached_input_tokens", "reasoning_output_tokens")
_SPEAKERS: dict[str, Role] = {"user_message": "user", "agent_message": "assistant"}
_SPEAKERS |= {"UserMessage": "user", "AgentMessage": "assistant"}
_INJECTED = (
    *("# AGENTS.md instructions", "<environment_context>", "<user_instructions>", "<INSTRUCTIONS>", "<skill>"),
    *("<turn_aborted>", "<subagent_notification>", "<permissions instructions>", "<user_shell_command>"),
    *("<image", "</image>"),
)
_ID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=\.jsonl)")


class Codex(SessionSource):
    name = "codex"

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        return [Path(environ.get("CODEX_HOME") or home / ".codex").expanduser()]

    def find(self, root: Path) -> Iterator[SessionFile]:
        names = _names_in(root)
        for folder in ("sessions", "archived_sessions"):
            found = {each.path: each for each in files_under(root / folder, 3, (".jsonl", ".jsonl.zst"))}
            for path, file in found.items():
                if not (path.endswith(".zst") and path.removesuffix(".zst") in found):
                    name = names.get(path.removesuffix(".zst")[-42:-6])
                    yield file._replace(stamp=f"{file.stamp}:{name}") if name else file

    def recognises(self, path: Path, records: list[Record]) -> bool:
        return any(each.get("type") in _TYPES and "payload" in each for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        if named := _ID.search(Path(session.path).name):
            session.native_id = named[0]
        undone = _undone(session)
        found = parsed(records(session.path, session), session, _Reading(session).take)
        said = (each for each in found if isinstance(each, SourceMessage))
        yield from joined((each for place, each in enumerate(said) if place not in undone), continues)
        homes = (each.parent for each in Path(session.path).parents if each.name in ("sessions", "archived_sessions"))
        if home := next(homes, None):
            session.title = _names_in(home).get(session.native_id, session.title)


def _undone(session: SourceSession) -> set[int]:
    """The places of the messages whose turns were rolled back. Their tokens were spent all the same."""
    undone: set[int] = set()
    try:
        if not any(ROLLBACK.encode() in line for line in lines(session.path)):
            return undone
    except OSError:  # the reading itself reports it
        return undone
    scratch, turns, place = session.model_copy(deep=True), list[int](), 0
    for each in parsed(records(session.path), scratch, _Reading(scratch).take):
        if isinstance(each, SourceMessage):
            turns += [place] if each.role == "user" else []
            place += 1
        elif each and turns:
            undone.update(range(turns[-each:][0], place))
            del turns[-each:]
    return undone


class _Reading:
    """Gives messages, and for a rollback the number of its turns."""

    def __init__(self, session: SourceSession) -> None:
        self._session = session
        self._model = ""
        self._has_begun = self._is_fork = False
        self._totals: list[int] | None = None
        self._recent: deque[tuple[Role, str, set[str]]] = deque(maxlen=8)

    def take(self, record: Record) -> Iterator[SourceMessage | int]:
        kind, time = record.get("type"), moment(record.get("timestamp"))
        if kind == "response_item":
            yield from self._item(record["payload"], time)
        elif kind == "event_msg":
            yield from self._event(record["payload"], time)
        elif kind == "session_meta":
            self._begin(record["payload"])
        elif kind == "turn_context":
            self._model = string(record["payload"].get("model")) or self._model
            self._session.project = self._session.project or string(record["payload"].get("cwd")) or None
        elif kind == "compacted":
            if summary := string(record["payload"].get("message")):
                yield SourceMessage("system", summary, time)
        elif kind not in _BOOKKEEPING:
            unknown_type(self._session, kind)

    def _begin(self, meta: Record) -> None:
        """A fork repeats its parent's header after its own."""
        if not self._has_begun:
            session, self._has_begun, self._is_fork = self._session, True, bool(meta.get("forked_from_id"))
            session.native_id = string(meta.get("id")) or session.native_id
            session.project = string(meta.get("cwd")) or None
            session.branch = string((meta.get("git") or {}).get("branch")) or None
            if parent := string(meta.get("parent_thread_id")):
                session.parent_id = f"{session.source}:{parent}"

    def _item(self, item: Record, time: datetime | None) -> Iterator[SourceMessage]:
        kind, call_id = item.get("type", "message"), string(item.get("call_id"))
        if kind == "message":
            if item["role"] in ("user", "assistant"):
                yield from self._said(item["role"], _words_of(item["content"], item["role"]), time, "item")
            elif item["role"] not in ("developer", "system"):
                unknown_type(self._session, item["role"])
        elif kind == "reasoning":
            if thought := text_of(item.get("summary") or item.get("content") or ""):
                yield SourceMessage("assistant", "", time, thought, model=self._model)
        elif kind == "agent_message":  # from another agent of the same run
            yield SourceMessage("system", text_of(item["content"]), time)
        elif kind.endswith("_call"):
            given = next((item[name] for name in ("arguments", "input", "action") if item.get(name) is not None), None)
            name = string(item.get("name")) or kind.removesuffix("_call")
            call = SourceCall(name, json_text(given), call_id or string(item.get("id")))
            yield SourceMessage("assistant", "", time, calls=[call], model=self._model)
        elif kind.endswith("_output"):
            output = text_of(item["output"]) if "output" in item else json_text(item.get("tools"))
            yield SourceMessage("tool", output, time, call_id=call_id, is_error=_has_failed(output))
        elif kind not in _BOOKKEEPING:
            unknown_type(self._session, kind)

    def _event(self, event: Record, time: datetime | None) -> Iterator[SourceMessage | int]:
        kind = event.get("type")
        if kind in _SPEAKERS:
            yield from self._said(_SPEAKERS[kind], _words_of(event["message"], _SPEAKERS[kind]), time, "event")
        elif kind == "item_completed" and (role := _SPEAKERS.get(event["item"].get("type"))):
            yield from self._said(role, _words_of(event["item"]["content"], role), time, "completion")
        elif kind == "token_count" and event.get("info"):
            self._count(event["info"])
        elif kind == "thread_name_updated":
            self._session.title = string(event.get("thread_name"))
        elif kind == ROLLBACK:
            self._recent.clear()
            yield number(event.get("num_turns"))

    def _said(self, role: Role, text: str, time: datetime | None, form: str) -> Iterator[SourceMessage]:
        """The same words come in up to three forms. In a form in which they have come already, they are new."""
        if not text:
            return
        if self._recent and self._recent[-1][0] != role:
            self._recent.clear()
        essence = "".join(text.split())
        if twin := next((forms for _, words, forms in self._recent if words == essence and form not in forms), None):
            twin.add(form)
        else:
            self._recent.append((role, essence, {form}))
            yield SourceMessage(role, text, time, model=self._model if role == "assistant" else "")

    def _count(self, info: Record) -> None:
        """The totals only grow, unless Codex has started counting anew. A fork's begin at its parent's."""
        last, totals = (info.get(f"{name}_token_usage") for name in ("last", "total"))
        spent = [number((last or totals or {}).get(name)) for name in _COUNTS]
        if totals:
            now, before = [number(totals.get(name)) for name in _COUNTS], self._totals
            if before is None and not self._is_fork:
                spent = now
            elif before and now[0] >= before[0]:
                spent = [max(new - old, 0) for new, old in zip(now, before, strict=True)]
            self._totals = now
        fields = ("prompt_tokens", "completion_tokens", "cached_tokens", "reasoning_tokens")
        usage = TokenUsage.model_validate(dict(zip(fields, spent, strict=True)))
        self._session.add_usage(string(info.get("model")) or self._model, usage)


def _words_of(content: str | list[Record], role: str) -> str:
    parts = [content] if isinstance(content, str) else [string(each.get("text")) for each in content]
    return "\n".join(each for each in parts if role != "user" or not each.lstrip().startswith(_INJECTED)).strip()


def _has_failed(output: str) -> bool:
    return bool(re.search(r'^(Exit code: |Process exited with code )[1-9]|"exit_code": ?[1-9]', _ends(output), re.M))


def _ends(output: str) -> str:
    return output if len(output) < 400 else f"{output[:200]}\n{output[-200:]}"


def _names_in(home: Path) -> Mapping[str, str]:
    return next((_names(file) for file in present(f"{home}/session_index.jsonl")), {})


@functools.lru_cache(4)
def _names(file: SessionFile) -> dict[str, str]:
    try:
        return {string(each.get("id")): string(each.get("thread_name")) for each in records(file.path)}
    except OSError:
        return {}
