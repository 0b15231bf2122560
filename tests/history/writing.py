"""History files as each tool writes them."""

import contextlib
import json
import sqlite3
import uuid
from datetime import UTC, datetime, timedelta

KEY = "sk-ant-api03-" + "Zx9" * 12


def lines(path, *records, end="\n"):
    path.parent.mkdir(parents=True, exist_ok=True)
    encoded = (each if isinstance(each, bytes) else json.dumps(each, ensure_ascii=False).encode() for each in records)
    path.write_bytes(b"\n".join(encoded) + end.encode())
    return path


def days_ago(days):
    return (datetime.now(UTC) - timedelta(days)).isoformat()


def said(role, content, *, cwd="/code/shop", days=1, reply=None, **fields):
    message = {"role": role, "content": content} | (reply or {})
    return {
        "type": role,
        "uuid": str(uuid.uuid4()),
        "cwd": str(cwd),
        "timestamp": days_ago(days),
        "message": message,
        **fields,
    }


def use(name, call_id, **arguments):
    return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}


def result(call_id, content, **fields):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, **fields}


def claude_file(home, name):
    return home / ".claude" / "projects" / "-code-shop" / f"{name}.jsonl"


def claude(home, name, *texts, **fields):
    """The person and the agent take turns. A list is a message's blocks."""
    records = (said(("user", "assistant")[place % 2], text, **fields) for place, text in enumerate(texts))
    return lines(claude_file(home, name), *records)


def rollout(kind, **payload):
    return {"timestamp": days_ago(2), "type": kind, "payload": payload}


def item(role, *texts):
    return rollout(
        "response_item", type="message", role=role, content=[{"type": "input_text", "text": it} for it in texts]
    )


def codex(home, session_id, *records, cwd="/code/shop", folder="sessions/2026/03/01"):
    path = home / ".codex" / folder / f"rollout-2026-03-01T10-00-00-{session_id}.jsonl"
    return lines(path, rollout("session_meta", id=session_id, cwd=str(cwd), git={"branch": "main"}), *records)


def entry(entry_id, parent, role, text, **fields):
    message = {"role": role, "content": [{"type": "text", "text": text}], **fields}
    return {"type": "message", "id": entry_id, "parentId": parent, "timestamp": days_ago(3), "message": message}


def pi(folder, session_id, *records, cwd="/code/shop"):
    header = {"type": "session", "version": 3, "id": session_id, "timestamp": days_ago(3), "cwd": str(cwd)}
    return lines(folder / f"2026-03-01_{session_id}.jsonl", header, *records)


def vscdb(path, table, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        for name in ("ItemTable", "cursorDiskKV"):
            database.execute(f"CREATE TABLE IF NOT EXISTS {name} (key TEXT UNIQUE ON CONFLICT REPLACE, value BLOB)")
        rows = [(key, value if isinstance(value, str) else json.dumps(value)) for key, value in values.items()]
        database.executemany(f"INSERT INTO {table} VALUES (?, ?)", rows)
    return path


def cursor(home, chat, *bubbles, folder="file:///code/my%20shop"):
    """Gives the global database. The bubbles' keys sort against their order."""
    user = home / ".config" / "Cursor" / "User"
    workspace = user / "workspaceStorage" / "a1"
    listed = {
        "composer.composerData": {"allComposers": [{"composerId": chat}]},
        "aiService.prompts": [{"text": "a repeat"}],
    }
    vscdb(workspace / "state.vscdb", "ItemTable", listed)
    (workspace / "workspace.json").write_text(json.dumps({"folder": folder}))
    named = {f"b{99 - place}": each for place, each in enumerate(bubbles)}
    headers = [{"bubbleId": name, "type": each["type"]} for name, each in named.items()]
    composer = {"name": "Cart totals", "createdAt": 1772359200000, "lastUpdatedAt": 1772362800000}
    values = {f"composerData:{chat}": composer | {"fullConversationHeadersOnly": headers}}
    values |= {f"bubbleId:{chat}:{name}": each for name, each in named.items()}
    return vscdb(user / "globalStorage" / "state.vscdb", "cursorDiskKV", values)


def shape(transcript):
    """Each message as role and text, with its calls or the tool that it answers."""
    return [
        (each.role, each.text, *([each.tool] if each.role == "tool" else [call.name for call in each.calls]))
        for each in transcript.messages
    ]
