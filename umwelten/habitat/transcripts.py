"""sessions/ID/: an appended copy of a session's messages, which is rebuilt from the store if it is deleted."""

import hashlib
import json
import os
import re
from pathlib import Path
from typing import IO, Any

from sqlalchemy import Connection

from umwelten.core.context import parse_arguments
from umwelten.core.messages import Message, well_formed
from umwelten.core.models.runner import ModelDetails
from umwelten.core.store import history
from umwelten.core.store.reports import moment
from umwelten.core.store.rows import SESSIONS, TASKS
from umwelten.core.store.tables import MessageRow, TaskRow
from umwelten.habitat.config import read_json_object
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import lock_file, write_atomically

BLOCK_BYTES = 2**16
MAX_FOLDER_BYTES = 200
# JSON allows these raw, but many readers take them for the end of a line.
_LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def session_folder(sessions: Path, session_id: str) -> Path:
    """An id is used as it is, unless it would name some other place."""
    name = re.sub(r"[/\\%]|^\.", lambda sign: f"%{ord(sign[0]):02X}", session_id)
    if len(name.encode()) > MAX_FOLDER_BYTES:
        name = f"{name[:40]}-{hashlib.sha256(session_id.encode()).hexdigest()[:16]}"
    return sessions / name


def copy_session(database: Database, sessions: Path, task_id: str) -> None:
    """Append the messages that the transcript lacks. Its last line says how far it has got."""
    with database.transaction("read") as tx:
        task = TASKS.get(tx, task_id)
    folder = session_folder(sessions, task.session_id)
    # The lock comes before the transaction, so that the store we see has whatever the last writer copied.
    with lock_file(folder / "transcript.jsonl") as file, database.transaction("read") as tx:
        last_id = _last_id(file)
        copied = history.position_of(tx, task.session_id, last_id) if last_id else None
        rows = history.rows_from(tx, task.session_id, 0 if copied is None else copied + 1)
        if rows:
            separator = "\n" if file.seek(0, os.SEEK_END) else ""  # the format has no final newline
            file.write((separator + "\n".join(map(_line, rows))).encode())
            file.flush()
            _write_meta(tx, folder / "meta.json", task, rows[-1].created_at)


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
        return message.content
    text = [{"type": "text", "text": message.content}] if message.content else []
    return text + [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": parse_arguments(call.arguments) or {}}
        for call in message.tool_calls
    ]


def _write_meta(tx: Connection, path: Path, task: TaskRow, last_used: float) -> None:
    try:
        known = read_json_object(path)
    except ConfigError:
        return  # somebody's edit, and not ours to overwrite
    session, model = SESSIONS.get(tx, task.session_id), ModelDetails.parse(task.spec.model)
    first = {"sessionId": session.id, "created": _timestamp(session.created_at), "type": session.channel}
    user = {"userId": task.user_id} if task.user_id else {}
    latest = {"lastUsed": _timestamp(last_used), "provider": model.provider, "model": model.name}
    write_atomically(path, json.dumps(first | user | known | latest, indent=2))


def _timestamp(seconds: float) -> str:
    return moment(seconds).isoformat(timespec="milliseconds").replace("+00:00", "Z")
