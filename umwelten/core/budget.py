"""Budget: the most that a Task, and all that it starts, may use."""

import math
from dataclasses import dataclass
from typing import ClassVar

from pydantic import ConfigDict

from umwelten.infra.errors import InputError


@dataclass(frozen=True, kw_only=True)
class Budget:
    """Any limit may be left out.

    Args:
        tokens: Prompt and completion tokens together.
        steps: Requests to a model, retries included, and tool calls.
    """

    __pydantic_config__: ClassVar[ConfigDict] = ConfigDict(extra="forbid")

    dollars: float | None = None
    tokens: int | None = None
    steps: int | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            kinds, what = ((int, float), "a number") if name == "dollars" else ((int,), "a whole number")
            if limit is not None and (type(limit) not in kinds or not 0 <= limit < math.inf):
                raise InputError(f"A budget's {name} must be {what} from 0, not {limit!r}")
