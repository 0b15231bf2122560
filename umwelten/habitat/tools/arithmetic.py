"""Small tools for trying a model's tool calls with `umwelten chat --tools`."""

import operator
import random
import statistics as stats
from typing import Annotated, Literal

from pydantic import Field

from umwelten.core.tools import tool

_OPERATIONS = {"add": operator.add, "subtract": operator.sub, "multiply": operator.mul, "divide": operator.truediv}


@tool(effect="read")
def calculator(operation: Literal["add", "subtract", "multiply", "divide"], a: int | float, b: int | float) -> float:
    """Do one piece of arithmetic."""
    result: float = _OPERATIONS[operation](a, b)
    return result


@tool(effect="read")
def statistics(numbers: Annotated[list[float], Field(min_length=1)]) -> dict[str, float]:
    """Describe a list of numbers."""
    return {
        "count": len(numbers),
        "sum": sum(numbers),
        "min": min(numbers),
        "max": max(numbers),
        "mean": stats.fmean(numbers),
        "median": stats.median(numbers),
        "population_standard_deviation": stats.pstdev(numbers),
    }


@tool(effect="read")
def random_number(minimum: int, maximum: int) -> int:
    """Pick a whole number at random. Both ends are included."""
    return random.randint(minimum, maximum)
