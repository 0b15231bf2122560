"""A tool that is a script: TOOL.md has `type: script`, and the model's `args` go to its standard input."""

import os
import re
import sys
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.tools.running import run
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import node
from umwelten.infra.errors import ConfigError
from umwelten.infra.files import read_config_text
from umwelten.infra.front_matter import Document


def script_tool(document: Document, directory: WorkDirectory) -> AnyTool:
    folder, named = document.path.parent, document.text("script")
    if named is None:
        raise ConfigError(f"{folder} has no handler.py, handler.ts or handler.js, and its TOOL.md names no script")
    script = next((place / named for place in (folder, directory.root) if (place / named).is_file()), None)
    if script is None:
        raise document.problem("script", f"names {named}, which is not in {folder}")
    command, variables = _command_for(script, document)

    @tool
    def run_script(context: ToolContext, args: str = "") -> dict[str, str]:
        secrets = secrets_for(directory, document, script)
        done = run(context, command, folder, env={**variables, **secrets}, stdin=args)
        if done.code != 0:
            raise ToolError(f"{script.name} failed, {done.complaint()}")
        return {"stdout": done.stdout, "stderr": done.stderr}

    return run_script


def secrets_for(directory: WorkDirectory, document: Document, source: Path) -> dict[str, str]:
    """Those that TOOL.md lists, and the variables that the source names itself."""
    listed = re.findall(r"[\w.-]+", " ".join(document.lines("secrets") or ()))
    try:
        mentioned = set(re.findall(r"\b[A-Z][A-Z0-9_]{2,}\b", read_config_text(source)))
    except ConfigError:  # a large compiled program
        mentioned = set()
    return directory.secrets([*listed, *(mentioned & directory.environ().keys())])


def _command_for(script: Path, document: Document) -> tuple[list[str | Path], dict[str, str]]:
    if script.suffix in (".js", ".mjs", ".cjs", ".ts", ".mts"):
        command, variables = node.command_for(script, with_packages=script.suffix.endswith("ts"))
        return [*command, script], variables
    if script.suffix == ".py":
        return [sys.executable, script], {}
    if script.suffix == ".sh" and b"\r\n" in script.read_bytes():  # a shell takes the \r for part of each command
        return ["bash", "-c", read_config_text(script), script], {}
    if os.access(script, os.X_OK):
        return [script], {}
    if script.suffix == ".sh":
        return ["bash", script], {}
    raise document.problem("script", f"names {script.name}, which is not executable")
