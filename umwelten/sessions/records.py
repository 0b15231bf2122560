"""A Source Session and its messages, in one shape whichever tool wrote them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from pydantic import BaseModel, computed_field

from umwelten.core.response import TokenUsage

Role = Literal["user", "assistant", "tool", "system"]
UNKNOWN_MODEL = "unknown"
MOST_KINDS_OF_PROBLEM = 20


@dataclass(slots=True)
class SourceCall:
    name: str
    arguments: str = ""
    id: str = ""
    """A call without one is given one, and is paired with the next result that has none."""


@dataclass(slots=True)
class SourceMessage:
    """A `tool` message is one call's result. A `system` one is a summary that stood for earlier messages."""

    role: Role
    text: str = ""
    time: datetime | None = None
    reasoning: str = ""
    calls: list[SourceCall] = field(default_factory=list)
    call_id: str = ""
    tool: str = ""
    is_error: bool = False
    model: str = ""
    id: str = ""
    """The tool's own name for it, if it has one."""
    index: int = 0


class SourceSession(BaseModel):
    """What is known of a session. Its adapter and the reader fill it in while its messages go by."""

    source: str
    native_id: str
    path: str
    key: str = ""
    """Which of the sessions in `path` it is, where a file holds several."""
    project: str | None = None
    branch: str | None = None
    title: str = ""
    first_prompt: str = ""
    channel: str | None = None
    parent_id: str | None = None
    """For a sub-agent's session, the id of the one that started it."""
    started: datetime | None = None
    ended: datetime | None = None
    messages: int = 0
    prompts: int = 0
    tools: dict[str, int] = {}
    usage: dict[str, TokenUsage] = {}
    """By model."""
    reported_dollars: float | None = None
    fingerprint: str = ""
    """Changes whenever its messages do."""
    problems: dict[str, int] = {}
    """How many records each kind of trouble has cost."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def id(self) -> str:
        return f"{self.source}:{self.native_id}"

    @property
    def name(self) -> str:
        return self.title or self.first_prompt or self.native_id

    @property
    def total_usage(self) -> TokenUsage:
        return sum(self.usage.values(), TokenUsage())

    def add_usage(self, model: str | None, usage: TokenUsage) -> None:
        if usage.total:
            model = model or UNKNOWN_MODEL
            self.usage[model] = self.usage[model] + usage if model in self.usage else usage

    def add_problem(self, kind: str) -> None:
        if kind not in self.problems and len(self.problems) >= MOST_KINDS_OF_PROBLEM:
            kind = "other trouble"
        self.problems[kind] = self.problems.get(kind, 0) + 1
