"""A tool whose handler is JavaScript or TypeScript: a Vercel AI SDK tool, or a function that makes one."""

import contextlib
import hashlib
import json
import re
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext, plain_environment
from umwelten.core.tools import AnyTool, schema_tool
from umwelten.habitat.agents.roster import project_of
from umwelten.habitat.tools.running import run
from umwelten.habitat.tools.script_tools import secrets_for
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import node
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.front_matter import Document
from umwelten.infra.json_files import read_json_object
from umwelten.infra.settings import settings

RUNNER = Path(__file__).with_name("node_runner.mjs")
LOAD_SECONDS = 60


def node_tool(source: Path, document: Document, directory: WorkDirectory, version: object) -> AnyTool:
    """Each call is a process of its own, so it can be stopped and cannot disturb another."""
    described = _described(source, document, directory, version)
    command, variables = node.command_for(source, with_packages=described["needsPackages"])

    def call(arguments: dict[str, Any], context: ToolContext) -> object:
        env = variables | secrets_for(directory, document, source)
        with tempfile.TemporaryDirectory(prefix="umwelten-") as folder:
            order = _order(source, directory, Path(folder), {"arguments": arguments, "id": context.idempotency_key})
            done = run(context, [*command, RUNNER], directory.root, env=env, stdin=order)
            outcome = _outcome(Path(folder))
        if outcome is None:
            raise ToolError(f"{source.name} gave no result, {done.complaint()}")
        if "error" in outcome:
            raise ToolError(outcome["error"])
        return outcome.get("result")

    return schema_tool(call, "handler", str(described.get("description") or ""), described["schema"])


def _described(source: Path, document: Document, directory: WorkDirectory, version: object) -> dict[str, Any]:
    """Starting Node for each tool would slow every command down, so what it said is kept until the files change."""
    key = hashlib.sha256(repr([source, version, RUNNER.stat().st_mtime]).encode()).hexdigest()[:32]
    kept = settings().cache / "node" / "tools" / f"{key}.json"
    with contextlib.suppress(ConfigError):
        if "schema" in (known := read_json_object(kept)):
            return known
    secrets, needs_packages = secrets_for(directory, document, source), source.suffix.endswith("ts")
    outcome = _load(source, directory, secrets, needs_packages)
    if "error" in outcome and not needs_packages:  # they stand in for missing imports, and place syntax errors
        outcome = _load(source, directory, secrets, needs_packages := True)
    if "error" in outcome:
        line = re.search(rf"{re.escape(source.name)}:(\d+)", f"{outcome['error']} {outcome.get('stack')}")
        raise ConfigError(f"{source}{f' line {line[1]}' if line else ''}: {one_line(outcome['error'], 300)}")
    outcome["needsPackages"] = needs_packages
    with contextlib.suppress(OSError):
        kept.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(kept, json.dumps(outcome))
    return outcome


def _load(source: Path, directory: WorkDirectory, secrets: Mapping[str, str], with_packages: bool) -> dict[str, Any]:
    command, variables = node.command_for(source, with_packages=with_packages)
    with tempfile.TemporaryDirectory(prefix="umwelten-") as folder:
        try:
            done = subprocess.run(
                [*command, RUNNER],
                input=_order(source, directory, Path(folder), None).encode(),
                env={**plain_environment(), **variables, **secrets},
                cwd=directory.root,
                capture_output=True,
                timeout=LOAD_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise ConfigError(f"{source} did not load in {LOAD_SECONDS} s") from None
        return _outcome(Path(folder)) or {"error": f"Node failed: {done.stderr.decode(errors='replace')[-300:]}"}


def _order(source: Path, directory: WorkDirectory, folder: Path, call: object) -> str:
    agents = [
        each.model_dump(by_alias=True, exclude_unset=True) | {"projectPath": str(project_of(directory, each))}
        for each in directory.config().agents
    ]
    # What other programs are started with may hold keys, and is none of this one's business.
    config = read_json_object(directory.config_file) | {"agents": agents, "mcpServers": {}, "runtimes": {}}
    places = {"workDir": str(directory.root), "sessionsDir": str(directory.sessions)}
    return json.dumps(
        {"source": str(source), "outcome": str(folder / "outcome"), "call": call, "config": config} | places
    )


def _outcome(folder: Path) -> dict[str, Any] | None:
    try:
        found: dict[str, Any] = json.loads((folder / "outcome").read_bytes())
    except (OSError, ValueError):
        return None
    return found
