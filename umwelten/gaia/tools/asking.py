"""The tools that put questions to habitats."""

import uuid

from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.gaia import standards, views
from umwelten.gaia.asks import Asker
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.reaching import reach
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.tools.remote_agents import ask_remote, thread_with
from umwelten.infra.json_types import Json
from umwelten.infra.processes import login_name
from umwelten.protocols.a2a_client import Reply


def asking_tools(fleet: Fleet) -> list[AnyTool]:
    @tool(effect="read")
    def discover_habitats() -> list[Json]:
        """List what each habitat is for, from the card that it last had. This wakes none."""
        members = [each for _, each in sorted(fleet.registry.members.items()) if not each.entry.bridge]
        return [views.summary_of(each) | {"skills": (each.card or {}).get("skills")} for each in members]

    @tool(effect="idempotent")
    async def ask_habitat(context: ToolContext, id: str, message: str, wait: bool = True) -> str | Json | Park:
        """Ask a habitat, which wakes it. It remembers this conversation's questions. Several can be asked at once.

        Args:
            wait: If false, give its Task at once, for habitat_task.
        """
        agent = AgentEntry(id=fleet.registry.find(id).id, kind="remote-habitat")
        if wait:
            return await ask_remote(context, agent, message)
        ids = {
            "messageId": str(uuid.uuid5(uuid.NAMESPACE_URL, context.idempotency_key)),
            "contextId": thread_with(context, agent),
        }
        async with await reach(fleet, agent.id, _asker(context)) as remote:
            return _told(await remote.begin(ids | {"parts": [{"text": message}]}))

    @tool(effect="read")
    async def habitat_task(context: ToolContext, id: str, taskId: str) -> Json:
        """See how a habitat's Task stands, and its answer."""
        async with await reach(fleet, id, _asker(context)) as remote:
            return _told(await remote.look(taskId))

    @tool
    async def broadcast_standards(context: ToolContext, habitatId: str | None = None) -> list[Json]:
        """Have each habitat that has the mount `standards` check itself against it."""
        return [each async for each in standards.audit(fleet, standards.to_audit(fleet, habitatId), _asker(context))]

    return [discover_habitats, ask_habitat, habitat_task, broadcast_standards]


def _asker(context: ToolContext) -> Asker:
    return Asker(context.user_id or login_name(), context.is_operator)


def _told(reply: Reply) -> Json:
    found = {"taskId": reply.task_id, "state": reply.state, "waitingFor": reply.waiting_for, "text": reply.text}
    return {name: value for name, value in (found | {"files": list(reply.files)}).items() if value}
