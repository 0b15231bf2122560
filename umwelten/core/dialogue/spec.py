"""What the store keeps of a Dialogue, and what callers see of it. Stored as JSON: add fields only with defaults."""

from datetime import datetime
from typing import Literal

from pydantic import Field

from umwelten.core.messages import Frozen
from umwelten.core.response import Cost, TokenUsage
from umwelten.core.spec import Limit, TaskSpec
from umwelten.core.task import Envelope

StopReason = Literal["max_turns", "max_duration", "all_done", "any_done", "until", "policy", "abort", "error", "budget"]


class Seat(Frozen):
    name: str
    session_id: str
    task: TaskSpec | None = None
    """How its turns are run, or None for somebody outside, who is waited for."""


class DialogueSpec(Frozen):
    topic: str
    envelope: Envelope
    seats: tuple[Seat, ...]
    script: tuple[str, ...] | None = None
    moderator: Seat | None = None
    max_turns: int
    max_seconds: float | None = None
    stop_when: Literal["all_done", "any_done"]
    has_until: bool = False
    history_window: int | None = None
    limits: tuple[Limit, ...] = ()
    traceparent: str | None = None


class Floor(Frozen):
    """Whose turn it is, and what each has heard."""

    turns: int = 0
    position: int = 0
    """In the round or in the script."""
    speaker: str | None = None
    task_id: str | None = None
    """The speaker's Task or, without a speaker, the moderator's."""
    chosen: str | None = None
    """The moderator's choice."""
    seen: dict[str, int] = Field(default_factory=dict)
    """By session, how many entries of the log it has been sent."""
    gone: tuple[str, ...] = ()
    stopping: StopReason | None = None
    """It will stop for this reason as soon as the Task has."""


class DialogueEntry(Frozen):
    """What a participant said or, without a speaker, something that happened."""

    speaker: str | None
    text: str

    def __str__(self) -> str:
        return f"({self.text})" if self.speaker is None else f"[{self.speaker}]: {self.text}"


class DialogueResult(Frozen):
    id: str
    topic: str
    participants: tuple[str, ...]
    entries: tuple[DialogueEntry, ...]
    turns: int
    stop_reason: StopReason | None
    """None while it goes on."""
    error: str | None
    waiting_for: str | None
    """The participant whose turn it is."""
    start_time: datetime
    end_time: datetime | None
    token_usage: TokenUsage
    cost: Cost | None
