"""Everything that passes through Temporal. Running workflows hold these: add fields only with defaults."""

from dataclasses import dataclass

from umwelten.core.plan import Child, Plan

LOOK = "look"
"""The name of the only signal."""


@dataclass(frozen=True)
class TurnInput:
    store: str
    task_id: str
    rounds_per_run: int
    """After this many model calls the workflow continues as new, which keeps its history small."""
    plan: Plan | None = None
    """What to do first, if whoever started the workflow could already tell."""


@dataclass(frozen=True)
class TaskInput:
    store: str
    task_id: str


@dataclass(frozen=True)
class DialogueInput:
    store: str
    dialogue_id: str
    moves_per_run: int


@dataclass(frozen=True)
class StepInput:
    task: TaskInput
    step: int


@dataclass(frozen=True)
class StopInput:
    task: TaskInput
    failed: bool


@dataclass(frozen=True)
class Spent:
    prompt_tokens: int
    completion_tokens: int
    cost_micro_dollars: int | None


@dataclass(frozen=True)
class ModelResult:
    spent: Spent
    next: Plan


@dataclass(frozen=True)
class ToolResult:
    is_done: bool
    """False if a local activity has left the call running."""
    child: Child | None = None
    model_has_replied: bool = False
    """The model call that follows has used its head start to finish, so there is nothing to watch."""


@dataclass(frozen=True)
class FiringInput:
    store: str
    schedule: str
    due: str | None = None
    """In ISO 8601. The workflow fills it in."""


@dataclass(frozen=True)
class PushInput:
    store: str
    job_id: str


@dataclass(frozen=True)
class StewardInput:
    store: str
    job_id: str
    step: str = ""


@dataclass(frozen=True)
class BatchInput:
    store: str
    batch_id: str
    position: int = 0


@dataclass(frozen=True)
class BatchRound:
    positions: list[int]
    """Of the items to do next. None are left when the batch has ended."""
    at_once: int


@dataclass(frozen=True)
class EvaluationRound:
    providers: dict[str, BatchRound]
    """What is next for each. None are left when the evaluation has ended."""
    most: int
    """After so many items the workflow continues as new."""


@dataclass(frozen=True)
class TurnResult:
    state: str
    steps: int
    spent: Spent
