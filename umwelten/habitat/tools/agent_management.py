"""The tools that list, add, change and remove sub-agents."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import JsonValue

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.agents import roster
from umwelten.habitat.agents.logs import leaves_project
from umwelten.habitat.config import AgentEntry, LogPattern
from umwelten.habitat.tools.confinement import Scope, scope_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.git import without_credentials


def agent_management_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="read")
    def agents_list() -> list[dict[str, JsonValue]]:
        """List the sub-agents."""
        return [summary_of(directory, each) for each in directory.config().agents]

    @tool
    def agents_add(
        context: ToolContext,
        id: str,
        name: str,
        projectPath: str,
        gitRemote: str | None = None,
        secrets: list[str] | None = None,
        commands: dict[str, str] | None = None,
    ) -> dict[str, JsonValue] | Park:
        """Add a sub-agent for a project.

        Args:
            secrets: Names only.
        """
        roster.checked_agent_id(id)
        if park := permit_reach(scope_of(directory, context), None, projectPath, secrets or ()):
            return park
        fields = {"id": id, "name": name, "projectPath": projectPath, "gitRemote": gitRemote}
        return summary_of(directory, roster.add_agent(directory, fields | {"secrets": secrets, "commands": commands}))

    @tool(effect="idempotent")
    def agents_update(
        context: ToolContext,
        agentId: str = "",
        name: str | None = None,
        projectPath: str | None = None,
        gitRemote: str | None = None,
        secrets: list[str] | None = None,
        commands: dict[str, str] | None = None,
        logPatterns: list[LogPattern | str] | None = None,
        statusFile: str | None = None,
        id: str = "",
    ) -> dict[str, JsonValue] | Park:
        """Replace the given fields of a sub-agent.

        Args:
            logPatterns: Globs within its project.
            id: The same as agentId.
        """
        scope = scope_of(directory, context)
        agent = roster.find_agent(scope.config, agentId or id)
        patterns = [LogPattern(pattern=each) if isinstance(each, str) else each for each in logPatterns or ()]
        files = [*(each.pattern for each in patterns), statusFile or ""]
        if park := permit_reach(scope, agent, projectPath, secrets or (), files):
            return park
        fields = {
            "name": name,
            "projectPath": projectPath,
            "gitRemote": gitRemote,
            "secrets": secrets,
            "commands": commands,
            "statusFile": statusFile,
            "logPatterns": None if logPatterns is None else [each.model_dump(exclude_none=True) for each in patterns],
        }
        return summary_of(directory, roster.update_agent(directory, agent.id, fields))

    @tool
    def agents_remove(agentId: str) -> str:
        """Remove a sub-agent. Its files stay."""
        return f"{roster.remove_agent(directory, agentId).id} is removed."

    return [agents_list, agents_add, agents_update, agents_remove]


def summary_of(directory: WorkDirectory, agent: AgentEntry) -> dict[str, JsonValue]:
    shown = {"git_branch", "commands", "log_patterns", "status_file", "secrets", "kind", "mode"}
    return {
        "id": agent.id,
        "name": agent.title,
        "projectPath": str(roster.project_of(directory, agent)),
        **({"gitRemote": without_credentials(agent.git_remote)} if agent.git_remote else {}),
        **agent.model_dump(include=shown, by_alias=True, exclude_defaults=True),
    }


def permit_reach(
    scope: Scope, agent: AgentEntry | None, project: str | None, secrets: Sequence[str] = (), files: Sequence[str] = ()
) -> Park | None:
    """An entry that opens another folder or hands out a secret needs the same yes as a command."""
    more = list(_new_reach(scope, agent, project, secrets, files))
    return scope.permit(f"it gives the agent {', '.join(more)}") if more else None


def _new_reach(
    scope: Scope, agent: AgentEntry | None, project: str | None, secrets: Sequence[str], files: Sequence[str]
) -> Iterator[str]:
    if project is not None:
        if not (folder := (scope.directory.root / Path(project).expanduser()).resolve()).is_dir():
            raise ToolError(f"There is no folder {folder}")
        # Inside the work directory too, a project's logs and documents would be shown to callers who are no operators.
        is_clone = any(folder.is_relative_to(scope.directory.root / name) for name in ("agents", "repos"))
        if not is_clone and folder not in scope.roots()[1:]:
            yield f"the folder {folder}"
    yield from (f"the secret {name}" for name in secrets if agent is None or name not in agent.secret_names)
    known = [*(each.pattern for each in agent.log_patterns), agent.status_file] if agent else []
    yield from (f"the files {name}" for name in files if leaves_project(name) and name not in known)
