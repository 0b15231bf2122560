"""Finding a project's logs, and reading the end of the newest."""

import fnmatch
import json
import zlib
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import JsonValue

from umwelten.core.errors import ToolError
from umwelten.habitat.agents.roster import existing_project_of
from umwelten.habitat.config import AgentEntry, LogPattern
from umwelten.habitat.tools.confinement import is_private
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.tail import tail

USUAL = tuple(LogPattern(pattern=each) for each in ("*.log", "log/**/*.log", "logs/**/*.log", "logs/**/*.jsonl"))
LISTED_FILES = 10


@dataclass(frozen=True)
class LogFile:
    path: Path
    name: str
    format: str
    size: int
    modified: float

    def describe(self) -> dict[str, JsonValue]:
        modified = datetime.fromtimestamp(self.modified).astimezone().isoformat(timespec="seconds")
        return {"file": self.name, "size": self.size, "modified": modified}


def leaves_project(pattern: str) -> bool:
    return pattern.startswith(("/", "~")) or ".." in Path(pattern).parts


def log_files(directory: WorkDirectory, agent: AgentEntry, pattern: str = "") -> list[LogFile]:
    """Newest first. A `pattern` picks among the agent's logs, or else finds other files of its project."""
    project = existing_project_of(directory, agent)
    found = _matching(directory, project, agent.log_patterns or list(USUAL))
    if not pattern:
        return found
    picked = [each for each in found if any(fnmatch.fnmatch(name, pattern) for name in (each.name, each.path.name))]
    if not picked and leaves_project(pattern):
        raise ToolError(f"{pattern} is outside the project of {agent.id}")
    return picked or _matching(directory, project, [LogPattern(pattern=pattern)])


def read_logs(
    directory: WorkDirectory, agent: AgentEntry, pattern: str, count: int, containing: str
) -> dict[str, JsonValue]:
    files = log_files(directory, agent, pattern)
    if not files:
        tried = pattern or ", ".join(each.pattern for each in agent.log_patterns or USUAL)
        raise ToolError(f"No file of {agent.id} matches {tried}. Give a pattern, or set the agent's logPatterns.")
    newest = files[0]
    try:
        lines = tail(newest.path, count, containing)
    except (OSError, EOFError, zlib.error) as error:
        raise ToolError(f"{newest.name} cannot be read: {getattr(error, 'strerror', None) or error}") from None
    return newest.describe() | {
        "lines": [_parsed(line) if newest.format == "jsonl" else line for line in lines],
        "olderFiles": [each.name for each in files[1 : LISTED_FILES + 1]],
    }


def _matching(directory: WorkDirectory, project: Path, patterns: list[LogPattern]) -> list[LogFile]:
    """Only a pattern that says so leads out of the project; a link does not."""
    found: dict[Path, LogFile] = {}
    for each in patterns:
        place = project / Path(each.pattern).expanduser()
        base = Path("/") if leaves_project(each.pattern) else project
        relative = str(place.relative_to(base)) + ("/*" if place.name == "**" or place.is_dir() else "")
        try:
            paths = list(base.glob(relative))
        except ValueError as error:
            raise ToolError(f"{each.pattern} is not a usable pattern: {error}") from None
        for path in paths:
            try:
                if path.is_file() and path.resolve().is_relative_to(base) and not is_private(directory, path):
                    name = str(path.relative_to(project) if path.is_relative_to(project) else path)
                    kind = each.format or ("jsonl" if {".jsonl", ".ndjson"} & set(path.suffixes) else "plain")
                    facts = path.stat()
                    found.setdefault(path, LogFile(path, name, kind, facts.st_size, facts.st_mtime))
            except (OSError, RuntimeError):  # it was rotated away just now, or is a loop of links
                continue
    return sorted(found.values(), key=lambda file: (file.modified, file.name), reverse=True)


def _parsed(line: str) -> JsonValue:
    """A traceback in the middle of JSON lines is the very thing that somebody is looking for."""
    try:
        found: JsonValue = json.loads(line, parse_constant=str)
    except (ValueError, RecursionError):
        return line
    return found
