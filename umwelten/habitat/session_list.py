"""A Habitat's sessions: those in the store, and those that so far exist only as transcripts."""

import contextlib
from collections.abc import Sequence
from pathlib import Path

from pydantic import JsonValue
from sqlalchemy import func, select

from umwelten.core.store import history
from umwelten.core.store.rows import MESSAGES, SESSIONS
from umwelten.core.store.tables import MessageRow
from umwelten.core.store.visibility import Viewer
from umwelten.core.task import READING
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.json_files import read_json_object
from umwelten.infra.masking import masked
from umwelten.infra.times import timestamp

PREVIEW_CHARS = 500
PROMPT_CHARS = 120
LONE_CALL = "mcp-call"
"""The channel of a tool call from an MCP client. Each has a session, which is no conversation."""


def list_sessions(
    database: Database, folder: Path, limit: int, viewer: Viewer
) -> tuple[list[dict[str, JsonValue]], int]:
    """The latest that the viewer may see, and how many there are in all. This blocks."""
    last_used = func.max(MESSAGES.c.created_at)
    query = select(SESSIONS.c.id, SESSIONS.c.channel, last_used, func.count()).join(MESSAGES.table)
    query = query.where(~SESSIONS.c.id.startswith(f"{LONE_CALL}-"), SESSIONS.c.channel != READING)
    if not viewer.is_operator:
        query = query.where(SESSIONS.c.id.in_(viewer.sessions()))
    found: list[dict[str, JsonValue]] = []
    with database.transaction("read") as tx:
        rows = tx.execute(query.group_by(SESSIONS.c.id).order_by(last_used.desc())).all()
        for session_id, channel, used, count in rows[:limit]:
            prompt = one_line(masked(MESSAGES.get(tx, session_id, 0).message.content), PROMPT_CHARS)
            facts = {"type": channel, "lastUsed": timestamp(used), "messages": count, "firstPrompt": prompt}
            found.append({"sessionId": session_id, **facts})
    stored = {file_name_for(row[0]) for row in rows}
    for file in folder.glob("*/transcript.jsonl") if viewer.is_operator else ():
        if file.parent.name not in stored and file.stat().st_size:
            meta = {}
            with contextlib.suppress(ConfigError):
                meta = read_json_object(file.with_name("meta.json"))
            used_at = str(meta.get("lastUsed") or timestamp(file.stat().st_mtime))
            found.append({"sessionId": file.parent.name, "type": meta.get("type"), "lastUsed": used_at})
    return sorted(found, key=lambda each: str(each["lastUsed"]), reverse=True)[:limit], len(found) + len(rows[limit:])


def session_summary(session_id: str, rows: Sequence[MessageRow]) -> dict[str, object]:
    said = [row.message.content for row in rows if row.message.role == "user"]
    return {
        "sessionId": session_id,
        "created": timestamp(rows[0].created_at),
        "lastUsed": timestamp(rows[-1].created_at),
        "messages": len(rows),
        "firstPrompt": one_line(masked(said[0]), PREVIEW_CHARS) if said else None,
        "lastAnswer": one_line(masked(history.answer_of([row.message for row in rows]).content), PREVIEW_CHARS),
    }


def message_entry(row: MessageRow, most_chars: int | None) -> dict[str, object]:
    message = row.message
    found: dict[str, object] = {"index": row.position, "uuid": row.id, "time": timestamp(row.created_at)}
    found |= {"role": message.role, "content": masked(message.content)[:most_chars]}
    calls = [{"name": call.name, "arguments": masked(call.arguments)[:most_chars]} for call in message.tool_calls]
    return found | ({"toolCalls": calls} if calls else {}) | ({"isError": True} if message.is_error else {})
