"""Budget: the most that a Task, and all that it starts, may use."""

import math
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar, Self

from pydantic import ConfigDict

from umwelten.infra.errors import InputError, refuse_unknown

_LIMITS = ("dollars", "tokens", "steps")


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

    def __new__(cls, *_: object, **limits: object) -> Self:
        refuse_unknown("A budget", limits.keys() - _LIMITS, _LIMITS)
        return super().__new__(cls)

    def __post_init__(self) -> None:
        if isinstance(self.dollars, Decimal):
            object.__setattr__(self, "dollars", float(self.dollars))
        for name, limit in vars(self).items():
            kinds, what = ((int, float), "a number") if name == "dollars" else ((int,), "a whole number")
            if limit is not None and (type(limit) not in kinds or not 0 <= limit < math.inf):
                raise InputError(f"A budget's {name} must be {what} from 0, not {limit!r}")
