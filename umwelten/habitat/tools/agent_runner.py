"""The tools that look at a sub-agent's project, and put the sub-agent to work."""

import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, JsonValue

from umwelten.core.delegate import Delegate
from umwelten.core.dialogue.dialogue import Dialogue, Participant
from umwelten.core.errors import ToolError
from umwelten.core.models.providers import EMBEDDED
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.agents import logs, roster
from umwelten.habitat.agents.briefing import SCRIPT_BYTES, beginning_of
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.importing import import_session
from umwelten.habitat.runtimes.running import request_for, run_in
from umwelten.habitat.tools.agent_management import summary_of
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.tools.remote_agents import ask_remote
from umwelten.habitat.tools.running import host_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.threads import in_thread


def agent_runner_tools(directory: WorkDirectory) -> list[AnyTool]:
    def named(context: ToolContext, agent_id: str) -> AgentEntry:
        scope = scope_of(directory, context, agent_id)
        return scope.agent or roster.find_agent(scope.config, agent_id)

    @tool(effect="read")
    def agent_status(context: ToolContext, agentId: str = "") -> dict[str, object]:
        """Show a sub-agent's status file, newest logs, commands and secrets."""
        agent = named(context, agentId)
        project, secrets = roster.project_of(directory, agent), roster.secrets_of(directory, agent)
        status = summary_of(directory, agent) | {"exists": project.is_dir(), "commands": dict(agent.commands)}
        if agent.status_file:
            file = project / Path(agent.status_file).expanduser()
            within = Path("/") if logs.leaves_project(agent.status_file) else project
            content = beginning_of(directory, file, within, SCRIPT_BYTES * 4)
            found = {"error": "it is missing or cannot be read"} if content is None else {"content": content}
            status["statusFile"] = {"path": agent.status_file, **found}
        recent = logs.log_files(directory, agent)[: logs.LISTED_FILES] if project.is_dir() else []
        status["recentLogs"] = [each.describe() for each in recent]
        status["secrets"] = [
            {"name": name, "isSet": name in secrets} for name in sorted({*agent.secret_names, *secrets})
        ]
        return status

    @tool(effect="read")
    def agent_logs(
        context: ToolContext,
        agentId: str = "",
        pattern: str = "",
        tail: Annotated[int, Field(ge=1, le=5000)] = 50,
        filter: str = "",
    ) -> dict[str, JsonValue]:
        """Read the last lines of a sub-agent's newest log.

        Args:
            pattern: A file name or glob, for another log.
            filter: Only lines with this text. Without capitals it matches either case.
        """
        return logs.read_logs(directory, named(context, agentId), pattern.strip(), tail, filter)

    @tool(effect="idempotent")
    async def agent_ask(context: ToolContext, agentId: str, message: str) -> Delegate | Park | str:
        """Ask a sub-agent, which knows its project and remembers earlier questions. Several can be asked at once."""
        if (agent := roster.find_agent(directory.config(), agentId)).is_bridge:
            return await ask_remote(context, agent, message)
        return await in_thread(lambda: delegate_to(directory, context, agent, message))

    @tool
    def agent_ask_claude(
        context: ToolContext,
        agentId: str,
        message: str,
        model: str | None = None,
        maxTurns: Annotated[int, Field(ge=1)] = 20,
        allowedTools: list[str] | None = None,
    ) -> str:
        """Have Claude Code work in a sub-agent's project."""
        agent = roster.find_agent(directory.config(), agentId)
        request = request_for(context, "claude-sdk", agent, message)
        return run_in(context, replace(request, model=model, max_turns=maxTurns, allowed_tools=allowedTools))

    @tool(effect="idempotent")
    async def agent_converse(
        context: ToolContext,
        agentIds: Annotated[list[str], Field(min_length=2, max_length=4)],
        topic: str,
        maxTurns: Annotated[int, Field(ge=1, le=100)] = 8,
    ) -> dict[str, object]:
        """Have sub-agents discuss a topic in turns. They can look things up, and change nothing."""
        host, call = host_of(context), context._call
        participants = await in_thread(lambda: [_participant(directory, context, each) for each in agentIds])
        # The same call after a crash picks up the same Dialogue.
        name = f"dialogue-{hashlib.sha256(context.idempotency_key.encode()).hexdigest()[:16]}"
        dialogue = Dialogue(topic, participants, id=name, user_id=context.user_id, max_turns=maxTurns)
        dialogue._place = host, call.claim.task.habitat
        async for entry in dialogue.stream():
            await in_thread(lambda: context.progress(str(entry)))  # noqa: B023 (it is awaited at once)
        result = await dialogue.describe()
        ending = {"stopReason": result.stop_reason} | ({"error": result.error} if result.error else {})
        return {"sessionId": name, "entries": list(map(str, result.entries)), **ending}

    return [agent_status, agent_logs, agent_ask, agent_ask_claude, agent_converse]


def delegate_to(directory: WorkDirectory, context: ToolContext, agent: AgentEntry, text: str, **how: Any) -> Delegate:
    if agent.kind not in ("repo", "mcp-agent"):
        raise ToolError(f"{agent.id} is of the kind {agent.kind}, and has no project to answer for")
    host, session_id = host_of(context), roster.session_of(agent, context.user_id, context.is_operator)
    import_session(host.database, directory.sessions, session_id, "agent")
    small = context._call.claim.task.spec.models[0].name.startswith(f"{EMBEDDED}:")
    stimulus = host.stimulus(agent, is_operator=context.is_operator, small=small)
    return Delegate(stimulus, text, session_id=session_id, **how)


def _participant(directory: WorkDirectory, context: ToolContext, agent_id: str) -> Participant:
    host, agent = host_of(context), roster.find_agent(directory.config(), agent_id)
    stimulus = host.stimulus(agent, is_operator=context.is_operator)
    stimulus.tools = {
        name: each for name, each in stimulus.tools.items() if each.effect == "read" and not each.needs_approval
    }
    return Participant(agent.id, context._call.models()[0], stimulus)
