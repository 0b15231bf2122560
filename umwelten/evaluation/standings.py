"""A model's Standing: its results added up."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.statistics import Interval, mean_of, pass_at

_USUAL_KS = (1, 2, 3, 5, 10, 20, 50, 100)


@dataclass(frozen=True)
class Standing:
    model: str
    score: Interval | None
    """Over the cases that have a score, each weighted by its `max_score`. None if there are none."""
    passed: int
    failed: int
    unscored: int
    errored: int
    missing: int
    """Answers that the run never came to."""
    partial: int
    pass_at: Mapping[int, Interval]
    """By k, where cases are repeated."""
    answers: int
    dollars: float | None
    """What its answers cost when they were first given, without the judge. None if that is unknown."""
    tokens: int
    seconds: float
    median_seconds: float | None
    at_least: float
    """Its score if all that has none were wrong."""

    @property
    def gaps(self) -> int:
        return self.unscored + self.errored + self.missing


def case_scores(results: Iterable[CaseResult]) -> dict[str, tuple[float, float]]:
    """By case, the mean score of its repeats and its weight."""
    scored = defaultdict(list)
    for each in results:
        if each.score is not None:
            scored[each.case_id].append((each.score, each.max_score))
    return {case: (statistics.fmean(score for score, _ in found), found[0][1]) for case, found in scored.items()}


def score_of(results: Iterable[CaseResult]) -> Interval | None:
    found = case_scores(results).values()
    return mean_of([score for score, _ in found], [weight for _, weight in found])


def standing_of(model: str, results: Sequence[CaseResult], expected: int, repeats: int) -> Standing:
    outcomes = Counter(each.outcome for each in results)
    answered = [each for each in results if each.outcome != "errored"]
    times = [each.seconds for each in answered if each.seconds is not None]
    tries = Counter(each.case_id for each in results if each.score is not None)
    passes = Counter(each.case_id for each in results if each.outcome == "passed")
    counts = [(passes[case], count) for case, count in tries.items()]
    ks = sorted({*(k for k in _USUAL_KS if k < repeats), repeats}) if repeats > 1 else []
    missing = max(expected - len(results), 0)
    earned = sum((each.score or 0) * each.max_score for each in results)
    return Standing(
        model=model,
        score=score_of(results),
        passed=outcomes["passed"],
        failed=outcomes["failed"],
        unscored=outcomes["unscored"],
        errored=outcomes["errored"],
        missing=missing,
        partial=sum(each.is_partial for each in results),
        pass_at={k: found for k in ks if (found := pass_at(k, counts))},
        answers=len(answered),
        dollars=total_dollars(each.dollars for each in answered) if answered else None,
        tokens=sum(each.tokens for each in answered),
        seconds=sum(times),
        median_seconds=statistics.median(times) if times else None,
        at_least=earned / (sum(each.max_score for each in results) + missing or 1),
    )


def in_order(standings: Iterable[Standing]) -> list[Standing]:
    """By score, then by lower cost. One that has scores for less than half of its answers does not lead the others."""
    return sorted(
        standings,
        key=lambda it: (
            it.gaps > it.passed + it.failed,
            -round(it.score.value, 9) if it.score else 1,
            float("inf") if it.dollars is None else it.dollars,
        ),
    )


def total_dollars(amounts: Iterable[float | None]) -> float | None:
    listed = list(amounts)
    return None if None in listed else sum(each or 0 for each in listed)
