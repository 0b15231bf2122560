"""What a scorer is, how any function becomes one, and how their Scores make a case's."""

import asyncio
import inspect
import math
import numbers
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic import JsonValue

from umwelten.core.messages import well_formed
from umwelten.core.models.runner import ModelRequest
from umwelten.core.turn.invocation import call_back
from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import Case
from umwelten.evaluation.keys import code_stamp
from umwelten.infra.errors import InputError, one_line

DETAILS_CHARS = 4000


@dataclass(frozen=True)
class Score:
    value: float | None
    """From 0 to 1. None is "could not score", which is neither wrong nor right."""
    details: str = ""
    _verdict: JsonValue = field(default=None, repr=False)


@dataclass(frozen=True)
class Scoring:
    """What a run lends its scorers."""

    ask_judge: Callable[[str, ModelRequest, Callable[[str], Any]], Awaitable[Any]]
    loop: asyncio.AbstractEventLoop | None
    timeout: float


class Scorer(ABC):
    """The built-in ones are made by functions such as `includes` and `judge`."""

    name = ""
    is_limit = False
    """It earns nothing, and an answer that breaks it scores 0."""

    def settings(self) -> object:
        """Whatever makes it differ from another of its kind."""
        return vars(self)

    def check(self, case: Case) -> None:  # noqa: B027 - most can score any
        """Raise InputError if it could not score that case."""

    @abstractmethod
    async def score(self, answer: Answer, scoring: Scoring) -> Score: ...

    def _expected(self, case: Case) -> str:
        if case.expected is None or not case.expected.strip():
            raise InputError(f"{self.name} has no value of its own, so the case needs `expected`")
        return case.expected


AnyScorer = Scorer | Callable[..., Any]


class _Function(Scorer):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, getattr(function, "__name__", "").strip("<>") or "function"
        fitting = [count for count in (1, 2) if _takes(function, count)]
        if not fitting:
            raise InputError(f"The scorer {self.name} must take the text, or the text and the Answer")
        self.count = fitting[0]

    def settings(self) -> object:
        return code_stamp(self.function)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        try:
            async with asyncio.timeout(scoring.timeout) as deadline:
                given = await call_back(self._call, answer, scoring.loop)
        except Exception as error:
            cause = f"took more than {scoring.timeout:g} s" if deadline.expired() else f"raised {error!r}"
            return Score(None, f"it {cause}")
        return _as_score(given, answer.case.max_score)

    def _call(self, answer: Answer) -> Any:
        try:
            return self.function(*(answer.text, answer)[: self.count])
        except AssertionError as error:
            return Score(0, str(error) or "an assertion failed")
        except SystemExit as error:
            raise RuntimeError(f"exit {error.code}") from None


def as_scorer(given: AnyScorer) -> Scorer:
    if isinstance(given, Scorer):
        return given
    if not callable(given):
        raise InputError(f"A scorer is a function, or one such as includes(…), not {one_line(repr(given), 60)}")
    if getattr(given, "__module__", "").startswith(f"{__package__}."):
        raise InputError(f"The scorer {given.__name__} has to be called: {given.__name__}(…)")
    return _Function(given)


def clamped(points: Any, most: float = 1) -> float | None:
    is_number = isinstance(points, numbers.Real) or type(points).__name__ in ("bool", "bool_", "Decimal")
    return min(max(float(points) / most, 0.0), 1.0) if is_number and not math.isnan(points) else None


def overall(scores: Sequence[tuple[Scorer, Score]]) -> float | None:
    """The mean of the scorers that earn. It is unknown as soon as one of them all could not score."""
    if not scores or any(score.value is None for _, score in scores):
        return None
    if any(scorer.is_limit and not score.value for scorer, score in scores):
        return 0.0
    earned = [score.value or 0 for scorer, score in scores if not scorer.is_limit] or [1.0]
    return sum(earned) / len(earned)


def tidied(score: Score) -> Score:
    return Score(clamped(score.value), well_formed(str(score.details))[:DETAILS_CHARS], score._verdict)


def _as_score(given: Any, max_score: float) -> Score:
    """A bool is all or nothing, and a number is points of the case's `max_score`."""
    details = ""
    if isinstance(given, Score):
        return given
    if isinstance(given, Mapping) and "score" in given:
        given, details = given["score"], str(given.get("details") or "")
    if given is None:
        return Score(None, details or "it returned None")
    value = clamped(given, 1 if type(given).__name__ in ("bool", "bool_") else max_score)
    return Score(value, details if value is not None else f"it returned {one_line(repr(given), 80)}, which is no score")


def _takes(function: Callable[..., Any], count: int) -> bool:
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # a built-in one may not say
        return count == 1
    return True
