"""Several suites as one leaderboard, in which each is a dimension of equal weight."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.scorers.scorer import clamped
from umwelten.evaluation.standings import Standing, standing_of, total_dollars
from umwelten.evaluation.statistics import Interval, mean_of_intervals
from umwelten.infra.errors import InputError

if TYPE_CHECKING:
    from umwelten.evaluation.reports.report import EvalReport


@dataclass(frozen=True)
class Dimension:
    run: EvalRun
    label: str | None = None
    include_case: Callable[[str], bool] | None = None
    """Is given a case's id."""
    extract_score: Callable[[Mapping[str, Any]], float | None] | None = None
    """Gives the points from all that a result's file holds, in place of its `score`."""
    max_score: float | None = None
    """The most points for one case, where its file does not say."""

    def _standings(self) -> dict[str, Standing]:
        info, found = self.run._info, {}
        for model, results in self.run._by_model.items():
            chosen = [self._rescored(it) for it in results if not self.include_case or self.include_case(it.case_id)]
            found[model] = standing_of(model, chosen, 0 if self.include_case else info.cases * info.repeats, 1)
        return found

    def _rescored(self, result: CaseResult) -> CaseResult:
        if result.outcome == "errored" or not (self.extract_score or self.max_score):
            return result
        record, most = result.record(), self.max_score or result.max_score
        own = None if result.score is None else record.get("score")
        score = clamped(self.extract_score(record) if self.extract_score else own, most)
        outcome = "unscored" if score is None else "passed" if result.outcome == "unscored" else result.outcome
        return replace(result, score=score, max_score=most, outcome=outcome)


@dataclass(frozen=True)
class CombinedStanding:
    model: str
    provider: str
    score: Interval | None
    """The mean of its dimensions. None if one is missing, since a mean of fewer would not compare with the others."""
    dimensions: Mapping[str, Standing | None]
    dollars: float | None
    seconds: float

    @property
    def missing(self) -> list[str]:
        return [label for label, each in self.dimensions.items() if not (each and each.score)]


@dataclass(frozen=True)
class Combined:
    dimensions: Mapping[str, Dimension]
    leaderboard: Sequence[CombinedStanding]

    def report(self, focus: Sequence[str] = ()) -> "EvalReport":
        """`focus` are models that get a section of their own."""
        from umwelten.evaluation.reports.of_others import combined_report

        return combined_report(self, focus)


def combine(*dimensions: Dimension | EvalRun) -> Combined:
    listed = [each if isinstance(each, Dimension) else Dimension(each) for each in dimensions]
    suites = [each.label or each.run.suite for each in listed]
    named = {it.label or (it.run.name if suites.count(it.run.suite) > 1 else it.run.suite): it for it in listed}
    if not listed or len(named) < len(listed):
        raise InputError("Combining takes one or more dimensions, and none of them twice")
    standings = {label: each._standings() for label, each in named.items()}
    providers = {result.model: result._provider for each in listed for result in each.run.results}
    board = []
    for model in dict.fromkeys(model for found in standings.values() for model in found):
        own = {label: found.get(model) for label, found in standings.items()}
        present = [each for each in own.values() if each and each.answers]
        scores = [each.score for each in present if each.score]
        score = mean_of_intervals(scores) if len(scores) == len(own) else None
        dollars = total_dollars(each.dollars for each in present) if present else None
        board.append(
            CombinedStanding(model, providers.get(model, ""), score, own, dollars, sum(it.seconds for it in present))
        )
    return Combined(named, sorted(board, key=_place))


def _place(standing: CombinedStanding) -> tuple[int, float, float]:
    earned = sum(each.score.value for each in standing.dimensions.values() if each and each.score)
    return len(standing.missing), -round(earned, 9), float("inf") if standing.dollars is None else standing.dollars
