"""The tools that say what skills and agents need in order to work."""

import re
import shutil
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.skills.skill import Skill
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.agents import roster
from umwelten.habitat.agents.briefing import beginning_of, project_skills
from umwelten.habitat.tools.running import host_of
from umwelten.habitat.work_directory import WorkDirectory

FILE_BYTES = 200_000
_VARIABLE = re.compile(r"""(?:process\.env\.|(?:environ(?:\.get)?|getenv|env)[\[(]["']|\$\{?)([A-Z][A-Z0-9_]{2,})\b""")
_ASSIGNED = re.compile(r"^\s*(?:export |local )?([A-Z][A-Z0-9_]+)=(?![\"']?\$\{?\1)", re.MULTILINE)
_ALWAYS_THERE = {"ARGUMENTS", "HOME", "PATH", "PWD", "USER", "SHELL", "TMPDIR", "LANG", "RANDOM", "BASH_SOURCE", "IFS"}
_INTERPRETER = re.compile(r"\A#!\s*(?:\S*/env\s+(?:-\S+\s+)*|\S*/)(\S+)")
_PROGRAM = re.compile(
    r"(?:^|[`|;(]|&&)\s*(aws|curl|docker|ffmpeg|gcloud|gh|git|jq|kubectl|node|npm|npx|op|pandoc|pnpm|psql|python3?|"
    r"rg|sqlite3|uv|uvx|wget|yq|yt-dlp)\s",
    re.MULTILINE,
)


def inspection_tools(directory: WorkDirectory) -> list[AnyTool]:
    def skills(context: ToolContext) -> dict[str, Skill]:
        of_agents = (skill for agent in directory.config().agents for skill in project_skills(directory, agent))
        return {each.name: each for each in (*of_agents, *host_of(context).offering().skills)}

    def report(variables: set[str], programs: set[str]) -> dict[str, object]:
        return {
            "variables": [{"name": name, "isSet": bool(directory.secret(name))} for name in sorted(variables)],
            "programs": [{"name": name, "isInstalled": bool(shutil.which(name))} for name in sorted(programs)],
        }

    @tool(effect="read")
    def inspect_skill(context: ToolContext, skillName: str) -> dict[str, object]:
        """List the variables and programs that a skill's text and scripts mention."""
        if skillName not in (found := skills(context)):
            raise ToolError(f'There is no skill "{skillName}". The skills are: {", ".join(found) or "none"}.')
        return {"skill": skillName, **report(*_needs(directory, found[skillName]))}

    @tool(effect="read")
    def compute_requirements(context: ToolContext) -> dict[str, object]:
        """List the variables and programs that this Habitat, its skills and its agents need."""
        config, needs = directory.config(), [_needs(directory, each) for each in skills(context).values()]
        variables = {each.name for each in config.required_secrets}.union(*(each[0] for each in needs))
        for agent in config.agents:
            variables |= set(agent.secret_names) - set(roster.vault_of(directory, agent).names())
        return report(variables, {name for _, programs in needs for name in programs})

    return [inspect_skill, compute_requirements]


def _needs(directory: WorkDirectory, skill: Skill) -> tuple[set[str], set[str]]:
    folder = skill.path.resolve() if skill.path else None
    files: list[Path] = [*folder.glob("*"), *folder.glob("scripts/**/*")] if folder else []
    texts = [skill.instructions, *(beginning_of(directory, file, folder or file, FILE_BYTES) or "" for file in files)]
    variables = {name for text in texts for name in set(_VARIABLE.findall(text)) - set(_ASSIGNED.findall(text))}
    programs = {name for text in texts for name in (*_INTERPRETER.findall(text), *_PROGRAM.findall(text))}
    return variables - _ALWAYS_THERE, programs
