"""The tools that create a habitat or a Bridge agent, and change what a habitat is."""

from typing import Any, Literal

from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.gaia import errands, tree, views
from umwelten.gaia.changes import Changes
from umwelten.gaia.entry import Capability, Mount
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.tools.permits import permit_entry
from umwelten.habitat.agents import roster
from umwelten.habitat.config import AgentEntry
from umwelten.infra.json_types import Json


def changed(fleet: Fleet, context: ToolContext, habitat_id: str, **fields: Any) -> Json | Park:
    changes = Changes.of(fields)
    park = permit_entry(fleet, context, changes.applied_to(fleet.registry.find(habitat_id).entry))
    return park or views.view_of(fleet.grounds, fleet.change(habitat_id, changes.applied_to, context.user_id))


def declaring_tools(fleet: Fleet) -> list[AnyTool]:
    @tool
    def create_habitat(
        context: ToolContext,
        id: str,
        name: str | None = None,
        gitUrl: str | None = None,
        gitBranch: str | None = None,
        mounts: list[Mount] | None = None,
        provider: str | None = None,
        model: str | None = None,
        secretBindings: list[str] | None = None,
        capabilities: list[Capability] | None = None,
        skillsFromGit: list[str] | None = None,
        image: str | None = None,
        hostname: str | None = None,
        parent: str | None = None,
    ) -> Json | Park:
        """Create a habitat. It is dormant until it is asked or started.

        Args:
            gitUrl: The repository that it owns, with its persona and tools.
            mounts: Repositories that it may read.
            model: By default, Gaia's.
            secretBindings: Names in the master vault.
            parent: The habitat that may call it.
        """
        sources = {"gitUrl": gitUrl, "gitBranch": gitBranch, "mounts": mounts, "skillsFromGit": skillsFromGit}
        given = {"secretBindings": secretBindings, "capabilities": capabilities, "provider": provider, "model": model}
        place = {"id": id, "name": name, "image": image, "hostname": hostname, "parent": parent}
        entry = Changes.of(sources | given | place).as_entry()
        park = None if entry.id in fleet.registry.members else permit_entry(fleet, context, entry)
        return park or views.view_of(fleet.grounds, fleet.add(entry, context.user_id))

    @tool(effect="idempotent")
    def update_habitat_config(
        context: ToolContext,
        id: str,
        provider: str | None = None,
        model: str | None = None,
        name: str | None = None,
        gitUrl: str | None = None,
        gitBranch: str | None = None,
        parent: str | None = None,
        config: dict[str, Any] | None = None,
    ) -> Json | Park:
        """Change a habitat. One that is awake is restarted for it when it is idle.

        Args:
            config: Other keys of its config.json, such as schedules.
        """
        given = {"provider": provider, "model": model, "name": name, "gitUrl": gitUrl, "gitBranch": gitBranch}
        return changed(fleet, context, id, **given, parent=parent, config=config)

    @tool(effect="idempotent")
    def apply_habitat_declaration(
        context: ToolContext, id: str, gitUrl: str, gitBranch: str | None = None
    ) -> Json | Park:
        """Create or change a habitat as the habitat.json of its repository says."""
        entry = errands.declared(fleet, id, gitUrl, gitBranch)
        park = permit_entry(fleet, context, entry)
        return park or views.view_of(fleet.grounds, errands.put(fleet, entry, context.user_id))

    @tool(effect="idempotent")
    def grant_github_access(
        context: ToolContext, id: str, read: Literal["org"] | list[str] | None = None, write: list[str] | None = None
    ) -> Json | Park:
        """Set the repositories, by name, that a habitat may read and write. It reads its own and its mounts anyway."""
        had = fleet.registry.find(id).entry.as_json().get("github", {})
        given = {name: value for name, value in {"read": read, "write": write}.items() if value is not None}
        return changed(fleet, context, id, github=had | given)

    @tool
    def add_bridge_agent(
        context: ToolContext, id: str, gitRemote: str, gitBranch: str | None = None, secrets: list[str] | None = None
    ) -> str | Park:
        """Add a sub-agent for a repository, which runs in a container of its own. Ask it with agent_ask."""
        fields: Json = {"id": roster.checked_agent_id(id), "kind": "bridge", "gitRemote": gitRemote}
        agent = AgentEntry.model_validate(fields := fields | {"gitBranch": gitBranch, "secrets": secrets})
        entry = tree.bridge_entry(tree.bridge_id(None, id), agent, None, {})
        if park := permit_entry(
            fleet, context, entry.model_copy(update={"config": {"agents": entry.config["agents"]}})
        ):
            return park
        return f"{roster.add_agent(fleet.grounds.directory, fields).id} is added. Its first question provisions it."

    return [create_habitat, update_habitat_config, apply_habitat_declaration, grant_github_access, add_bridge_agent]
