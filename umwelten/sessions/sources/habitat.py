"""Habitats: a folder for each session, with its frozen transcripts and its live one."""

import contextlib
import itertools
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from umwelten.core.response import MICRO_DOLLARS, TokenUsage
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import file_name_for
from umwelten.infra.json_files import read_json_object
from umwelten.sessions.blocks import messages_in
from umwelten.sessions.lines import Record, json_text, moment, parsed, records, string, unknown_type
from umwelten.sessions.read_only import read_only
from umwelten.sessions.records import SourceCall, SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, SessionSource, entries, present

NAME = "habitat"
LIVE = "transcript.jsonl"
_SPEND = """
    SELECT name, sum(prompt_tokens), sum(completion_tokens), sum(cached_tokens), sum(cache_write_tokens),
        sum(reasoning_tokens), sum(prompt_micros + completion_micros), count(*) = count(prompt_micros)
    FROM steps WHERE prompt_tokens > 0 AND task_id IN (SELECT id FROM tasks WHERE session_id = ?) GROUP BY name
"""
_USAGE = ("prompt_tokens", "completion_tokens", "cached_tokens", "cache_write_tokens", "reasoning_tokens")


class Habitats(SessionSource):
    name = NAME

    def roots(self, home: Path, environ: Mapping[str, str]) -> Iterable[Path]:
        """A Habitat may be anywhere. `places` knows of them."""
        return ()

    def find(self, root: Path) -> Iterator[SessionFile]:
        listed = entries(root)
        found = {each.name: file for each in listed for file in present(f"{each.path}/{LIVE}")}
        yield from found.values()
        for each in listed:  # an earlier Umwelten's terminal wrote a second, flat copy
            if each.name.endswith(".jsonl") and each.name.removesuffix(".jsonl") not in found:
                yield from present(each.path)

    def recognises(self, path: Path, records: list[Record]) -> bool:
        kinds = ("user", "assistant", "umwelten_compaction")
        return any(each.get("type") in kinds or {"role", "content"} <= each.keys() for each in records)

    def read(self, session: SourceSession) -> Iterator[SourceMessage]:
        path = Path(session.path)
        files = [path]
        if path.name == LIVE:
            files = [*sorted(path.parent.glob("transcript.*.jsonl")), path]
            _describe(session, path.parent)
            _add_spend(session)
        found = itertools.chain.from_iterable(records(file, session) for file in files)
        return parsed(found, session, lambda record: _take(session, record))


def _describe(session: SourceSession, folder: Path) -> None:
    """A sub-agent's session may have no meta.json."""
    meta: Record = {}
    try:
        meta = read_json_object(folder / "meta.json")
    except ConfigError:
        session.add_problem("meta.json that cannot be read")
    named = string(meta.get("sessionId"))
    session.native_id = named if named.isprintable() and file_name_for(named) == folder.name else unquote(folder.name)
    session.channel, session.started = string(meta.get("type")) or None, moment(meta.get("created"))


def _add_spend(session: SourceSession) -> None:
    """A transcript has no usage. A store in the Habitat's own folder does."""
    store = Path(session.project or "") / ".umwelten" / "store" / "store.db"
    if session.project and store.is_file():
        with contextlib.suppress(OSError), read_only(store) as database:
            rows = database.execute(_SPEND, [session.native_id]).fetchall()
            for model, *counts, _, _ in rows:
                session.add_usage(model, TokenUsage.model_validate(dict(zip(_USAGE, counts, strict=True))))
            if rows and all(row[-1] for row in rows):
                session.reported_dollars = sum(row[-2] for row in rows) / MICRO_DOLLARS


def _take(session: SourceSession, record: Record) -> Iterator[SourceMessage]:
    kind, time = record.get("type"), moment(record.get("timestamp") or record.get("createdAt"))
    if kind in ("user", "assistant"):
        for message in messages_in(kind, record["message"]["content"], time):
            message.id = string(record.get("uuid"))
            yield message
    elif kind == "umwelten_compaction":
        yield SourceMessage("system", string(record["summary"]), time)
    elif "role" not in record:
        unknown_type(session, kind)
    elif record["role"] == "tool":
        call = SourceCall(string(record["tool"]["name"]), json_text(record["tool"].get("input")))
        yield SourceMessage("assistant", "", time, calls=[call])
    elif (record.get("sourceData") or {}).get("type") == "tool_result_message":
        yield SourceMessage("tool", record["content"].partition("\n")[2], time)
    elif record["role"] in ("user", "assistant"):
        yield from messages_in(record["role"], record["content"], time)
    elif record["role"] != "system":
        unknown_type(session, record["role"])
