"""sessions/ID/: an appended copy of a session's messages, which is rebuilt from the store if it is deleted."""

import json
import os
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Connection

from umwelten.core.context import parse_arguments
from umwelten.core.messages import Message, well_formed
from umwelten.core.models.runner import ModelDetails
from umwelten.core.store import history, tasks
from umwelten.core.store.reports import moment
from umwelten.core.store.rows import SESSIONS
from umwelten.core.store.tables import MessageRow
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import file_name_for, lock_file, write_atomically
from umwelten.infra.json_files import read_json_object

BLOCK_BYTES = 2**16
IMPORTED = "imported"
"""Stands for the Task of a message that came out of the transcript, and so is in it already."""
# JSON allows these raw, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def copy_session(database: Database, sessions: Path, session_id: str) -> None:
    """Append the messages that the transcript lacks. Its last line says how far it has got."""
    folder = sessions / file_name_for(session_id)
    # The lock comes before the transaction, so that the store we see has whatever the last writer copied.
    with lock_file(folder / "transcript.jsonl") as file, database.transaction("read") as tx:
        last_id = _last_id(file)
        copied = history.position_of(tx, session_id, last_id) if last_id else None
        rows = history.rows_from(tx, session_id, 0 if copied is None else copied + 1)
        is_new = file.seek(0, os.SEEK_END) == 0
        if rows := [row for row in rows if row.message.role != "system" and (is_new or row.task_id != IMPORTED)]:
            separator = "" if is_new else "\n"  # the format has no final newline
            file.write((separator + "\n".join(map(_line, rows))).encode())
            file.flush()
            _write_meta(tx, folder / "meta.json", session_id, rows[-1].created_at)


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


def _line(row: MessageRow) -> str:
    role = "assistant" if row.message.role == "assistant" else "user"
    message = {"role": role, "content": _content(row.message)}
    entry = {"type": role, "uuid": row.id, "timestamp": _timestamp(row.created_at), "message": message}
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
    first = {"sessionId": session.id, "created": _timestamp(session.created_at), "type": session.channel}
    user = {"userId": task.user_id} if task and task.user_id else {}
    latest = {"lastUsed": _timestamp(last_used)}
    if task:
        model = ModelDetails.parse(tasks.model_of(task))
        latest |= {"provider": model.provider, "model": model.name}
    write_atomically(path, json.dumps(first | user | known | latest, indent=2))


def _timestamp(seconds: float) -> str:
    return moment(seconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")
