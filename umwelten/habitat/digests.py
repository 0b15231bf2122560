"""What is known about a Habitat's sessions: their beats, their digests and what was learned in them."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, get_args
from urllib.parse import quote

from pydantic import BaseModel, JsonValue

from umwelten.core.interaction import Interaction
from umwelten.core.stimulus import Stimulus
from umwelten.core.store import history
from umwelten.core.store.tables import MessageRow
from umwelten.core.store.visibility import Viewer
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.routing import Route
from umwelten.habitat.session_list import PREVIEW_CHARS, LearningKind, learnings_in
from umwelten.habitat.transcripts import timestamp
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import MAX_NAME_BYTES, file_name_for, write_atomically
from umwelten.infra.json_files import read_json_object
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

MESSAGE_CHARS = 2000
READ_CHARS = 100_000
Json = dict[str, Any]


class Analysis(BaseModel):
    summary: str
    topics: list[str]
    keyLearnings: list[str]
    successIndicators: Literal["yes", "partial", "no", "unclear"]


def beats_of(rows: Sequence[MessageRow]) -> list[Json]:
    starts = [number for number, row in enumerate(rows) if row.message.role == "user"]
    found = []
    for index, (start, end) in enumerate(zip(starts, [*starts[1:], len(rows)], strict=False)):
        messages = [row.message for row in rows[start:end]]
        asked, answered = (
            one_line(masked(each.content), PREVIEW_CHARS) for each in (messages[0], history.answer_of(messages))
        )
        tools = [call.name for message in messages for call in message.tool_calls]
        found.append(
            {
                "index": index,
                "time": timestamp(rows[start].created_at),
                "user": asked,
                "assistant": answered,
                "tools": tools,
            }
        )
    return found


def as_text(rows: Sequence[MessageRow]) -> str:
    """For a model to read. A long message is cut, and so is the beginning of a long session."""
    said = ((row.message, [f"{call.name} {call.arguments}" for call in row.message.tool_calls]) for row in rows)
    lines = (
        f"{message.role}: {one_line(' '.join([message.content, *calls]), MESSAGE_CHARS)}" for message, calls in said
    )
    return "<conversation>\n" + masked("\n".join(lines))[-READ_CHARS:] + "\n</conversation>"


async def reader(habitat: Habitat, session_id: str, viewer: Viewer) -> Interaction:
    """A conversation on the Habitat's model that has no persona and no tools."""
    chat = await habitat._converse(session_id, viewer.user_id, "reading", Route, viewer.is_operator)
    chat.stimulus = Stimulus(role="careful reader", objective="answer from the conversation that you are given")
    return chat


async def make_digest(directory: WorkDirectory, chat: Interaction, session_id: str, rows: Sequence[MessageRow]) -> Json:
    found = (await chat.generate_object(Analysis, f"{as_text(rows)}\n\nSum this conversation up.")).object
    digest = {
        "sessionId": session_id,
        "projectPath": str(directory.root),
        "source": "habitat",
        "digestedAt": timestamp(None),
    }
    whole: Json = digest | {"overallSummary": found.summary, "allFacts": found.keyLearnings, "beats": beats_of(rows)}
    whole = masked(whole | {"analysis": found.model_dump()})

    def keep() -> None:
        (path := _digest_file(directory, session_id)).parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, json.dumps(whole, indent=2))

    await in_thread(keep)
    return whole


def read_digest(directory: WorkDirectory, session_id: str) -> Json:
    return masked(read_json_object(_digest_file(directory, session_id)))


def search_knowledge(directory: WorkDirectory, sessions: Collection[str] | None, words: str, kind: str) -> list[Json]:
    """The newest first. With `sessions`, only what comes from those."""
    wanted = words.casefold().split()
    found = [
        masked(each)
        for each in _knowledge(directory, sessions)
        if kind in ("", each["kind"]) and all(word in str(each["text"]).casefold() for word in wanted)
    ]
    return sorted(found, key=lambda each: str(each["createdAt"]), reverse=True)


def _knowledge(directory: WorkDirectory, sessions: Collection[str] | None) -> Iterator[Json]:
    folders = None if sessions is None else {file_name_for(each) for each in sessions}
    for kind in get_args(LearningKind):
        for file in directory.sessions.glob(f"*/{kind}.jsonl"):
            for row in learnings_in(file) if folders is None or file.parent.name in folders else ():
                if isinstance(row, dict):
                    yield _entry(file.parent.name, kind, row.get("payload"), row.get("createdAt"))
    for file in _digest_file(directory, "any").parent.glob("*.json"):
        with contextlib.suppress(ConfigError):
            digest = read_json_object(file)
            session_id, facts = str(digest.get("sessionId")), digest.get("allFacts")
            for fact in facts if isinstance(facts, list) and (sessions is None or session_id in sessions) else ():
                yield _entry(session_id, "facts", fact, digest.get("digestedAt"))


def _entry(session_id: str, kind: str, payload: JsonValue, made: JsonValue) -> Json:
    text = payload if isinstance(payload, str) else json.dumps(payload, ensure_ascii=False)
    return {"sessionId": session_id, "kind": kind, "text": text, "createdAt": made}


def _digest_file(directory: WorkDirectory, session_id: str) -> Path:
    name = quote(session_id, safe="!*'()")
    name = name if len(name) <= MAX_NAME_BYTES else file_name_for(name)
    return directory.root / ".umwelten" / "digests" / "sessions" / f"{name}.json"
