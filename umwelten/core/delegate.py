"""Delegate: what a tool returns in order to have a sub-agent give its result."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from umwelten.core.budget import Budget
from umwelten.core.messages import checked_text
from umwelten.core.models.resolve import Model
from umwelten.core.stimulus import Stimulus
from umwelten.infra.errors import InputError

MAX_DEPTH = 3


@dataclass(frozen=True)
class Delegate:
    """The message becomes a Task of its own, under the caller's budget, and the answer becomes the call's result.

    Args:
        session_id: The conversation that the sub-agent continues. By default a new one.
        model: By default the caller's, with its fallbacks.
        budget: A further limit for this Task alone.
        schema: What the answer has to fit, as for `generate_object`.
        calls_back: The tool is then called again, finds the answer in `context.answer`, and gives the result itself.
    """

    stimulus: Stimulus
    message: str
    _: KW_ONLY
    session_id: str | None = None
    model: Model | None = None
    budget: Budget | None = None
    schema: Any = None
    calls_back: bool = False

    def __post_init__(self) -> None:
        if not isinstance(self.stimulus, Stimulus):
            raise InputError(f"Delegate takes a Stimulus and then a message, not a {type(self.stimulus).__name__}")
        checked_text(self.message)
