"""What a runtime is, and what it is given."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from umwelten.core.tool_context import ToolContext

BASE = "default"
"""The name of the Habitat's own loop."""


@dataclass(frozen=True)
class RuntimeRequest:
    runtime: str
    prompt: str
    cwd: Path
    read_only: bool
    secrets: Mapping[str, str] = field(repr=False)
    """Those that are named for the agent."""
    resume: str | None
    """What `remember` was last given in this conversation, for this agent."""
    remember: Callable[[str, str | None], None] = field(repr=False)
    """Takes the id of the runtime's own session and, if it is known, the path of its file."""
    model: str | None = None
    max_turns: int = 25
    allowed_tools: Sequence[str] | None = None


@dataclass(frozen=True)
class Runtime:
    """`run` gives the answer. It is called on a thread, like a `once` tool, and may raise ToolError."""

    name: str
    run: Callable[[RuntimeRequest, ToolContext], str]
