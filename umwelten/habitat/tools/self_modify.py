"""The tools with which an agent writes its own tools, skills and Components."""

import re
import secrets
import shutil
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import yaml
from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.skills.skill import read_skill
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat import authored
from umwelten.habitat.tools.components import create_component, state_of
from umwelten.habitat.tools.folder_tools import HANDLERS, load_tool, tool_folders
from umwelten.habitat.tools.running import host_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import write_atomically

Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$")]
_JAVASCRIPT = re.compile(r"^\s*export\s+default\b", re.MULTILINE)


def self_modify_tools(directory: WorkDirectory) -> list[AnyTool]:
    def folder_of(kind: str) -> Path:
        config = directory.config()
        if kind == "tool":
            return directory.root / config.tools_dir
        return directory.root / Path(next(iter(config.skills_dirs), ".agents/skills")).expanduser()

    @tool(effect="idempotent")
    def create_tool(name: Name, description: str, handlerCode: str) -> str:
        """Write a tool for yourself, or replace one. You have it from the next turn on.

        Args:
            handlerCode: Python that defines a typed function named handler.
        """
        handler = "handler.ts" if _JAVASCRIPT.search(handlerCode) else "handler.py"
        files = {"TOOL.md": _document(name, description, ""), handler: handlerCode}
        _write(folder_of("tool") / name, files, lambda folder: load_tool(folder, directory), HANDLERS)
        return f"The tool {name} is saved, and can be called from the next turn on."

    @tool(effect="idempotent")
    def create_skill(name: Name, description: str, instructions: str) -> str:
        """Write a skill for yourself, or replace one. You have it from the next turn on."""
        files = {"SKILL.md": _document(name, description, instructions)}
        _write(folder_of("skill") / name, files, lambda folder: read_skill(folder / "SKILL.md"))
        return f"The skill {name} is saved, and can be used from the next turn on."

    @tool(effect="read")
    def reload_tools(context: ToolContext) -> dict[str, object]:
        """Load the tools again, and report any that are broken."""
        offering = host_of(context).offering()
        return {"toolsFromNextTurn": list(offering.tools), "problems": offering.problems}

    @tool(effect="read")
    def reload_skills(context: ToolContext) -> dict[str, object]:
        """Load the skills again, and report any that are broken."""
        offering = host_of(context).offering()
        return {"skillsFromNextTurn": [each.name for each in offering.skills], "problems": offering.problems}

    @tool(effect="read")
    def list_custom_tools(context: ToolContext) -> dict[str, object]:
        """List the tools, skills and Components in this Habitat's folder."""
        with host_of(context).database.transaction("read") as tx:
            components = {each.name: state_of(tx, each) for each in authored.all_authored(directory)}
        return {
            "tools": [each.name for each in tool_folders(folder_of("tool"))],
            "skills": sorted(each.parent.name for each in folder_of("skill").glob("*/SKILL.md")),
            "components": components,
        }

    @tool
    def remove_custom_tool(
        context: ToolContext, name: Name, type: Literal["tool", "skill", "component"] = "tool"
    ) -> str:
        """Take a tool, a skill or a Component out of this Habitat's folder."""
        place = authored.path_of(directory, name) if type == "component" else folder_of(type) / name
        if not (place.is_file() if type == "component" else place.is_dir()):
            raise ToolError(f"There is no {type} {name} in {place.parent}")
        kept = directory.root / ".umwelten" / "removed" / f"{type}-{name}-{secrets.token_hex(4)}"
        kept.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(place, kept)
        if type == "component":
            with host_of(context).database.transaction("write") as tx:
                authored.forget(tx, name)
        return f"The {type} {name} is removed. Its files are now in {kept}."

    return [
        create_tool,
        create_skill,
        create_component,
        reload_tools,
        reload_skills,
        list_custom_tools,
        remove_custom_tool,
    ]


def _document(name: str, description: str, body: str) -> str:
    header = yaml.safe_dump({"name": name, "description": description}, sort_keys=False, allow_unicode=True)
    return f"---\n{header}---\n{body.strip()}".rstrip() + "\n"


def _write(
    folder: Path, files: Mapping[str, str], check: Callable[[Path], object], replaced: tuple[str, ...] = ()
) -> None:
    """It is tried in a copy, so what does not load never takes the place of what does."""
    draft = folder.with_name(f".draft-{secrets.token_hex(4)}") / folder.name
    try:
        if folder.is_dir():
            shutil.copytree(folder, draft, symlinks=True)
        for place in (draft, folder):
            place.mkdir(parents=True, exist_ok=True)
            for name, text in files.items():
                write_atomically(place / name, text)
            for name in set(replaced) - set(files):
                (place / name).unlink(missing_ok=True)
            if place == draft:
                check(draft)
    except ConfigError as error:
        raise ToolError(f"Nothing was saved. {str(error).replace(str(draft), folder.name)}") from None
    finally:
        shutil.rmtree(draft.parent, ignore_errors=True)
