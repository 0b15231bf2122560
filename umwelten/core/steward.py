"""A Steward: it takes the steps of jobs that last as long as what they look after, such as a fleet's habitats."""

from dataclasses import dataclass
from typing import Protocol

LIFECYCLE, ANNOUNCING = "Lifecycle", "Announcing"
LOOK, WAIT, END = "look", "wait", "end"


@dataclass(frozen=True)
class Move:
    """What to do next. It passes through Temporal."""

    step: str
    seconds: float | None = None
    """For `wait`: how long, unless a signal comes first."""


class Steward(Protocol):
    async def take(self, job_id: str, step: str) -> Move:
        """Take that step if it is still the next one, and say what follows. A repeated call joins the first."""
