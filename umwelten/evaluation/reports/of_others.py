"""The reports of a comparison, a ranking and combined suites."""

import statistics
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from umwelten.evaluation.combining import Combined, CombinedStanding
from umwelten.evaluation.comparison import Comparison
from umwelten.evaluation.reports import figures as write
from umwelten.evaluation.reports.of_run import METHOD, leaderboard_table
from umwelten.evaluation.reports.report import Bar, EvalReport, Lines, Metrics, Point, Section, Table, Text
from umwelten.evaluation.standings import in_order, total_dollars
from umwelten.evaluation.statistics import Interval
from umwelten.infra.errors import InputError

if TYPE_CHECKING:
    from umwelten.evaluation.ranking import Ranking

SHOWN_CHANGES = 20
MISSING = "missing"


def comparison_report(comparison: Comparison) -> EvalReport:
    summary = [write.sentence_on(each) for each in comparison.differences]
    if left_out := max(each.left_out for each in comparison.differences):
        summary.append(f"Cases that lack a score on one side are left out: up to {left_out:,}.")
    if comparison.unmatched:
        summary.append(f"Only one of the runs has {', '.join(comparison.unmatched)}.")
    sections: list[Section] = [write.differences_table("Differences", list(comparison.differences))]
    for title, side in (("Worse", "worse"), ("Better", "better")):
        lines = [
            f"{it.case_id}, {each.candidate}: {it.before:.0%} to {it.after:.0%}{f' ({it.details})' * bool(it.details)}"
            for each in comparison.differences
            for it in getattr(each, side)
        ]
        more = [f"And {len(lines) - SHOWN_CHANGES:,} more."] * (len(lines) > SHOWN_CHANGES)
        sections += [Lines(title, [*lines[:SHOWN_CHANGES], *more])] if lines else []
    differences = [asdict(each) | {"is_clear": each.is_clear} for each in comparison.differences]
    data = {"differences": differences, "has_regressed": bool(comparison.regressions)}
    return EvalReport(comparison.title, comparison.title, "comparison", summary, sections, _data=data)


def ranking_report(ranking: "Ranking") -> EvalReport:
    judged = [each for each in ranking.matches if each.points is not None]
    failed = [each for each in ranking.matches if each.points is None]
    pairing = "Swiss rounds" if ranking.mode == "swiss" else "all pairs"
    summary = [f"{len(judged):,} matches in {pairing}, each judged in both orders by {ranking.judge}."]
    if split := sum(each.is_split for each in judged):
        summary.append(f"In {split:,} the verdict changed with the order, and they count as ties.")
    if failed:
        summary.append(f"{len(failed):,} could not be judged, and do not count: {failed[0].reason}")
    summary += [f"It is unfinished: {ranking.stop_reason}."] if ranking.stop_reason else []
    rated = [each.rating for each in ranking.ratings if each.rating]
    low, high = min((it.low for it in rated), default=0), max((it.high for it in rated), default=0)

    def bar(it: Interval) -> Bar:
        scaled = Interval(*((each - low) / (high - low or 1) for each in (it.value, it.low, it.high)))
        return Bar(f"{it.low:.0f} to {it.high:.0f}", scaled)

    rows: list[list[str | Bar]] = [
        [
            it.model,
            *((f"{it.rating.value:.0f}", bar(it.rating), f"{it.elo:.0f}") if it.rating else [write.NONE] * 3),
            *(f"{count:,}" for count in (it.wins, it.ties, it.losses)),
        ]
        for it in ranking.ratings
    ]
    columns = ["Model", "Rating", "95% interval", "Elo", "Wins", "Ties", "Losses"]
    note = "The rating is a Bradley-Terry fit on Elo's scale, in which the order of the matches plays no part."
    sections = (
        Table("Ranking", columns, rows, range(1, 7), note),
        Metrics("Judge", {"Paid": write.money(ranking.dollars)}),
    )
    return EvalReport(ranking.title, ranking.title, "ranking", summary, sections, _data=asdict(ranking))


def combined_report(combined: Combined, focus: Sequence[str]) -> EvalReport:
    board, labels = combined.leaderboard, list(combined.dimensions)
    if unknown := [each for each in focus if each not in (it.model for it in board)]:
        raise InputError(f"No dimension has the model {unknown[0]}; they have {', '.join(it.model for it in board)}")
    summary = [f"The mean of {', '.join(labels)}, in equal parts."]
    summary += [
        f"{it.model} has no score in {', '.join(it.missing)}, and so no combined one." for it in board if it.missing
    ]
    rows: list[list[str | Bar]] = [
        [
            it.model,
            write.percent(it.score.value) if it.score else "incomplete",
            write.bounds(it.score),
            *(write.percent(each.score.value) if each and each.score else MISSING for each in it.dimensions.values()),
            write.money(it.dollars),
            write.duration(it.seconds),
        ]
        for it in board
    ]
    columns = ["Model", "Combined", "95% interval", *labels, "Cost", "Time"]
    sections: list[Section] = [Table("Leaderboard", columns, rows, range(1, len(columns))), *_of_the_complete(board)]
    sections += [
        leaderboard_table(name, in_order(filter(None, (it.dimensions[name] for it in board)))) for name in labels
    ]
    for each in (each for each in board if each.model in focus):
        scores = {name: write.with_bounds(it.score if it else None, MISSING) for name, it in each.dimensions.items()}
        sections.append(Metrics(each.model, scores))
    sections += [
        Metrics("Runs", {name: str(it.run.folder) for name, it in combined.dimensions.items()}),
        Text("Method", METHOD),
    ]
    points = [
        Point(it.model, it.score, it.dollars and it.dollars / answers, it.seconds / answers)
        for it in board
        if it.score and (answers := sum(each.answers for each in it.dimensions.values() if each))
    ]
    data = {"leaderboard": [asdict(each) | {"missing": each.missing} for each in board]}
    return EvalReport("combined", "Combined suites", "combined", summary, sections, _data=data, _points=points)


def _of_the_complete(board: Sequence[CombinedStanding]) -> Iterator[Table]:
    scores = {each.model: each.score.value for each in board if each.score}
    complete = [each for each in board if each.model in scores]
    providers = {name: [it for it in complete if it.provider == name] for name in (it.provider for it in complete)}
    if len(providers) > 1:
        rows = [
            [
                name,
                str(len(own)),
                write.percent(statistics.fmean(scores[it.model] for it in own)),
                write.money(total_dollars(it.dollars for it in own)),
                own[0].model,
            ]
            for name, own in providers.items()
        ]
        yield Table("Providers", ["Provider", "Models", "Mean score", "Cost", "Best"], rows, (1, 2, 3))
    if paid := {it.model: scores[it.model] * 100 / it.dollars for it in complete if it.dollars}:
        rows = [[model, f"{paid[model]:,.0f}"] for model in sorted(paid, key=lambda model: -paid[model])]
        yield Table("Cost efficiency", ["Model", "Points a dollar"], rows, (1,))
    if len(complete) > 1:
        fastest = sorted(complete, key=lambda it: it.seconds)
        rows = [[it.model, write.duration(it.seconds), write.percent(scores[it.model])] for it in fastest]
        yield Table("Speed", ["Model", "Time", "Combined"], rows, (1, 2))
