"""Taking a session that exists only as transcripts into the store. Nothing in its files is lost."""

import contextlib
import json
import logging
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from umwelten.core.messages import SUMMARY_HEADING, Compaction, Message, ToolCall, well_formed_json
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
    live = folder / "transcript.jsonl"
    # Frozen segments are named by the time at which they were compacted.
    files = [file for file in (*sorted(folder.glob("transcript.*.jsonl")), live) if file.is_file()]
    if not files:
        return
    with database.transaction("read") as tx:
        if SESSIONS.find(tx, session_id):
            return
    with contextlib.suppress(ConfigError):
        began_in = read_json_object(folder / "meta.json").get("type")
        channel = began_in if isinstance(began_in, str) and began_in.isprintable() and began_in else channel
    rows: list[dict[str, Any]] = []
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
            entry = well_formed_json(json.loads(line)) if line.strip() else {}
            rows.extend(_rows(entry, len(rows)))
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


def _rows(entry: dict[str, Any], position: int) -> list[dict[str, Any]]:
    from umwelten.sessions.lines import moment  # a Habitat that imports nothing is spared these

    line_id = entry["uuid"] if str(entry.get("uuid", "\0")).isprintable() else uuid.uuid4()
    written = moment(entry.get("timestamp") or entry.get("createdAt"))
    facts = {"id": str(line_id), "created_at": written.timestamp() if written else time.time()}
    return [facts | {"message": each} for each in _messages(entry, position)]


def _messages(entry: dict[str, Any], position: int) -> Iterator[Message]:
    from umwelten.sessions.blocks import messages_in

    if entry.get("type") == "umwelten_compaction":
        record = Compaction(strategy="imported", start=position, summary=entry["summary"], covered=position)
        yield Message(role="system", content=f"{SUMMARY_HEADING}\n{record.summary}", compaction=record)
    elif entry.get("type") in ("user", "assistant"):
        for said in messages_in(entry["type"], entry["message"]["content"], None, clean=lambda text: text):
            if not all(call.id and call.name for call in said.calls) or (said.role == "tool" and not said.call_id):
                raise ValueError("a model cannot be sent a call or a result that lacks its id")
            calls = tuple(ToolCall(id=it.id, name=it.name, arguments=it.arguments or "{}") for it in said.calls)
            if said.role == "tool":
                yield Message(role="tool", content=said.text, tool_call_id=said.call_id, is_error=said.is_error)
            elif said.text or calls:
                yield Message(role=said.role, content=said.text, reasoning=said.reasoning or None, tool_calls=calls)
