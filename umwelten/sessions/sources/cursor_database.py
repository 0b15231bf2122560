"""Cursor's state.vscdb files: each workspace's lists its chats, and the global one holds their messages."""

import contextlib
import json
import sqlite3
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from umwelten.core.messages import well_formed, well_formed_json
from umwelten.core.response import TokenUsage
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_files import read_json_object
from umwelten.sessions.blocks import continues, joined
from umwelten.sessions.lines import MISSHAPEN, NOT_JSON, Record, json_text, moment, number, parsed, string
from umwelten.sessions.read_only import read_only
from umwelten.sessions.records import SourceCall, SourceMessage, SourceSession
from umwelten.sessions.source import SessionFile, entries, present

FILE_NAME = "state.vscdb"
PROMPTS = "aiService.prompts"
_USER = 1
# By a range, which uses the table's index as LIKE would not.
_UNDER = "FROM cursorDiskKV WHERE key > ?1 || ':' AND key < ?1 || ';'"


def stamp_of(root: Path) -> str:
    folders = [f"{root}/globalStorage", *(each.path for each in entries(root / "workspaceStorage"))]
    return repr([present(f"{folder}/{FILE_NAME}{ending}") for folder in folders for ending in ("", "-wal")])


def find(root: Path) -> Iterator[SessionFile]:
    """A key is the chat's id, then its project. A database that cannot be opened stands for itself, to be reported."""
    projects: dict[str, str] = {}
    without_chats: dict[SessionFile, set[str]] = {}
    for workspace in entries(root / "workspaceStorage"):
        for file in present(f"{workspace.path}/{FILE_NAME}"):
            project, chats = _project_of(Path(workspace.path)), set[str]()
            with contextlib.suppress(OSError), read_only(file.path) as database:
                listed = _value(database, "ItemTable", "composer.composerData")
                with contextlib.suppress(*MISSHAPEN):
                    chats = {string(each["composerId"]) for each in listed["allComposers"]}
            projects |= dict.fromkeys(chats, project)
            without_chats[file._replace(key=f"{PROMPTS} {project}")] = chats
    found = set()
    for file in present(f"{root}/globalStorage/{FILE_NAME}"):
        with read_only(file.path) as database:
            listing = f"SELECT CAST(key AS TEXT), CAST(value AS BLOB) {_UNDER}"
            for key, value in database.execute(listing, ["composerData"]) if _has(database, "cursorDiskKV") else ():
                found.add(chat := key.partition(":")[2])
                bubbles = database.execute(f"SELECT count(*), max(rowid) {_UNDER}", [f"bubbleId:{chat}"]).fetchone()
                yield SessionFile(
                    file.path, f"{zlib.crc32(value or b'')}:{bubbles}", f"{chat} {projects.get(chat, '')}"
                )
    # The list of prompts repeats what the chats have, so it serves only where there are none.
    yield from (file for file, chats in without_chats.items() if not chats & found)


def read(session: SourceSession) -> Iterator[SourceMessage]:
    chat, _, project = session.key.partition(" ")
    session.project = project or None
    with read_only(session.path) as database:
        if chat == PROMPTS:
            session.native_id = f"prompts-{Path(session.path).parent.name}"
            prompts = _value(database, "ItemTable", PROMPTS, session)
            found = prompts if isinstance(prompts, list) else []
            yield from parsed(found, session, lambda each: [SourceMessage("user", each["text"].strip())])
            return
        session.native_id = chat
        if isinstance(composer := _value(database, "cursorDiskKV", f"composerData:{chat}", session), dict):
            session.title = string(composer.get("name"))
            session.started, session.ended = moment(composer.get("createdAt")), moment(composer.get("lastUpdatedAt"))
            bubbles = parsed([composer], session, lambda _: _headers(composer))
            yield from joined(
                parsed(bubbles, session, lambda each: _bubble(database, session, composer, each)), continues
            )


def _headers(composer: Record) -> list[Record]:
    """Early versions keep the bubbles themselves in the chat."""
    return list(composer.get("fullConversationHeadersOnly") or composer.get("conversation") or ())


def _bubble(
    database: sqlite3.Connection, session: SourceSession, composer: Record, header: Record
) -> Iterator[SourceMessage]:
    key = f"bubbleId:{session.native_id}:{header.get('bubbleId')}"
    stored = _value(database, "cursorDiskKV", key) or {}
    if not stored and not {"text", "richText"} & header.keys():
        session.add_problem("message that is listed and cannot be read")
    bubble = header | stored
    text, time = (
        string(bubble.get("text")).strip() or _rich_text(bubble.get("richText")),
        moment(bubble.get("createdAt")),
    )
    if bubble["type"] == _USER:
        yield from [SourceMessage("user", text, time, id=string(header.get("bubbleId")))] if text else ()
        return
    model = string((bubble.get("modelInfo") or composer.get("modelConfig") or {}).get("modelName"))
    counts, used = bubble.get("tokenCount") or {}, bubble.get("toolFormerData") or {}
    prompt, completion = number(counts.get("inputTokens")), number(counts.get("outputTokens"))
    session.add_usage(model, TokenUsage(prompt_tokens=prompt, completion_tokens=completion))
    reply = SourceMessage("assistant", text, time, string((bubble.get("thinking") or {}).get("text")), model=model)
    call_id = string(used.get("toolCallId"))
    if used.get("name"):
        reply.calls.append(
            SourceCall(string(used["name"]), json_text(used.get("rawArgs") or used.get("params")), call_id)
        )
    if reply.text or reply.reasoning or reply.calls:
        yield reply
    if reply.calls and (result := used.get("result") or used.get("error")):
        yield SourceMessage("tool", json_text(result), time, call_id=call_id, is_error=used.get("status") == "error")


def _rich_text(tree: object) -> str:
    """The editor's own tree of paragraphs and mentions."""

    def words(node: Record) -> str:
        inside = string(node.get("text")) + "".join(map(words, node.get("children") or ()))
        return inside + "\n" * (node.get("type") in ("paragraph", "linebreak", "listitem", "code"))

    found = _parse(tree) if isinstance(tree, str) and tree.startswith("{") else tree
    return words(found.get("root", found)).strip() if isinstance(found, dict) else string(found)


def _has(database: sqlite3.Connection, table: str) -> bool:
    return database.execute("SELECT 1 FROM sqlite_master WHERE name = ?", [table]).fetchone() is not None


def _value(database: sqlite3.Connection, table: str, key: str, session: SourceSession | None = None) -> Any:
    query = f"SELECT CAST(value AS BLOB) FROM {table} WHERE key = ?"
    row = database.execute(query, [key]).fetchone() if _has(database, table) else None
    try:
        return _parse(row[0].decode(errors="replace")) if row and row[0] else None
    except (ValueError, RecursionError):
        if session:
            session.add_problem(NOT_JSON)
        return None


def _parse(text: str) -> Any:
    found = json.loads(text)
    return well_formed_json(found) if "\\ud" in text.lower() else found


def _project_of(workspace: Path) -> str:
    try:
        folder = string(read_json_object(workspace / "workspace.json").get("folder"))
        return well_formed(unquote(urlsplit(folder).path))
    except (ConfigError, ValueError):
        return ""
