"""The `bash` tool."""

import json
import shutil
from typing import Annotated

from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.agents.roster import secrets_of
from umwelten.habitat.toolchain import search_path
from umwelten.habitat.tools.confinement import Scope, scope_of
from umwelten.habitat.tools.running import run
from umwelten.habitat.tools.sandbox import bubblewrap, confined
from umwelten.habitat.work_directory import WorkDirectory

LONGEST_MS = 3_600_000
# Of each stream, so that the model is sent its end too, where the error usually is.
OUTPUT_BYTES = 20_000


def shell_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool
    def bash(
        context: ToolContext,
        command: str,
        cwd: str = ".",
        timeout: Annotated[int, Field(ge=1, le=LONGEST_MS)] = 120_000,
        readOnly: bool = False,
        agentId: str = "",
    ) -> dict[str, object]:
        """Run a shell command. Nothing that it starts outlives it.

        Args:
            timeout: In milliseconds.
            readOnly: Have every write fail.
        """
        scope = scope_of(directory, context, agentId)
        if not (folder := scope.readable(cwd)).is_dir():
            raise ToolError(f"{cwd} is not a folder")
        read_only = readOnly or bool(scope.agent and scope.agent.mode == "read")
        program = bubblewrap() if scope.config.sandbox.enabled else None
        if program is None and (read_only or (scope.config.sandbox.enabled and not scope.config.sandbox.network)):
            limit = "read-only" if read_only else "off the network"
            raise ToolError(f"The command was not run: keeping it {limit} takes bubblewrap, which is not in use here")
        prefix = confined(program, scope, folder, read_only=read_only) if program else []
        words = [*prefix, shutil.which("bash") or "sh", "-c", "--", command]
        done = run(context, words, folder, env=_environment(scope), seconds=timeout / 1000, most_bytes=OUTPUT_BYTES)
        output = {"stdout": done.stdout, "stderr": done.stderr}
        if done.code is None:
            raise ToolError(f"The command timed out after {timeout / 1000:g} s, and was ended: {json.dumps(output)}")
        return {**output, "exitCode": done.code}

    return [bash]


def _environment(scope: Scope) -> dict[str, str]:
    directory = scope.directory
    declared = [each.name for each in scope.config.required_secrets]
    secrets = secrets_of(directory, scope.agent) if scope.agent else directory.secrets(declared)
    project = scope.base if scope.agent else directory.root / scope.config.project_dir
    return secrets | {"PATH": search_path(directory, project)}
