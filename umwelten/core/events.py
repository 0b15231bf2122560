"""What a follower of a Task sees, in order."""

from typing import Annotated, Literal

from pydantic import Field

from umwelten.core.artifact import Artifact
from umwelten.core.messages import Frozen
from umwelten.core.response import ModelResponse
from umwelten.core.task import Approval, TaskState

PREVIEW_CHARS = 2000


class _Event(Frozen):
    cursor: int = 0
    """Give this to `events(after=…)` to go on from here. Text may then repeat, which `offset` shows."""


class _Delta(_Event):
    step: int
    attempt: int
    offset: int
    """How many characters of this attempt come before `text`."""
    text: str


class TextEvent(_Delta):
    """More of the model's text."""

    kind: Literal["text"] = "text"


class ReasoningEvent(_Delta):
    """More of the model's reasoning."""

    kind: Literal["reasoning"] = "reasoning"


class RetryEvent(_Event):
    """An attempt at a model call broke off. Discard its text and reasoning; the next starts from nothing."""

    kind: Literal["retry"] = "retry"
    step: int
    attempt: int
    reason: str


class ToolCallEvent(_Event):
    """The model asked for a tool."""

    kind: Literal["tool_call"] = "tool_call"
    step: int
    name: str
    arguments: str


class ToolResultEvent(_Event):
    """A tool call has its result, of which this is the beginning."""

    kind: Literal["tool_result"] = "tool_result"
    step: int
    name: str
    preview: str
    is_error: bool


class ProgressEvent(_Event):
    """What a tool call is doing meanwhile, as the tool, a sub-agent or a runtime tells it."""

    kind: Literal["progress"] = "progress"
    step: int
    text: str


class ApprovalEvent(_Event):
    """A tool call waits for a person's yes."""

    kind: Literal["approval"] = "approval"
    approval: Approval


class ArtifactEvent(_Event):
    """A tool has published a file or a UI Resource."""

    kind: Literal["artifact"] = "artifact"
    artifact: Artifact


class CompactionEvent(_Event):
    """From now on the model is not sent the first `messages` of the session."""

    kind: Literal["compaction"] = "compaction"
    strategy: str
    messages: int
    problem: str | None = None
    """Why they were left out rather than summarised."""


class StatusEvent(_Event):
    """The Task's state changed, or it has to wait for what `detail` names."""

    kind: Literal["status"] = "status"
    state: TaskState
    detail: str | None = None


class AnswerEvent(_Event):
    """The last event of a Task that completed."""

    kind: Literal["answer"] = "answer"
    response: ModelResponse


Delta = TextEvent | ReasoningEvent
Event = Annotated[
    TextEvent
    | ReasoningEvent
    | RetryEvent
    | ToolCallEvent
    | ToolResultEvent
    | ProgressEvent
    | ApprovalEvent
    | ArtifactEvent
    | CompactionEvent
    | StatusEvent
    | AnswerEvent,
    Field(discriminator="kind"),
]
