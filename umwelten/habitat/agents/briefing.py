"""A HabitatAgent's Stimulus, from its project's own files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from umwelten.core.skills.folders import skills_in
from umwelten.core.skills.repositories import clone_folder
from umwelten.core.skills.skill import Skill
from umwelten.core.stimulus import Stimulus
from umwelten.core.tools import AnyTool
from umwelten.habitat.agents.roster import memory_of, project_of
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.persona import MAX_TOOL_STEPS
from umwelten.habitat.tools.confinement import is_private
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.files import decode_text

DOCUMENTS = ("CLAUDE.md", "AGENTS.md", "README.md", "MEMORY.md")
SCRIPTS = (
    *("run.sh", "setup.sh", "start.sh", "Dockerfile", "docker-compose.yml", "docker-compose.yaml"),
    *(".env.example", "Makefile", "pyproject.toml", ".claude/settings.json"),
)
SKILL_FOLDERS = (".agents/skills", ".claude/skills", "skills")
DOCUMENT_BYTES = 20_000
SCRIPT_BYTES = 4000
BIN_FILES = 10
_WITHHELD = ("agent_clone", "agent_configure", "agent_register_directory")


def agent_stimulus(
    directory: WorkDirectory, agent: AgentEntry, tools: Sequence[AnyTool] = (), skills: Sequence[Skill] = ()
) -> Stimulus:
    """`tools` and `skills` are the Habitat's. The agent gets them too, except the tools that manage agents."""
    project = project_of(directory, agent)
    instructions = [
        f'Your agentId is "{agent.id}". File tools, bash, agent_logs and agent_status work in your project by default.',
        "Look at files and logs before you answer, and say which ones you went by.",
        "If a tool fails, say so plainly.",
        "The project is read-only for you."
        if agent.mode == "read"
        else f"Keep what will matter in later conversations in {memory_of(directory, agent)}.",
    ]
    parts = [f"## Project\n{project}" + ("" if project.is_dir() else ", which does not exist")]
    parts += [f"## {title}\n{text}" for title, text in _sections(directory, agent, project) if text]
    return Stimulus(
        id=agent.id,
        name=agent.title,
        role=f"habitat agent for {agent.title}",
        objective=f"know the project {agent.title}, and answer for it",
        instructions=instructions,
        system_context="\n\n---\n\n".join(parts),
        max_tool_steps=MAX_TOOL_STEPS,
        tools=[
            each
            for each in tools
            if not (each.name.startswith("agents_") or each.name in _WITHHELD or each._is_for_operators)
        ],
        skills=[*skills, *project_skills(directory, agent)],
    )


def project_skills(directory: WorkDirectory, agent: AgentEntry) -> list[Skill]:
    config, project = directory.config(), project_of(directory, agent)
    if not config.load_skills:
        return []
    folders = [project / name for name in SKILL_FOLDERS]
    # They were cloned, or reported, when the Habitat's own skills were loaded.
    clones = [clone_folder(source, directory.root / config.skills_cache_dir) for source in agent.skills_from_git]
    return [each for each in skills_in([*clones, *folders]) if isinstance(each, Skill)]


def beginning_of(directory: WorkDirectory, file: Path, within: Path, most_bytes: int) -> str | None:
    """A cloned repository can hold links, which must not lead a prompt to the user's other files."""
    try:
        if not (file.is_file() and file.resolve().is_relative_to(within)) or is_private(directory, file):
            return None
        with file.open("rb") as opened:
            text = decode_text(opened.read(most_bytes)).strip()
            return None if "\0" in text else text + ("\n[The file goes on.]" if opened.read(1) else "")
    except (OSError, RuntimeError):
        return None


def _sections(directory: WorkDirectory, agent: AgentEntry, project: Path) -> Iterator[tuple[str, str | None]]:
    """What changes least comes first, for the sake of the provider's cache."""
    memory = memory_of(directory, agent)
    for name in DOCUMENTS:
        if project / name != memory:
            yield name, beginning_of(directory, project / name, project, DOCUMENT_BYTES)
    yield "package.json", _package(beginning_of(directory, project / "package.json", project, 2**20))
    for file in (*(project / name for name in SCRIPTS), *sorted(project.glob("bin/*"))[:BIN_FILES]):
        yield str(file.relative_to(project)), beginning_of(directory, file, project, SCRIPT_BYTES)
    yield "Claude commands", ", ".join(sorted(file.stem for file in project.glob(".claude/commands/**/*.md")))
    yield "Commands", "\n".join(f"- {name}: {command}" for name, command in agent.commands.items())
    yield "Logs", "\n".join(f"- {each.pattern}" for each in agent.log_patterns)
    yield "Status file", agent.status_file
    yield "Your memory", beginning_of(directory, memory, memory.parent.resolve(), DOCUMENT_BYTES)


def _package(text: str | None) -> str | None:
    try:
        found = json.loads(text or "")
        summary = {key: found[key] for key in ("name", "description", "scripts") if key in found}
        summary |= {key: list(found[key]) for key in ("dependencies", "devDependencies") if key in found}
    except (ValueError, TypeError, RecursionError):
        return text and text[:SCRIPT_BYTES]
    return json.dumps(summary, ensure_ascii=False)[:DOCUMENT_BYTES]
