"""The tools that search history, read other tools' sessions, and learn from both."""

import asyncio
from typing import TYPE_CHECKING, Annotated

from pydantic import Field

from umwelten.core.budget import Budget
from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.tools.files import Count
from umwelten.habitat.tools.running import host_of, room_of, viewer_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.knowledge.knowledge import Knowledge
    from umwelten.sessions.reading import Transcript

Limit = Annotated[int, Field(ge=1, le=200)]
MESSAGE_CHARS = 1500
LESSONS = (
    "What is the most useful lesson of these sessions for later work on this project? "
    "Write it so that it stands alone. If there is none, reply with the one word NOTHING."
)


def _knowledge(context: ToolContext, project: str = "") -> "Knowledge":
    from umwelten.habitat.history import knowledge_for  # a turn that never looks back is spared this import

    return knowledge_for(host_of(context), viewer_of(context), project, room_of(context))


def _loaded(context: ToolContext, session_id: str, project: str = "") -> "Transcript":
    knowledge = _knowledge(context, project)
    return knowledge.history.load(knowledge.history.find(session_id, project=knowledge.project))


def _messages(transcript: "Transcript", offset: int | None, limit: int) -> Json:
    from umwelten.sessions.export import message_json

    chosen = transcript.messages[-limit:] if offset is None else transcript.messages[offset : offset + limit]
    return {"total": len(transcript.messages), "messages": [message_json(each, MESSAGE_CHARS) for each in chosen]}


@tool(effect="read")
def history_search(context: ToolContext, query: str, since: str = "", limit: Limit = 8) -> list[Json]:
    """Search earlier conversations for words or "a phrase". `since` is a day, or a time ago such as 7d."""
    from umwelten.sessions.export import hit_json

    hits = _knowledge(context).history.search(query, limit=limit + 1, since=since)
    others = [each for each in hits if each.session.id != f"habitat:{context.session_id}"]
    return [hit_json(each, is_brief=True) for each in others[:limit]]


@tool(effect="read")
def history_read(context: ToolContext, sessionId: str, offset: Count = 0, limit: Limit = 20) -> Json:
    """Read messages of a conversation that history_search found, from an index on."""
    return _messages(_loaded(context, sessionId), offset, limit)


@tool(effect="read")
def external_interactions_list(context: ToolContext, agentId: str = "", limit: Limit = 10) -> list[Json]:
    """List the latest sessions of Claude Code, Codex, Cursor and the like in a sub-agent's project, or in all."""
    from umwelten.sessions.export import session_json

    knowledge, shown = (
        _knowledge(context, agentId),
        ("id", "project", "title", "first_prompt", "branch", "ended", "messages"),
    )
    found = knowledge.history.sessions(project=knowledge.project if agentId else None)
    found = [each for each in found if each.source != "habitat"]
    return [{name: each[name] for name in shown} for each in map(session_json, found[:limit])]


@tool(effect="read")
def external_interactions_show(context: ToolContext, externalInteractionId: str, agentId: str = "") -> Json:
    """Sum up one such session, with its last messages."""
    from umwelten.sessions.export import session_json

    transcript = _loaded(context, externalInteractionId, agentId)
    return session_json(transcript.session) | {"last_messages": _messages(transcript, None, 2)["messages"]}


@tool(effect="read")
def external_interactions_stats(context: ToolContext, externalInteractionId: str, agentId: str = "") -> Json:
    """Count such a session's messages, tool calls, tokens and cost."""
    from umwelten.sessions.export import session_json

    found = session_json(_loaded(context, externalInteractionId, agentId).session, priced=True)
    return {name: found[name] for name in ("id", "messages", "prompts", "tools", "usage", "token_usage", "dollars")}


@tool(effect="read")
def external_interactions_messages(
    context: ToolContext, externalInteractionId: str, agentId: str = "", limit: Limit = 20, offset: Count | None = None
) -> Json:
    """Read such a session's last messages, or those from an index on."""
    return _messages(_loaded(context, externalInteractionId, agentId), offset, limit)


@tool(effect="idempotent")
async def knowledge_digest(
    context: ToolContext, project: str = "", limit: Limit = 50, budgetDollars: float | None = None
) -> str:
    """Digest a project's sessions whose digest is missing or stale. `project` is a sub-agent's id or a folder."""
    knowledge = await in_thread(lambda: _knowledge(context, project))
    if (run := await knowledge.unfinished_digests()) is None:
        own = await in_thread(lambda: [it for it in knowledge._own_sessions() if it.native_id != context.session_id])
        if not (plan := await knowledge.plan_digests(own, limit=limit)).sessions:
            return " ".join([f"All {plan.up_to_date} digests are up to date.", *plan.problems[:3]])
        run = await knowledge.start_digests(
            plan, budget=None if budgetDollars is None else Budget(dollars=budgetDollars)
        )
    try:
        ended = await run.wait(lambda now: context.progress(f"{now.done} of {now.total} sessions"))
    except asyncio.CancelledError:
        if context.canceled.is_set():
            await asyncio.shield(run.cancel())
        raise
    told = f"{ended.done} of {ended.total} sessions were digested."
    if cause := ended.stop_reason or next(iter(ended.failures.values()), None):
        raise ToolError(f"{told} The rest were not: {cause}")
    return told


@tool(effect="idempotent")
async def knowledge_reflect(
    context: ToolContext,
    question: str = LESSONS,
    project: str = "",
    since: str = "7d",
    limit: Limit = 10,
    target: str = "",
    budgetDollars: float | None = None,
) -> str:
    """Answer a question from a project's recent sessions, and leave the answer as a proposal for a person."""
    from umwelten.knowledge.reflection import is_nothing
    from umwelten.knowledge.targets import checked_target

    knowledge, chosen = await in_thread(lambda: _knowledge(context, project)), target and checked_target(target)
    own = await in_thread(lambda: [it for it in knowledge._own_sessions(since) if it.native_id != context.session_id])
    if not own:
        return f"There are no sessions since {since}."
    found = await knowledge.reflect(
        question, own[:limit], budget=None if budgetDollars is None else Budget(dollars=budgetDollars)
    )
    if is_nothing(found.answer) or not found.citations:
        return f"Nothing is proposed, since the answer cites no message: {found.answer}"
    if (proposal := await in_thread(lambda: knowledge.propose(found, chosen))) is None:
        return f"{found.answer}\n\nA person has decided on this already."
    return (
        f"{found.markdown}\n\nThis waits for a person: umwelten promote --proposal {proposal.id} -p {knowledge.project}"
    )


def history_tools(_: WorkDirectory) -> list[AnyTool]:
    return [history_search, history_read]


def external_tools(_: WorkDirectory) -> list[AnyTool]:
    return [
        external_interactions_list,
        external_interactions_show,
        external_interactions_stats,
        external_interactions_messages,
    ]


def knowledge_tools(_: WorkDirectory) -> list[AnyTool]:
    return [knowledge_digest, knowledge_reflect]
