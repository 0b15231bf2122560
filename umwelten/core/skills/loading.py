"""How a model learns of skills, and the tool with which it loads one."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.skills.skill import Skill
from umwelten.core.tools import AnyTool, tool
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import read_config_text

SKILL_TOOL = "skill"
LISTED_FILES = 100

_PLACEHOLDER = re.compile(r"\$ARGUMENTS\[(\d+)\]|\$(\d)(?![\d]|[.,]\d)|\$ARGUMENTS\b")


def for_the_model(skills: Sequence[Skill]) -> list[Skill]:
    return [skill for skill in skills if not skill.disable_model_invocation]


def catalogue(skills: Sequence[Skill]) -> str | None:
    lines = [
        f"- {skill.name}: {one_line(skill.description, 1024)}"
        + (f" (arguments: {one_line(skill.argument_hint, 100)})" if skill.argument_hint else "")
        for skill in for_the_model(skills)
    ]
    advice = f"When a request fits one of these, load it with the {SKILL_TOOL} tool and follow it."
    return "\n".join(["\n# Available Skills", advice, *lines]) if lines else None


def skill_tool(skills: Sequence[Skill]) -> AnyTool:
    by_name = {each.name: each for each in for_the_model(skills)}

    @tool(name=SKILL_TOOL, effect="read")
    def load(skill: str, arguments: str = "", file: str = "") -> str:
        """Load a skill's instructions, or read one of its files.

        Args:
            skill: Its name.
            arguments: What to apply it to.
            file: A file that the skill lists, to read instead of its instructions.
        """
        if skill not in by_name:
            raise ToolError(f'There is no skill "{one_line(skill, 80)}". The skills are: {", ".join(by_name)}.')
        return _file_of(by_name[skill], file) if file else rendered(by_name[skill], arguments)

    return load


def rendered(skill: Skill, arguments: str = "") -> str:
    """The instructions with `$ARGUMENTS` and `$0`… filled in, and then the files that go with them."""
    try:
        words = shlex.split(arguments)
    except ValueError:
        words = arguments.split()

    def fill(place: re.Match[str]) -> str:
        index = place[1] or place[2]
        return arguments if index is None else words[int(index)] if int(index) < len(words) else place[0]

    text = _PLACEHOLDER.sub(fill, skill.instructions)
    parts = [text, f"Arguments: {arguments}" if arguments and text == skill.instructions else ""]
    if files := files_of(skill):
        more = f" and {len(files) - LISTED_FILES} more" if len(files) > LISTED_FILES else ""
        parts.append(f"Files of this skill, in {skill.path}: {', '.join(files[:LISTED_FILES])}{more}")
    if skill.allowed_tools is not None:
        parts.append(f"For the rest of this turn you may call only: {', '.join([*skill.allowed_tools, SKILL_TOOL])}")
    return "\n\n".join(part for part in parts if part)


def files_of(skill: Skill) -> list[str]:
    if skill.path is None:
        return []
    found = [
        *skill.path.glob("*"),
        *(f for name in ("scripts", "references", "assets") for f in skill.path.glob(f"{name}/**/*")),
    ]
    shown = (file for file in found if file.name.lower() != "skill.md" and _is_readable(skill.path, file))
    return sorted(str(file.relative_to(skill.path)) for file in shown)


def _file_of(skill: Skill, name: str) -> str:
    if skill.path is None or "\0" in name or not _is_readable(skill.path, skill.path / name):
        raise ToolError(
            f'{skill.name} has no file "{one_line(name, 100)}". It has: {", ".join(files_of(skill)) or "none"}.'
        )
    try:
        text = read_config_text(skill.path / name)
    except ConfigError as error:
        raise ToolError(str(error)) from None
    if "\0" in text:
        raise ToolError(f"{name} is not text")
    return text


def _is_readable(folder: Path, file: Path) -> bool:
    """Inside the skill's folder once links are followed, and neither hidden nor secret."""
    real, root = file.resolve(), folder.resolve()
    if not (real.is_relative_to(root) and real.is_file()):
        return False
    return not any(part.startswith(".") or part.lower() == "secrets.json" for part in real.relative_to(root).parts)
