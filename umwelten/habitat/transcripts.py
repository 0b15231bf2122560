"""sessions/ID/: an appended copy of a session's messages, which is rebuilt from the store if it is deleted."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from pydantic import JsonValue
from sqlalchemy import Connection

from umwelten.core.context import parse_arguments
from umwelten.core.messages import SUMMARY_HEADING, Compaction, Message, well_formed
from umwelten.core.models.runner import ModelDetails
from umwelten.core.store import history, sessions, tasks
from umwelten.core.store.rows import SESSIONS
from umwelten.core.store.tables import MessageRow
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import file_name_for, lock_file, write_atomically
from umwelten.infra.json_files import read_json_object
from umwelten.infra.masking import masked
from umwelten.infra.times import timestamp

BLOCK_BYTES = 2**16
IMPORTED = "imported"
"""Stands for the Task of a message that came out of the transcript, and so is in it already."""
# JSON allows these raw, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def copy_session(database: Database, folder_of_sessions: Path, session_id: str) -> None:
    """Append the messages that the transcript lacks. Its last line says how far it has got."""
    folder = folder_of_sessions / file_name_for(session_id)
    # The lock comes before the transaction, so that the store we see has whatever the last writer copied.
    with lock_file(folder / "transcript.jsonl") as file, database.transaction("read") as tx:
        last_id = _last_id(file)
        copied = history.position_of(tx, session_id, last_id) if last_id else None
        rows = history.rows_from(tx, session_id, 0 if copied is None else copied + 1)
        is_new = file.seek(0, os.SEEK_END) == 0
        rows = [row for row in rows if is_new or row.task_id != IMPORTED]
        lines: list[str] = []
        for row in rows:
            if row.message.compaction and row.message.compaction.marker is not None:
                _append(file, lines)
                lines = [_freeze(file, folder, row)]
            elif row.message.role != "system":
                lines.append(transcript_line(row))
        if lines:
            _append(file, lines)
            _write_meta(tx, folder / "meta.json", session_id, rows[-1].created_at)


def summarise_session(
    database: Database, folder: Path, session_id: str, summary: str, marker: Mapping[str, JsonValue]
) -> int:
    """Have a summary stand for the session's finished turns, and begin a new segment. Gives how many messages."""
    with database.transaction("write") as tx:
        under_way, rows = sessions.queue_of(tx, session_id), history.rows_from(tx, session_id, 0)
        start = next((row.position for row in rows if row.task_id in under_way), len(rows))
        record = Compaction(strategy="given", start=start, summary=summary, covered=start, marker=dict(marker))
        note = Message(role="system", content=f"{SUMMARY_HEADING}\n{summary}", compaction=record)
        sessions.add_message(tx, session_id, "imported", note)
    copy_session(database, folder, session_id)
    return start


def mask_again(folder_of_sessions: Path, session_id: str) -> None:
    """Take out what has become a secret since it was copied. Every other line stays as it is."""
    for path in (folder_of_sessions / file_name_for(session_id)).glob("transcript*.jsonl"):
        with lock_file(path) as file:
            file.seek(0)
            before = file.read().decode(errors="surrogateescape")
            if (after := masked(before)) != before:
                file.truncate(0)
                file.write(after.encode(errors="surrogateescape"))


def _append(file: IO[bytes], lines: list[str]) -> None:
    if lines:
        separator = "\n" if file.seek(0, os.SEEK_END) else ""  # the format has no final newline
        file.write((separator + "\n".join(lines)).encode())
        file.flush()


def _freeze(file: IO[bytes], folder: Path, row: MessageRow) -> str:
    """Move the lines so far to a segment, and give the first of the next. The file stays, for it is the lock."""
    assert row.message.compaction is not None
    created, record = timestamp(row.created_at), row.message.compaction
    segment = folder / f"transcript.{created.replace(':', '-')}.jsonl"
    file.seek(0)
    write_atomically(segment, file.read(), replace=False)
    file.truncate(0)
    marker = {"type": "umwelten_compaction", "schema": 1, "uuid": row.id, "createdAt": created, **(record.marker or {})}
    return _as_line(marker | {"summary": masked(record.summary), "predecessorSegment": segment.name})


def _last_id(file: IO[bytes]) -> str | None:
    """The uuid on the last whole line. What a crash left of a line after it is cut off."""
    end = file.seek(0, os.SEEK_END)
    while end:
        start = _line_start(file, end)
        file.seek(start)
        line = file.read(end - start)
        try:
            last_id = str(json.loads(line)["uuid"])
        except (ValueError, KeyError, TypeError):
            if line.strip() and not _is_torn(line):
                return None  # somebody else's line, which is kept
            end = max(start - 1, 0)
            file.truncate(end)
        else:
            return last_id
    return None


def _is_torn(line: bytes) -> bool:
    try:
        json.loads(line)
    except ValueError:
        return line.startswith(b"{") or not line.strip(b"\0")
    return False


def _line_start(file: IO[bytes], end: int) -> int:
    while end:
        start = max(end - BLOCK_BYTES, 0)
        file.seek(start)
        if (newline := file.read(end - start).rfind(b"\n")) >= 0:
            return start + newline + 1
        end = start
    return 0


def transcript_line(row: MessageRow) -> str:
    role = "assistant" if row.message.role == "assistant" else "user"
    message = {"role": role, "content": masked(_content(row.message))}
    return _as_line({"type": role, "uuid": row.id, "timestamp": timestamp(row.created_at), "message": message})


def _as_line(entry: Mapping[str, object]) -> str:
    return well_formed(json.dumps(entry, ensure_ascii=False, separators=(",", ":"))).translate(_LINE_BREAKS)


def _content(message: Message) -> str | list[dict[str, Any]]:
    if message.role == "tool":
        result = {
            "tool_use_id": message.tool_call_id,
            "content": message.content,
            "is_error": message.is_error,
        }
        return [{"type": "tool_result", **result}]
    if not message.tool_calls:
        said = f"[{message.name}]: {message.content}" if message.name else message.content
        return "\n".join(filter(None, [*(f"[attached: {each.name}]" for each in message.attachments), said]))
    text = [{"type": "text", "text": message.content}] if message.content else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": parse_arguments(call.arguments) or {}}
        for call in message.tool_calls
    ]


def _write_meta(tx: Connection, path: Path, session_id: str, last_used: float) -> None:
    try:
        known = read_json_object(path)
    except ConfigError:
        return  # somebody's edit, and not ours to overwrite
    session, task = SESSIONS.get(tx, session_id), tasks.latest_of(tx, session_id)
    first = {"sessionId": session.id, "created": timestamp(session.created_at), "type": session.channel}
    first |= {} if known else {"madeBy": "umwelten"}
    user = {"userId": task.user_id} if task and task.user_id else {}
    latest = {"lastUsed": timestamp(last_used)}
    if task and not task.spec.call:
        model = ModelDetails.parse(tasks.model_of(task))
        latest |= {"provider": model.provider, "model": model.name}
    notes = {name: value for name, value in (session.notes or {}).items() if name == "nativeSessionRef"}
    notes |= {"agentId": task.spec.agent_id} if task and task.spec.agent_id else {}
    write_atomically(path, json.dumps(first | user | known | latest | notes, indent=2))
