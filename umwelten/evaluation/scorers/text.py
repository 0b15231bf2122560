"""Scorers that compare an answer's text with what is expected."""

import math
import re
import unicodedata
from collections.abc import Sequence

import regex as bounded

from umwelten.evaluation.answer import Answer
from umwelten.evaluation.cases import Case, checked_number
from umwelten.evaluation.scorers.scorer import Score, Scorer, Scoring
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.threads import in_thread

PATTERN_SECONDS = 2
_NUMBER = re.compile(r"(?<![\w.])-?[$€£]?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d+)?(?:/\d+)?")


def exact(value: str | None = None, *, ignore_case: bool = True) -> Scorer:
    """The whole answer is the value, or else the case's `expected`, but for spacing and a closing full stop."""
    return _Exact(value, ignore_case)


def includes(*values: str, ignore_case: bool = True) -> Scorer:
    """The answer has each value, or else the case's `expected`, and not as part of a longer word or number."""
    return _Includes("includes", values, ignore_case)


def excludes(*values: str, ignore_case: bool = True) -> Scorer:
    """The answer has none of them, in the same sense."""
    if not values:
        raise InputError("excludes needs the words that must not appear")
    return _Includes("excludes", values, ignore_case)


def regex(pattern: str | None = None) -> Scorer:
    """The pattern, or else the case's `expected`, is found in the answer."""
    return _Regex(pattern)


def number(value: float | None = None, *, tolerance: float = 0) -> Scorer:
    """The last number in the answer is within `tolerance` of the value, or else of the case's `expected`."""
    wanted = None if value is None else checked_number("A number's value", value, least=-math.inf, most=math.inf)
    return _Number(wanted, checked_number("tolerance", tolerance))


def typed_number(text: str) -> float | None:
    """As a person types one in any country: 1,234.5 or 1.234,5 or 0,5."""
    text = re.sub(r"[\s'$€£]", "", text).replace("\u2212", "-").removesuffix("%")
    if re.fullmatch(r"-?(\d{1,3}(\.\d{3})+,\d+|\d+,(\d{1,2}|\d{4,})|0,\d+)", text):
        text = text.replace(".", "").replace(",", ".")
    return _value_of(text) if _NUMBER.fullmatch(text.removeprefix("+")) else None


class _Exact(Scorer):
    name = "exact"

    def __init__(self, value: str | None, ignore_case: bool) -> None:
        self.value, self.ignore_case = None if value is None else str(value), ignore_case

    def check(self, case: Case) -> None:
        self._wanted(case)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        wanted = self._wanted(answer.case)
        ours, theirs = (_plain(each, self.ignore_case).removesuffix(".") for each in (wanted, answer.text))
        return Score(1) if ours == theirs else Score(0, f"it is not {_quoted(wanted)}")

    def _wanted(self, case: Case) -> str:
        return self._expected(case) if self.value is None else self.value


class _Includes(Scorer):
    def __init__(self, name: str, values: Sequence[str], ignore_case: bool) -> None:
        self.name, self.values, self.ignore_case = name, tuple(map(str, values)), ignore_case
        if any(isinstance(each, list | tuple) for each in values) or not all(map(str.strip, self.values)):
            raise InputError(f"{name} takes one or more texts, and none of them empty")

    def check(self, case: Case) -> None:
        if not self.values:
            self._expected(case)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        text, is_wanted = _plain(answer.text, self.ignore_case), self.name == "includes"
        values = self.values or [self._expected(answer.case)]
        faults = [each for each in values if _has(text, _plain(each, self.ignore_case)) != is_wanted]
        told = f"it {'lacks' if is_wanted else 'has'} {', '.join(map(_quoted, faults))}"
        return Score(0, told) if faults else Score(1)


class _Regex(Scorer):
    name = "regex"

    def __init__(self, pattern: str | None) -> None:
        self.pattern = pattern
        if pattern is not None:
            _compiled(pattern)

    def check(self, case: Case) -> None:
        _compiled(self.pattern or self._expected(case))

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        compiled = _compiled(self.pattern or self._expected(answer.case))
        try:
            found = await in_thread(lambda: compiled.search(answer.text.strip(), timeout=PATTERN_SECONDS))
        except TimeoutError:
            return Score(None, f"the pattern took more than {PATTERN_SECONDS} s")
        return Score(1) if found else Score(0, f"it does not match {one_line(compiled.pattern, 80)}")


class _Number(Scorer):
    name = "number"

    def __init__(self, value: float | None, tolerance: float) -> None:
        self.value, self.tolerance = value, tolerance

    def check(self, case: Case) -> None:
        self._wanted(case)

    async def score(self, answer: Answer, scoring: Scoring) -> Score:
        wanted, found = self._wanted(answer.case), _NUMBER.findall(answer.text[-20_000:].replace("\u2212", "-"))
        if not found or (value := _value_of(found[-1])) is None:
            return Score(0, "it has no number")
        is_right = abs(value - wanted) <= self.tolerance + 1e-12 * abs(wanted)
        return Score(1) if is_right else Score(0, f"its last number is {one_line(found[-1], 40)}, not {wanted:.15g}")

    def _wanted(self, case: Case) -> float:
        wanted = typed_number(self._expected(case)) if self.value is None else self.value
        if wanted is None:
            raise InputError(f"number needs `expected` to be a number, not {_quoted(str(case.expected))}")
        return wanted


def _value_of(text: str) -> float | None:
    above, _, below = re.sub("[,$€£]", "", text).partition("/")
    return float(above) / float(below or 1) if float(below or 1) else None


def _plain(text: str, ignore_case: bool) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).replace("\u2019", "'").split())
    return text.casefold() if ignore_case else text


def _has(text: str, part: str) -> bool:
    """4 is not in 14 or 4.5, nor "no" in "know". Scripts that are written without spaces have no such edges."""
    letter = r"[\p{Latin}\p{Cyrillic}\p{Greek}]"

    def edge(sign: str, of_a_number: str) -> str:
        return of_a_number if sign.isdigit() else letter if bounded.match(letter, sign) else "(?!)"

    before, after = edge(part[0], r"\d[.,]?"), edge(part[-1], r"[.,]?\d")
    return bool(bounded.search(f"(?<!{before}){bounded.escape(part)}(?!{after})", text))


def _compiled(pattern: str) -> "bounded.Pattern[str]":
    try:
        return bounded.compile(pattern)
    except (bounded.error, TypeError, RecursionError) as error:
        raise InputError(f"{_quoted(str(pattern))} is not a regular expression: {error}") from None


def _quoted(text: str) -> str:
    return f'"{one_line(text, 80)}"'
