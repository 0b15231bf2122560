"""Handing a message to a runtime, as one step that is never repeated."""

from collections.abc import Mapping

from pydantic import JsonValue

from umwelten.core.store import sessions
from umwelten.core.store.rows import SESSIONS
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import tool
from umwelten.habitat.agents import roster
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.registry import RUNTIME_TOOL
from umwelten.habitat.runtimes.runtime import BASE, Runtime, RuntimeRequest
from umwelten.habitat.tools.running import host_of
from umwelten.infra.errors import ConfigError, one_line


@tool(name=RUNTIME_TOOL)
def runtime_tool(context: ToolContext, runtime: str, agent: str | None, prompt: str) -> str:
    """The one call of a Task that a route gives to a runtime."""
    entry = roster.find_agent(host_of(context).directory.config(), agent) if agent else None
    return run_in(context, request_for(context, runtime, entry, prompt))


def find_runtime(runtimes: Mapping[str, Runtime], name: str) -> Runtime:
    if name not in runtimes:
        raise ConfigError(f'There is no runtime "{one_line(name, 60)}"; there are {", ".join([BASE, *runtimes])}')
    return runtimes[name]


def request_for(context: ToolContext, runtime: str, agent: AgentEntry | None, prompt: str) -> RuntimeRequest:
    host = host_of(context)
    cwd = roster.existing_project_of(host.directory, agent) if agent else host.directory.root
    key = f"native {runtime} {cwd}"  # these tools keep their sessions by folder

    def remember(session_id: str, path: str | None) -> None:
        ref: JsonValue = {"runtime": runtime, "nativeSessionId": session_id, "nativeSessionPath": path}
        with host.database.transaction("write") as tx:
            sessions.note(tx, context.session_id, {key: session_id, "nativeSessionRef": ref})

    with host.database.transaction("read") as tx:
        resume = (SESSIONS.get(tx, context.session_id).notes or {}).get(key)
    secrets = roster.secrets_of(host.directory, agent) if agent else {}
    read_only = bool(agent and agent.mode == "read")
    return RuntimeRequest(runtime, prompt, cwd, read_only, secrets, str(resume) if resume else None, remember)


def run_in(context: ToolContext, request: RuntimeRequest) -> str:
    return find_runtime(host_of(context).offering().runtimes, request.runtime).run(request, context)
