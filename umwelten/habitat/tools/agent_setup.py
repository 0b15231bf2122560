"""The tools that take a project on: `agent_clone`, `agent_register_directory` and `agent_configure`."""

import re
from pathlib import Path

from pydantic import BaseModel, Field, JsonValue

from umwelten.core.delegate import Delegate
from umwelten.core.errors import ToolError
from umwelten.core.output import Output
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.agents import roster
from umwelten.habitat.agents.logs import leaves_project
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.tools.agent_management import permit_reach, summary_of
from umwelten.habitat.tools.agent_runner import delegate_to
from umwelten.habitat.tools.cloning import clone
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.files import read_config_text, write_atomically
from umwelten.infra.git import without_credentials

SURVEY = (
    "Find out how this project is set up, run, tested and watched. Read its documents, scripts and configuration, "
    "and run nothing. Report only what you found there."
)
_BEGIN, _END = "<!-- umwelten:survey -->", "<!-- /umwelten:survey -->"


class Survey(BaseModel):
    summary: str = Field(description="What the project does, and what somebody who runs it has to know.")
    commands: dict[str, str] = Field({}, description="Shell commands by purpose, such as run or test.")
    logPatterns: list[str] = Field([], description="Globs for its log files, relative to the project.")
    statusFile: str | None = None
    variables: list[str] = Field([], description="The names of the environment variables that it needs.")


def agent_setup_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="idempotent")
    def agent_clone(context: ToolContext, gitUrl: str, name: str, id: str = "") -> dict[str, JsonValue]:
        """Clone a git repository, and add a sub-agent for it."""
        agent_id, remote = roster.checked_agent_id(id or roster.id_for(name)), without_credentials(gitUrl.strip())
        known = next((each for each in directory.config().agents if each.id.casefold() == agent_id.casefold()), None)
        if known and without_credentials(known.git_remote or "") != remote:
            raise ToolError(f"There is already an agent {known.id}, for another project; give another id")
        if known and roster.project_of(directory, known).is_dir():
            return summary_of(directory, known)
        target = roster.home_of(directory, known.id if known else agent_id) / "repo"
        clone(context, directory.root, gitUrl.strip(), target, known.git_branch if known else None)
        # Relative, so that the Habitat can be moved.
        fields = {"id": agent_id, "name": name, "projectPath": target.relative_to(directory.root), "gitRemote": remote}
        return summary_of(directory, known or roster.add_agent(directory, fields))

    @tool(effect="idempotent")
    def agent_register_directory(
        context: ToolContext, projectPath: str, name: str = "", id: str = "", memoryInProject: bool = True
    ) -> dict[str, JsonValue] | Park:
        """Add a sub-agent for a folder on this machine."""
        return permit_reach(scope_of(directory, context), None, projectPath) or summary_of(
            directory, register_directory(directory, Path(projectPath), name, id, memoryInProject)
        )

    @tool(effect="idempotent")
    def agent_configure(context: ToolContext, agentId: str, saveMemory: bool = True) -> dict[str, JsonValue] | Delegate:
        """Have a sub-agent survey its project, and save the commands and logs that it finds."""
        agent = roster.find_agent(directory.config(), agentId)
        if context.answer is None:
            return delegate_to(directory, context, agent, SURVEY, schema=Survey, calls_back=True)
        survey: Survey = Output(Survey).parse(context.answer)[1]
        agent = save_survey(directory, agent, survey, to_memory=saveMemory)
        return summary_of(directory, agent) | survey.model_dump(include={"summary", "variables"})

    return [agent_clone, agent_register_directory, agent_configure]


def register_directory(directory: WorkDirectory, given: Path, name: str, agent_id: str, has_memory: bool) -> AgentEntry:
    """The agent that the folder has already, or else a new one."""
    project, agents = (directory.root / given.expanduser()).resolve(), directory.config().agents
    for known in agents:
        if roster.project_of(directory, known) == project and agent_id in ("", known.id):
            return known
    if not agent_id:
        taken, base = {roster.MAIN, *(each.id.casefold() for each in agents)}, roster.id_for(name or project.name)[:60]
        candidates = (f"{base or 'project'}-{number}" if number > 1 else base or "project" for number in range(1, 1000))
        agent_id = next(each for each in candidates if each not in taken)
    memory = project / "MEMORY.md" if has_memory else None
    fields = {"id": agent_id, "name": name or project.name, "projectPath": project, "memoryPath": memory}
    return roster.add_agent(directory, fields)


def save_survey(directory: WorkDirectory, agent: AgentEntry, survey: Survey, *, to_memory: bool) -> AgentEntry:
    """What a person has configured or written stays. Secrets are not handed out on a project's own word."""
    patterns = [each.model_dump(exclude_none=True) for each in agent.log_patterns]
    new = [each for each in survey.logPatterns if each.strip() and all(each != old["pattern"] for old in patterns)]
    fields = {
        "commands": (survey.commands | agent.commands) or None,
        "logPatterns": [*patterns, *({"pattern": each} for each in new if not leaves_project(each))] or None,
        "statusFile": None if agent.status_file or leaves_project(survey.statusFile or "") else survey.statusFile,
    }
    agent = roster.update_agent(directory, agent.id, fields)
    memory = roster.memory_of(directory, agent)
    if to_memory and not memory.is_symlink() and not (agent.mode == "read" and agent.memory_path):
        needs = f"\n\nIt needs these variables: {', '.join(survey.variables)}" if survey.variables else ""
        block = f"{_BEGIN}\n## Survey\n\n{survey.summary.strip().replace(_END, '')}{needs}\n{_END}"
        before = read_config_text(memory).rstrip() if memory.exists() else ""
        after, found = re.subn(f"{_BEGIN}.*?{_END}", lambda _: block, before, count=1, flags=re.DOTALL)
        memory.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(memory, (after if found else f"{before}\n\n{block}".lstrip()) + "\n")
    return agent
