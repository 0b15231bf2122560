"""A Habitat's sessions: those in the store, and those that so far exist only as transcripts."""

import contextlib
from pathlib import Path

from pydantic import JsonValue
from sqlalchemy import func, select

from umwelten.core.store.rows import MESSAGES, SESSIONS, TASKS
from umwelten.habitat.transcripts import timestamp
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import file_name_for
from umwelten.infra.json_files import read_json_object

PROMPT_CHARS = 120


def list_sessions(database: Database, folder: Path, limit: int, speaker: str | None) -> list[dict[str, JsonValue]]:
    """The latest first. With `speaker`, only those in which that user has spoken. This blocks."""
    last_used = func.max(MESSAGES.c.created_at)
    query = select(SESSIONS.c.id, SESSIONS.c.channel, last_used, func.count()).join(MESSAGES.table)
    if speaker is not None:
        query = query.where(SESSIONS.c.id.in_(select(TASKS.c.session_id).where(TASKS.c.user_id == speaker)))
    found: list[dict[str, JsonValue]] = []
    with database.transaction("read") as tx:
        rows = tx.execute(query.group_by(SESSIONS.c.id).order_by(last_used.desc())).all()
        for session_id, channel, used, count in rows[:limit]:
            prompt = one_line(MESSAGES.get(tx, session_id, 0).message.content, PROMPT_CHARS)
            facts = {"type": channel, "lastUsed": timestamp(used), "messages": count, "firstPrompt": prompt}
            found.append({"sessionId": session_id, **facts})
    stored = {file_name_for(row[0]) for row in rows}
    for file in folder.glob("*/transcript.jsonl") if speaker is None else ():
        if file.parent.name not in stored:
            meta = {}
            with contextlib.suppress(ConfigError):
                meta = read_json_object(file.with_name("meta.json"))
            used_at = str(meta.get("lastUsed") or timestamp(file.stat().st_mtime))
            found.append({"sessionId": file.parent.name, "type": meta.get("type"), "lastUsed": used_at})
    return sorted(found, key=lambda each: str(each["lastUsed"]), reverse=True)[:limit]
