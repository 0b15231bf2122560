"""Paired comparison: two models of one run, or the models of two runs, on the cases that both have a score for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.standings import case_scores
from umwelten.evaluation.statistics import CONFIDENCE, Interval, paired_difference
from umwelten.infra.errors import InputError, one_line

if TYPE_CHECKING:
    from umwelten.evaluation.reports.report import EvalReport

_SAME = 1e-9
# Fewer cases than this all move the same way too often by chance alone, whatever a t-test says.
_FEWEST_CHANGES = 6


@dataclass(frozen=True)
class Change:
    case_id: str
    before: float
    after: float
    details: str
    """Of the worst answer on the side that scored lower."""


@dataclass(frozen=True)
class Difference:
    baseline: str
    candidate: str
    cases: int
    """That both have a score for. Every figure here is over these."""
    left_out: int
    before: float | None
    after: float | None
    difference: Interval | None
    p_value: float | None
    worse: Sequence[Change]
    better: Sequence[Change]

    @property
    def is_clear(self) -> bool:
        """It is more than chance would explain."""
        found = self.difference if len(self.worse) + len(self.better) >= _FEWEST_CHANGES else None
        return bool(found and (found.low > 0 or found.high < 0) and (self.p_value or 0) < 1 - CONFIDENCE)

    def has_fallen(self, tolerance: float = 0) -> bool:
        return self.difference is not None and self.difference.value < -tolerance - _SAME


@dataclass(frozen=True)
class Comparison:
    title: str
    differences: Sequence[Difference]
    tolerance: float = 0
    unmatched: Sequence[str] = ()
    """Models that only one of the runs has."""

    @property
    def regressions(self) -> list[Difference]:
        """Those whose score has fallen by more than the tolerance."""
        return [each for each in self.differences if each.has_fallen(self.tolerance)]

    def report(self) -> "EvalReport":
        from umwelten.evaluation.reports.of_others import comparison_report

        return comparison_report(self)


def compare(before: EvalRun, after: EvalRun, *, tolerance: float | None = None) -> Comparison:
    """Each model with itself. Runs that have one model each are compared whatever those are."""
    ours, theirs = before._by_model, after._by_model
    pairs = [(model, model) for model in theirs if model in ours]
    if not pairs and len(ours) == len(theirs) == 1:
        pairs = [(*ours, *theirs)]  # type: ignore[list-item]
    if not pairs:
        raise InputError(f"{before.name} and {after.name} have no model in common")
    differences = [difference_of(old, ours[old], new, theirs[new]) for old, new in pairs]
    unmatched = [model for model in (*ours, *theirs) if not any(model in pair for pair in pairs)]
    allowed = after._info.tolerance if tolerance is None else tolerance
    return Comparison(f"{before.name} against {after.name}", differences, allowed, unmatched)


def compare_models(run: EvalRun, baseline: str | None = None, *others: str) -> Comparison:
    """The others, by default all, with a baseline, by default the leader."""
    results = run._by_model
    first = model_named(run, baseline) if baseline else run.leaderboard[0].model
    rest = [model_named(run, each) for each in others] or [it.model for it in run.leaderboard if it.model != first]
    if not rest:
        raise InputError(
            f"{run.name} has only one model; name two runs to compare, such as {run.suite}@1 {run.suite}@2"
        )
    differences = [difference_of(first, results[first], model, results[model]) for model in rest]
    return Comparison(f"The models of {run.name}", differences, run._info.tolerance)


def model_named(run: EvalRun, given: str) -> str:
    known = list(run._by_model)
    found = [given] if given in known else [each for each in known if each.partition(":")[2] == given]
    if len(found) != 1:
        raise InputError(f'{run.name} has no model "{one_line(given, 60)}"; it has {", ".join(known)}')
    return found[0]


def difference_of(baseline: str, old: Sequence[CaseResult], candidate: str, new: Sequence[CaseResult]) -> Difference:
    ours, theirs = case_scores(old), case_scores(new)
    shared = [case for case in theirs if case in ours]
    weights = [theirs[case][1] for case in shared]
    reasons = [
        {it.case_id: it.details for it in sorted(side, key=lambda it: -(1 if it.score is None else it.score))}
        for side in (old, new)
    ]
    changes = [
        Change(case, was, now, reasons[now < was][case])
        for case in shared
        if abs((was := ours[case][0]) - (now := theirs[case][0])) > _SAME
    ]
    before, after = (
        sum(side[case][0] * weight for case, weight in zip(shared, weights, strict=True)) / sum(weights)
        if shared
        else None
        for side in (ours, theirs)
    )
    change, p_value = paired_difference([theirs[case][0] - ours[case][0] for case in shared], weights) or (None, None)
    left_out = len({each.case_id for each in (*old, *new)}) - len(shared)
    worse, better = ([each for each in changes if (each.after > each.before) == is_up] for is_up in (False, True))
    return Difference(baseline, candidate, len(shared), left_out, before, after, change, p_value, worse, better)
