"""Taking a session that exists only as transcripts into the store. Nothing in its files is lost."""

import contextlib
import json
import logging
import time
import uuid
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from umwelten.core.messages import Compaction, Message, ToolCall, well_formed
from umwelten.core.store import history, sessions
from umwelten.core.store.rows import MESSAGES, SESSIONS
from umwelten.habitat.transcripts import IMPORTED, copy_session
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import decode_text, file_name_for, write_atomically
from umwelten.infra.json_files import read_json_object

log = logging.getLogger(__name__)

_UNREADABLE = (ValueError, KeyError, TypeError, AttributeError, RecursionError)


def import_session(database: Database, folder_of_sessions: Path, session_id: str, channel: str) -> None:
    """Does nothing for a session that the store knows, or that has no transcript. This blocks."""
    folder = folder_of_sessions / file_name_for(session_id)
    # Frozen segments are named by the time at which they were compacted.
    files = [
        file for file in (*sorted(folder.glob("transcript.*.jsonl")), folder / "transcript.jsonl") if file.is_file()
    ]
    if not files:
        return
    with database.transaction("read") as tx:
        if SESSIONS.find(tx, session_id):
            return
    with contextlib.suppress(ConfigError):
        began_in = read_json_object(folder / "meta.json").get("type")
        channel = began_in if isinstance(began_in, str) and began_in.isprintable() and began_in else channel
    rows: list[dict[str, Any]] = []
    live = folder / "transcript.jsonl"
    try:
        is_sound = {file: _read(file, rows) for file in files}.get(live, True)
        if not is_sound:  # it cannot be appended to as it is
            write_atomically(folder / "transcript.jsonl.original", live.read_bytes(), replace=False)
        with database.transaction("write") as tx:
            is_ours = _insert(tx, session_id, channel, rows)
        if is_ours and not is_sound:
            live.unlink(missing_ok=True)
            copy_session(database, folder_of_sessions, session_id)
    except OSError as error:  # going on without it would begin the session anew for good
        raise ConfigError(f"Session {session_id} cannot be imported from {folder}: {error.strerror}") from None


def _insert(tx: Connection, session_id: str, channel: str, rows: list[dict[str, Any]]) -> bool:
    sessions.open_and_lock(tx, session_id, channel)
    if history.length(tx, session_id):  # another process was quicker
        return False
    if rows:
        common = {"session_id": session_id, "task_id": IMPORTED}
        MESSAGES.insert(tx, *(row | common | {"position": position} for position, row in enumerate(rows)))
        SESSIONS.update(tx, session_id, created_at=rows[0]["created_at"])
    return True


def _read(file: Path, rows: list[dict[str, Any]]) -> bool:
    """False if it has lines that cannot be read, or is not plain UTF-8."""
    data = file.read_bytes()
    lines, unread = decode_text(data).rstrip().split("\n"), []
    for number, line in enumerate(lines, 1):
        try:
            entry = json.loads(well_formed(json.dumps(json.loads(line), ensure_ascii=False))) if line.strip() else {}
            line_id = entry["uuid"] if str(entry.get("uuid", "\0")).isprintable() else uuid.uuid4()
            found = [
                {"id": str(line_id), "message": each, "created_at": _time(entry)}
                for each in _messages(entry, len(rows))
            ]
            rows.extend(found)
        except _UNREADABLE:
            unread.append(number)
    if unread:
        log.warning(
            "%s: %d of its lines cannot be read, the first at line %d. The rest is imported.",
            file,
            len(unread),
            unread[0],
        )
    return not unread and decode_text(data).encode() == data.replace(b"\r\n", b"\n")


def _messages(entry: dict[str, Any], position: int) -> Iterator[Message]:
    if entry.get("type") == "umwelten_compaction":
        record = Compaction(strategy="imported", start=position, summary=entry["summary"], covered=position)
        yield Message(role="system", content=f"# Earlier in This Conversation\n{record.summary}", compaction=record)
    elif entry.get("type") in ("user", "assistant"):
        content = entry["message"]["content"]
        blocks = [{"type": "text", "text": content}] if isinstance(content, str) else content
        calls = []
        for block in blocks:
            if block["type"] == "tool_result":
                failed = bool(block.get("is_error"))
                yield Message(
                    role="tool", content=_text(block.get("content")), tool_call_id=block["tool_use_id"], is_error=failed
                )
            elif block["type"] == "tool_use":
                arguments = json.dumps(block.get("input") or {}, ensure_ascii=False)
                calls.append(ToolCall(id=block["id"], name=block["name"], arguments=arguments))
        text = _text([block for block in blocks if block["type"] not in ("tool_result", "tool_use", "thinking")])
        reasoning = "\n\n".join(block["thinking"] for block in blocks if block["type"] == "thinking")
        if text or calls:
            yield Message(role=entry["type"], content=text, reasoning=reasoning or None, tool_calls=tuple(calls))


def _text(content: Any) -> str:
    if isinstance(content, list) and all(isinstance(each, dict) and "type" in each for each in content):
        return "\n".join(each["text"] if each["type"] == "text" else f"[{each['type']}]" for each in content)
    return content if isinstance(content, str) else "" if content is None else json.dumps(content, ensure_ascii=False)


def _time(entry: dict[str, Any]) -> float:
    try:
        return datetime.fromisoformat(entry.get("timestamp") or entry["createdAt"]).timestamp()
    except _UNREADABLE:
        return time.time()
