"""Tools in a Habitat's folder: `tools/NAME/TOOL.md` beside a handler in Python or JavaScript, or a script."""

import os
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path

from umwelten.core.tools import EFFECTS, AnyTool, tool
from umwelten.habitat.registry import as_tool
from umwelten.habitat.tools.node_tools import node_tool
from umwelten.habitat.tools.script_tools import script_tool
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.front_matter import Document, read_document
from umwelten.infra.python_files import import_file
from umwelten.infra.settings import settings
from umwelten.infra.threads import start_thread

HANDLERS = ("handler.py", "handler.ts", "handler.mts", "handler.js", "handler.mjs")
_SOURCES = (".md", ".py", ".ts", ".mts", ".js", ".mjs", ".cjs", ".sh")


def tool_folders(tools_dir: Path) -> list[Path]:
    return sorted({file.parent for name in ("TOOL.md", "handler.py") for file in tools_dir.glob(f"*/{name}")})


def version_of(folder: Path) -> object:
    """It changes whenever the tool has to be loaded again."""
    try:
        with os.scandir(folder) as entries:
            names = (*_SOURCES, "node_modules")
            found = {entry.name: entry.stat() for entry in entries if entry.name.endswith(names)}
    except OSError:  # it is being saved or deleted just now
        return object()
    return {name: (each.st_mtime_ns, each.st_size) for name, each in sorted(found.items())}


def load_tool(folder: Path, directory: WorkDirectory) -> AnyTool:
    description_file = folder / "TOOL.md"
    document = read_document(description_file) if description_file.exists() else Document(description_file, "", {})
    effect = document.text("effect")
    declared = next((each for each in EFFECTS if each == (effect or "").lower()), None)
    if effect and not declared:
        raise document.problem("effect", f'must be read, idempotent or once, not "{one_line(effect, 40)}"')
    source = next((folder / name for name in HANDLERS if (folder / name).is_file()), None)
    name = document.text("name") or folder.name
    description = "\n\n".join(filter(None, [document.text("description"), document.body]))
    try:
        if source is None:
            handler = script_tool(document, directory)
        elif source.suffix == ".py":
            handler = tool(_handler_in(source), name=name)
        else:
            handler = node_tool(source, document, directory, version_of(folder))
            description = handler.description or description
        return as_tool(
            tool(handler, name=name, description=description, effect=declared, timeout=document.number("timeout"))
        )
    except InputError as error:
        raise ConfigError(f"{source or description_file}: {error}") from None


def _handler_in(source: Path) -> Callable[..., object]:
    loading, seconds = start_thread(lambda: import_file(source)), settings().tool_load_seconds
    if not wait([loading], seconds).done:
        raise ConfigError(f"{source} was still loading after {seconds:g} s; do slow work inside the handler")
    handler: Callable[..., object] | None = getattr(loading.result(), "handler", None)
    if not callable(handler):
        raise ConfigError(f"{source} defines no function named handler")
    return handler
