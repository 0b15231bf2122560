"""The `sessions_*` tools. An operator sees every session, and anybody else those that they have spoken in."""

import uuid
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from pydantic import Field, JsonValue

from umwelten.core.errors import ToolError
from umwelten.core.response import Spend
from umwelten.core.store import history, reports
from umwelten.core.store.tables import MessageRow
from umwelten.core.store.visibility import has_session
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.importing import import_session
from umwelten.habitat.session_list import (
    PREVIEW_CHARS,
    list_sessions,
    message_entry,
    session_summary,
)
from umwelten.habitat.tools.confinement import is_private
from umwelten.habitat.tools.files import Count, explained, read_lines
from umwelten.habitat.tools.running import host_of, room_of, viewer_of
from umwelten.habitat.transcripts import summarise_session
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.files import file_name_for
from umwelten.knowledge.kinds import KINDS, LearningKind

Limit = Annotated[int, Field(ge=1)]


def session_tools(directory: WorkDirectory) -> list[AnyTool]:
    def opened(context: ToolContext, given: str) -> tuple[str, Path, Sequence[MessageRow]]:
        """The id, folder and messages of a session. By default it is the caller's."""
        session_id, database = given or context.session_id, host_of(context).database
        if session_id != context.session_id and room_of(context) not in (None, session_id):
            raise ToolError("Others can read this conversation, so no other one can be opened from it")
        if context.is_operator:
            import_session(database, directory.sessions, session_id, "imported")
        with database.transaction("read") as tx:
            is_theirs = has_session(tx, viewer_of(context), session_id)
            rows = history.rows_from(tx, session_id, 0) if is_theirs or session_id == context.session_id else ()
        if not rows:
            raise ToolError(f'There is no session "{one_line(session_id, 80)}"; sessions_list names them')
        return session_id, directory.sessions / file_name_for(session_id), rows

    @tool(effect="read")
    def sessions_list(context: ToolContext, limit: Limit = 20) -> list[dict[str, JsonValue]]:
        """List this Habitat's conversations, the latest first."""
        found, room = (
            list_sessions(host_of(context).database, directory.sessions, limit, viewer_of(context))[0],
            room_of(context),
        )
        return [each for each in found if room in (None, each["sessionId"])]

    @tool(effect="read")
    def sessions_show(context: ToolContext, sessionId: str = "") -> dict[str, object]:
        """Sum up a conversation, by default this one."""
        session_id, folder, rows = opened(context, sessionId)
        files = sorted(str(each.relative_to(folder)) for each in folder.glob("**/*") if each.is_file())
        return session_summary(session_id, rows) | {"files": files[:100]}

    @tool(effect="read")
    def sessions_stats(context: ToolContext, sessionId: str = "") -> dict[str, object]:
        """Count a conversation's messages, tool calls, tokens and cost."""
        session_id, _, rows = opened(context, sessionId)
        with host_of(context).database.transaction("read") as tx:
            tasks = reports.newest(tx, None, session_id)
        spend = sum((Spend(usage=task.token_usage, cost=task.cost) for task in tasks), Spend())
        return {
            "messages": Counter(row.message.role for row in rows),
            "toolCalls": Counter(call.name for row in rows for call in row.message.tool_calls),
            "tasks": Counter(task.state for task in tasks),
            "tokens": spend.usage.total if tasks else None,
            "dollars": spend.cost.total_cost if tasks and spend.cost else None,
        }

    @tool(effect="read")
    def sessions_messages(context: ToolContext, sessionId: str = "", limit: Limit = 50) -> list[dict[str, object]]:
        """Read the last messages of a conversation, each shortened."""
        return [message_entry(row, PREVIEW_CHARS) for row in opened(context, sessionId)[2][-limit:]]

    @tool(effect="read")
    def sessions_inspect(context: ToolContext, messageIndexOrUuid: int | str, sessionId: str = "") -> dict[str, object]:
        """Read one message of a conversation in full."""
        rows = opened(context, sessionId)[2]
        if found := next((row for row in rows if str(messageIndexOrUuid) in (row.id, str(row.position))), None):
            return message_entry(found, None)
        raise ToolError(f"There is no such message; the indexes go from 0 to {len(rows) - 1}")

    @tool(effect="read")
    def sessions_read_file(
        context: ToolContext, path: str, sessionId: str = "", offset: Count = 0, limit: Count = 0
    ) -> str:
        """Read a text file in a conversation's folder."""
        folder = opened(context, sessionId)[1].resolve()
        with explained(path):
            if not (file := (folder / path).resolve()).is_relative_to(folder) or is_private(directory, file):
                raise ToolError(f"{path} is outside the session's folder")
            return read_lines(file, path, offset, limit)

    @tool(effect="idempotent")
    def sessions_learnings_append(
        context: ToolContext, kind: LearningKind, payload: JsonValue, sessionId: str = "", provenance: JsonValue = None
    ) -> dict[str, str]:
        """Note down something that was learned in a conversation."""
        from umwelten.knowledge.learnings import append_learning

        row_id = str(uuid.uuid5(uuid.NAMESPACE_OID, context.idempotency_key))
        append_learning(opened(context, sessionId)[1], kind, payload, row_id, provenance)
        return {"id": row_id}

    @tool(effect="read")
    def sessions_learnings_read(
        context: ToolContext, sessionId: str = "", kind: LearningKind | None = None, limitPerKind: Limit = 50
    ) -> dict[str, object]:
        """Read what was learned in a conversation."""
        from umwelten.knowledge.learnings import learnings_in

        folder = opened(context, sessionId)[1]
        return {each: learnings_in(folder / f"{each}.jsonl")[-limitPerKind:] for each in ([kind] if kind else KINDS)}

    @tool
    def sessions_transcript_compact(
        context: ToolContext,
        summary: Annotated[str, Field(min_length=1)],
        sessionId: str = "",
        runId: str | None = None,
        learningCounts: dict[str, int] | None = None,
    ) -> str:
        """Have a summary stand for a conversation's finished turns from now on. No message is deleted."""
        host, session_id = host_of(context), opened(context, sessionId)[0]
        marker: dict[str, JsonValue] = {"runId": runId or str(uuid.uuid4())}
        marker |= {} if learningCounts is None else {"learningCounts": dict(learningCounts)}
        start = summarise_session(host.database, directory.sessions, session_id, summary, marker)
        return f"The summary stands for the first {start} messages of {session_id}, from its next turn on."

    return [
        *(sessions_list, sessions_show, sessions_stats, sessions_messages, sessions_inspect, sessions_read_file),
        *(sessions_learnings_append, sessions_learnings_read, sessions_transcript_compact),
    ]
