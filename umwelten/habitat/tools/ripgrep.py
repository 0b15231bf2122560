"""The `ripgrep` tool."""

import base64
import json
import os
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.tools.confinement import Scope, scope_of
from umwelten.habitat.tools.running import run
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.files import decode_text
from umwelten.infra.programs import RIPGREP

LINE_CHARS = 400
SECONDS = 60


class _Enough(Exception):
    pass


def ripgrep_tool(directory: WorkDirectory) -> AnyTool:
    @tool(effect="read")
    def ripgrep(
        context: ToolContext,
        pattern: str,
        path: str = ".",
        caseSensitive: bool = False,
        maxResults: Annotated[int, Field(ge=1, le=2000)] = 100,
        fileType: str = "",
        agentId: str = "",
    ) -> str:
        """Search files for a regular expression. What git ignores is searched only if path names it.

        Args:
            fileType: Such as py or ts.
        """
        scope = scope_of(directory, context, agentId)
        if not ((target := scope.readable(path)).is_dir() or target.is_file()):
            raise ToolError(f"{path} is neither a file nor a folder")
        options = ["--json", "--no-config", "--crlf", "--hidden", "--glob=!.git", "--glob=!.umwelten", "--sort=path"]
        options += ["--case-sensitive" if caseSensitive else "--ignore-case"]
        options += (
            [f"--type-add={fileType}:*.{fileType}", f"--type={fileType}"] if (fileType := fileType.lstrip("*.")) else []
        )
        matches = _Matches(scope, maxResults)
        command: list[str | Path] = [RIPGREP.fetch(), *options, f"--regexp={pattern}", "--", target]
        try:
            done = run(context, command, scope.base, seconds=SECONDS, on_stdout=matches.add)
        except _Enough:
            return "\n".join([*matches.lines, f"[There are more than these {maxResults} matches.]"])
        if done.code not in (0, 1) and not matches.lines:
            raise ToolError(f"The search failed, {done.complaint()}")
        ending = [f"[The search was stopped after {SECONDS} s.]"] if done.code is None else []
        return "\n".join(matches.lines + ending) or "Nothing matches."

    return ripgrep


class _Matches:
    def __init__(self, scope: Scope, most: int) -> None:
        self.lines: list[str] = []
        self._scope, self._base, self._most = scope, scope.base, most
        self._begun = bytearray()
        self._shown: Path | None = None

    def add(self, data: bytes) -> None:
        self._begun += data
        if b"\n" in data:
            *whole, self._begun = self._begun.split(b"\n")
            for event in map(json.loads, whole):
                self._take(event["type"], event["data"])

    def _take(self, kind: str, data: Any) -> None:
        if kind == "begin":
            path = Path(os.fsdecode(_bytes_of(data["path"])))
            short = path.relative_to(self._base) if path.is_relative_to(self._base) else path
            self._shown = short if self._scope.shows(path) else None
        elif kind == "match" and self._shown:
            if len(self.lines) == self._most:
                raise _Enough
            start = max(data["submatches"][0]["start"] - LINE_CHARS // 2, 0) if data["submatches"] else 0
            text = decode_text(_bytes_of(data["lines"])[start : start + LINE_CHARS * 4])[:LINE_CHARS].rstrip()
            self.lines.append(f"{self._shown}:{data['line_number']}:{'…' if start else ''}{text}")


def _bytes_of(field: dict[str, str]) -> bytes:
    return field["text"].encode() if "text" in field else base64.b64decode(field["bytes"])
