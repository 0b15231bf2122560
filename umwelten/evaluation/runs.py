"""EvalRun: the results of one run of a suite, read from its folder."""

import functools
import os
from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING, Self

from umwelten.evaluation import folders
from umwelten.evaluation.results import CaseResult, Headline, State
from umwelten.evaluation.standings import Standing, in_order, standing_of
from umwelten.infra.errors import InputError

if TYPE_CHECKING:
    from umwelten.evaluation.reports.report import EvalReport

Folder = str | os.PathLike[str]


class EvalRun:
    """Get one from `EvalSuite.run` or `EvalRun.load`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        info = folders.read_info(self.folder)
        self.results, self._unreadable = folders.read_results(self.folder)
        if info is None and not self.results:
            raise InputError(f"{folder} holds no results")
        self._info = info or folders.info_from(self.folder, self.results)

    @classmethod
    def load(cls, name: Folder, run: int | None = None, *, output: Folder | None = None) -> Self:
        """By its suite's name or by its folder, also one of the TypeScript Umwelten's. By default the latest."""
        return cls(folders.find_run(os.fspath(name), run, [Path(output or folders.OUTPUT).expanduser()]))

    def __repr__(self) -> str:
        return f"<EvalRun {self.name}>"

    @property
    def suite(self) -> str:
        return self._info.suite

    @property
    def number(self) -> int:
        return self._info.number

    @property
    def name(self) -> str:
        return f"{self.suite}@{self.number}" if self.number else self.suite

    @property
    def state(self) -> State:
        return self._info.state

    @functools.cached_property
    def leaderboard(self) -> list[Standing]:
        """The best first."""
        expected, repeats = self._info.cases * self._info.repeats, self._info.repeats
        return in_order(standing_of(model, found, expected, repeats) for model, found in self._by_model.items())

    @property
    def problems(self) -> list[str]:
        """Why the run should fail a build: it is unfinished, a model errored, or one did not reach the threshold."""
        info, found = self._info, []
        if info.state != "finished":
            cause = info.stop_reason or ("it is still running" if info.state == "running" else "it was interrupted")
            found.append(f"The run has {len(self.results):,} of {info.total:,} results: {cause}.")
        for model, results in self._by_model.items():
            if errors := [each for each in results if each.outcome == "errored"]:
                found.append(f"{model} errored on {len(errors):,} of {len(results):,}: {errors[0].details}")
            elif info.is_scored and results and all(each.score is None for each in results):
                found.append(f"No answer of {model} could be scored: {results[0].details}")
        for each in self.leaderboard if info.threshold is not None and info.state == "finished" else ():
            if each.at_least < (threshold := info.threshold or 0) - 1e-9:
                is_below = each.score and each.score.value < threshold - 1e-9
                scored = f"scored {each.score.value:.1%}, below" if each.score and is_below else ""
                unsure = f"has no score for {each.gaps:,} of its answers, and may be below"
                found.append(f"{each.model} {scored or unsure} the threshold of {threshold:.1%}.")
        return found

    @property
    def passed(self) -> bool:
        return not self.problems

    def report(self) -> "EvalReport":
        from umwelten.evaluation.reports.of_run import report_of

        return report_of(self)

    @functools.cached_property
    def _by_model(self) -> dict[str, list[CaseResult]]:
        found: dict[str, list[CaseResult]] = defaultdict(list, {model: [] for model in self._info.models})
        for each in self.results:
            found[each.model].append(each)
        return dict(found)

    def _headlines(self) -> list[Headline]:
        return [
            Headline(model=it.model, unscored=it.unscored, errored=it.errored, **_bounds(it)) for it in self.leaderboard
        ]


def _bounds(standing: Standing) -> dict[str, float]:
    score = standing.score
    return {"score": score.value, "low": score.low, "high": score.high} if score else {}
