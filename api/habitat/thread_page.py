"""A page of a session as the Shell shows it: what a user said, and each answer as one message of parts."""

import json
from collections.abc import Sequence

from sqlalchemy import Connection

from umwelten.api.habitat.ui_resources import as_contents
from umwelten.core.context import parse_arguments
from umwelten.core.events import TextEvent
from umwelten.core.messages import Message, ToolCall
from umwelten.core.store import artifacts, event_log, history, reports, steps
from umwelten.core.store.rows import MESSAGES, TASKS
from umwelten.core.store.tables import MessageRow, TaskRow
from umwelten.core.task import OPEN_STATES
from umwelten.habitat.artifacts import url_of
from umwelten.habitat.transcripts import IMPORTED
from umwelten.infra.json_types import Json
from umwelten.infra.times import timestamp

PAGE_ROWS = 50
# A page begins with a user's message, if there is one within so many rows before it.
REACH_ROWS = 200
TOOL_CHARS = 20_000


def page_of(tx: Connection, session_id: str, end: int, origin: str) -> tuple[int, list[Json]]:
    """Its first position, and its messages. What an unfinished Task has said is left to that Task's stream."""
    rows = _rows(tx, session_id, end)
    tasks = {each: TASKS.get(tx, each) for each in set(map(_task_id, rows)) if each}
    shown: list[Json] = []
    lasts: dict[str, Json] = {}
    waiting: list[tuple[str, Json]] = []
    for row in rows:
        message, task = row.message, tasks.get(row.task_id or "")
        if task and task.state in OPEN_STATES:
            continue
        if message.role == "tool":
            _give_result(waiting, message)
        elif message.role == "assistant":
            if not (shown and shown[-1]["role"] == "assistant" and shown[-1]["taskId"] == _task_id(row)):
                shown.append(_begun(row, "assistant", []))
            waiting = [(call.id, _tool_part(call)) for call in message.tool_calls]
            said = ({"kind": "reasoning", "text": message.reasoning}, {"kind": "text", "text": message.content})
            shown[-1]["parts"] += [each for each in said if (each["text"] or "").strip()]
            shown[-1]["parts"] += [part for _, part in waiting]
        elif message.role == "user" and not message.is_error:
            shown.append(_begun(row, "user", user_parts(message, row.position)))
        elif note := "Earlier messages were compacted for the model." if message.compaction else message.content:
            shown.append(_begun(row, "system", [{"kind": "notice", "text": note}]))
        if shown:
            shown[-1]["end"] = row.position + 1
            lasts |= {task.id: shown[-1]} if task else {}
    for task_id, last in lasts.items():
        if last["role"] != "assistant":
            after = last | {"id": f"{last['id']}-end", "role": "assistant", "parts": [], "position": last["end"] - 1}
            shown.insert(shown.index(last) + 1, last := after)
        last |= outcome_of(tx, tasks[task_id], last["parts"], origin)
    return rows[0].position if rows else 0, [each for each in shown if each["parts"]]


def user_parts(message: Message, position: int | None) -> list[Json]:
    files = [
        {"kind": "attachment", "name": each.name, "mediaType": each.media_type, "position": position, "index": index}
        for index, each in enumerate(message.attachments)
    ]
    return [*files, *([{"kind": "text", "text": message.content}] if message.content else [])]


def outcome_of(tx: Connection, task: TaskRow, parts: list[Json], origin: str) -> Json:
    """How a Task ended, what it published and what it cost."""
    parts = parts + [
        {"kind": "file", "name": each.name, "mediaType": each.media_type, "url": url_of(each.file, origin)}
        if each.file
        else {"kind": "resource", **as_contents(each)}
        for each in artifacts.of_task(tx, task.id)
    ]
    if task.state == "canceled":
        parts += [*_unfinished_text(tx, task.id), {"kind": "notice", "text": "Stopped."}]
    elif task.state == "failed":
        parts.append({"kind": "error", "text": task.error or "The Task failed."})
    spend = reports.spend_with_sub_agents(tx, steps.of_task(tx, task.id))
    seconds = (task.ended_at or task.created_at) - task.created_at
    usage = {"tokens": spend.usage.total, "costMicros": spend.cost and spend.cost.total_micros, "seconds": seconds}
    return {"parts": parts, "usage": usage}


def _rows(tx: Connection, session_id: str, end: int) -> Sequence[MessageRow]:
    def between(first: int, last: int) -> list[MessageRow]:
        place = MESSAGES.c.session_id == session_id, MESSAGES.c.position >= first, MESSAGES.c.position < last
        return list(MESSAGES.query(tx, MESSAGES.table.select().where(*place).order_by(MESSAGES.c.position)))

    rows = between(end - PAGE_ROWS, end)
    if not rows or rows[0].position == 0:
        return rows
    if not any(row.message.role == "user" for row in rows[: PAGE_ROWS // 2]):
        rows = between(end - PAGE_ROWS - REACH_ROWS, end - PAGE_ROWS) + rows
        users = [index for index, row in enumerate(rows[: -PAGE_ROWS // 2]) if row.message.role == "user"]
        return rows[users[-1] :] if users else rows[_first(rows, "assistant") :]
    return rows[_first(rows, "user") :]


def _first(rows: Sequence[MessageRow], role: str) -> int:
    return next((index for index, row in enumerate(rows) if row.message.role == role), 0)


def _task_id(row: MessageRow) -> str | None:
    return None if row.task_id == IMPORTED else row.task_id


def _begun(row: MessageRow, role: str, parts: list[Json]) -> Json:
    place = {"position": row.position, "end": row.position + 1, "taskId": _task_id(row)}
    return {"id": row.id, "role": role, "parts": parts, "time": timestamp(row.created_at), **place}


def _tool_part(call: ToolCall) -> Json:
    given = parse_arguments(call.arguments)
    is_whole = given is not None and len(json.dumps(given)) <= TOOL_CHARS
    return {"kind": "tool", "name": call.name, "input": given if is_whole else _cut(call.arguments)}


def _give_result(waiting: list[tuple[str, Json]], result: Message) -> None:
    for call_id, part in waiting:
        if call_id == result.tool_call_id and "output" not in part:
            part |= {"output": _cut(result.content), "isError": result.is_error}
            return


def _cut(text: str) -> str:
    return text if len(text) <= TOOL_CHARS else f"{text[:TOOL_CHARS]}\n… and {len(text) - TOOL_CHARS:,} more characters"


def _unfinished_text(tx: Connection, task_id: str) -> list[Json]:
    """What was being written when it was stopped. That is no message, but the person has read it."""
    text = ""
    for event in event_log.after(tx, task_id, 0):
        if isinstance(event, TextEvent):  # pieces may overlap, and each attempt begins at 0
            text = text[: event.offset] + event.text
    is_kept = any(each.content.strip() == text.strip() for each in history.of_task(tx, task_id))
    return [{"kind": "text", "text": text}] if text.strip() and not is_kept else []
