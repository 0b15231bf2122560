"""Intervals, paired differences and pass@k, on SciPy. The unit is always a case, with its repeats averaged."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

CONFIDENCE = 0.95
_SAME = 1e-12


@dataclass(frozen=True)
class Interval:
    """An estimate, with its 95% confidence interval."""

    value: float
    low: float
    high: float


def mean_of(scores: Sequence[float], weights: Sequence[float] | None = None) -> Interval | None:
    """Wilson's interval for right or wrong answers of equal weight, else Student's."""
    if not scores:
        return None
    weights = weights or [1.0] * len(scores)
    if set(scores) <= {0, 1} and len(set(weights)) == 1:
        return _wilson(round(sum(scores)), len(scores))
    return _student(scores, weights, 0)[0]


def paired_difference(differences: Sequence[float], weights: Sequence[float]) -> tuple[Interval, float] | None:
    """With the p-value of there being none: McNemar's exact test for right or wrong answers, else Student's."""
    from scipy import stats

    if not differences:
        return None
    interval, p_value = _student(differences, weights, -1)
    if p_value is None or (set(differences) <= {-1, 0, 1} and len(set(weights)) == 1):
        changed = [each > 0 for each in differences if abs(each) > _SAME]
        p_value = float(stats.binomtest(sum(changed), len(changed)).pvalue) if changed else 1.0
    return interval, p_value


def pass_at(k: int, passes_and_tries: Sequence[tuple[int, int]]) -> Interval | None:
    """The chance that one of k answers passes, by the unbiased estimator. Cases with fewer answers are left out."""
    counts = ((tries - passes, tries) for passes, tries in passes_and_tries if tries >= k)
    return mean_of([1 - math.comb(fails, k) / math.comb(tries, k) for fails, tries in counts])


def mean_of_intervals(parts: Sequence[Interval]) -> Interval:
    """Of independent estimates. The distances to their ends add as standard errors do (Zou and Donner's MOVER)."""
    value = sum(each.value for each in parts) / len(parts)
    below, above = (math.hypot(*(getattr(it, end) - it.value for it in parts)) / len(parts) for end in ("low", "high"))
    return Interval(value, value - below, value + above)


def _wilson(hits: int, count: int) -> Interval:
    from scipy import stats

    found = stats.binomtest(hits, count).proportion_ci(CONFIDENCE, method="wilson")
    return Interval(hits / count, float(found.low), float(found.high))


def _student(values: Sequence[float], weights: Sequence[float], least: float) -> tuple[Interval, float | None]:
    from scipy import stats

    count, total = len(values), math.fsum(weights)
    mean = math.fsum(value * weight for value, weight in zip(values, weights, strict=True)) / total
    if max(values) - min(values) < _SAME:
        # Equal scores have no spread to go by. Some share of cases like them could still be at either extreme.
        unseen = _wilson(0, count).high
        return Interval(mean, mean - unseen * (mean - least), mean + unseen * (1 - mean)), None
    # A weighted mean has the standard error of these, which for equal weights are the values themselves.
    linear = [mean + (value - mean) * weight * count / total for value, weight in zip(values, weights, strict=True)]
    found = stats.ttest_1samp(linear, 0)
    low, high = found.confidence_interval(CONFIDENCE)
    return Interval(mean, max(float(low), least), min(float(high), 1)), float(found.pvalue)
