"""What the store tells a workflow to do next. It passes through Temporal: ids and names only."""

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
    """`wait` for another Task or a person; `run` the tools, then the model; `stop` for a cancel; or `ended`."""
    tools: list[PlannedTool] = field(default_factory=list)
    model: str = ""
    """The label of the model step, such as `model ollama:qwen3:4b` or `compact ollama:qwen3:4b`."""
    model_step: int = 0
    """0 if the model has to wait for a call that is parked or delegated, or if there is none to ask."""


@dataclass(frozen=True)
class Child:
    """A sub-agent's Task, whose workflow is to be started."""

    task_id: str
    workflow_id: str
    label: str
    envelope: dict[str, str]


@dataclass(frozen=True)
class DialoguePlan:
    turns: int
    task_id: str | None
    """The Task that has the floor. Without one, somebody outside has it."""
    stop_reason: str | None
    seconds_left: float | None
