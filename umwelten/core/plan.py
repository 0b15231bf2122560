"""What the store tells the Turn workflow to do next. It passes through Temporal: ids and names only."""

from dataclasses import dataclass, field
from typing import Literal


@dataclass(frozen=True)
class PlannedTool:
    step: int
    name: str
    is_read: bool


@dataclass(frozen=True)
class Plan:
    action: Literal["wait", "run", "stop", "ended"]
    """`wait` for an earlier Task; `run` the tools and then the model; `stop` for a cancel; or it has `ended`."""
    tools: list[PlannedTool] = field(default_factory=list)
    model: str = ""
    model_step: int = 0
