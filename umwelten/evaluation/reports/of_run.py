"""The report of one run."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from umwelten.channels.terminal.text import counted
from umwelten.evaluation.comparison import compare_models
from umwelten.evaluation.reports import figures as write
from umwelten.evaluation.reports.report import EvalReport, Lines, Metrics, Point, Section, Table, Text
from umwelten.evaluation.results import CaseResult
from umwelten.evaluation.runs import EvalRun
from umwelten.evaluation.standings import Standing, case_scores, score_of

SHOWN_CASES, SHOWN_FAULTS = 30, 10
METHOD = (
    "A score is the mean over cases, each weighted by its points and with its repeats averaged first. An answer that "
    "errored or could not be scored is counted apart, as neither wrong nor right. An interval says where the score "
    "would lie on more cases like these: Wilson's for right or wrong answers, and Student's otherwise. Cost and time "
    "are those of each answer when it was first given, without the judge."
)


def report_of(run: EvalRun) -> EvalReport:
    info, board = run._info, run.leaderboard
    sections: list[Section | None] = [leaderboard_table("Leaderboard", board, is_scored=info.is_scored)]
    if info.is_scored:
        sections += [_against_the_leader(run), _pass_at(board), _by_section(run), _by_case(run)]
    sections += [_faults(run), _details(run), Text("Method", METHOD) if info.is_scored else None]
    points = [
        Point(it.model, it.score, it.dollars and it.dollars / it.answers, it.median_seconds) for it in board if it.score
    ]
    data = {
        "run": info.as_shown(),
        "passed": run.passed,
        "problems": run.problems,
        "leaderboard": list(map(asdict, board)),
    }
    title = f"{run.suite}, run {run.number}" if run.number else run.suite
    found = [each for each in sections if each]
    return EvalReport(
        run.name, title, "run", list(_summary(run)), found, info.ended_at or info.started_at, data, points, run
    )


def leaderboard_table(title: str, board: Sequence[Standing], *, is_scored: bool = True) -> Table:
    columns = {
        "Model": [it.model for it in board],
        "Score": [write.percent(it.score.value if it.score else None) for it in board] * is_scored,
        "95% interval": [write.bounds(it.score) for it in board] * is_scored,
        "Passed": [f"{it.passed:,} of {it.passed + it.failed:,}" for it in board] * is_scored,
        "Answers": [f"{it.answers:,}" for it in board] * (not is_scored),
        **{
            name.title(): [f"{getattr(it, name):,}" for it in board]
            for name in ("unscored",) * is_scored + ("errored", "missing", "partial")
            if any(getattr(it, name) for it in board)
        },
        "Cost": [write.money(it.dollars) if it.answers else write.NONE for it in board],
        "Tokens": [f"{it.tokens:,}" for it in board],
        "Median time": [write.duration(it.median_seconds) for it in board],
    }
    shown = {name: cells for name, cells in columns.items() if cells}
    return Table(title, list(shown), list(zip(*shown.values(), strict=True)), range(1, len(shown)))


def _summary(run: EvalRun) -> Iterator[str]:
    info = run._info
    yield from filter(None, [info.description, info.note])
    repeats = f", {info.repeats} times each" if info.repeats > 1 else ""
    yield f"{counted(info.cases, 'case')} on {counted(len(run._by_model), 'model')}{repeats}."
    yield from run.problems
    if run.passed and info.threshold is not None:
        yield f"Every model reaches the threshold of {info.threshold:.1%}."
    if own := [judge for judge in info.judges if judge in info.models]:
        yield f"{own[0]} judged its own answers, which may favour it."
    if run._unreadable:
        files = counted(len(run._unreadable), "file")
        yield f"No result can be read in {files}: {', '.join(run._unreadable[:5])}."


def _against_the_leader(run: EvalRun) -> Table | None:
    if sum(each.score is not None for each in run.leaderboard) < 2:
        return None
    return write.differences_table("Against the leader", [it for it in compare_models(run).differences if it.cases])


def _pass_at(board: Sequence[Standing]) -> Table | None:
    ks = sorted({k for each in board for k in each.pass_at})
    rows = [[it.model, *(write.with_bounds(it.pass_at.get(k)) for k in ks)] for it in board]
    note = "The chance that at least one of k answers passes."
    return Table("pass@k", ["Model", *(f"pass@{k}" for k in ks)], rows, range(1, len(ks) + 1), note) if ks else None


def _by_section(run: EvalRun) -> Table | None:
    parts: dict[str, dict[str, list[CaseResult]]] = defaultdict(lambda: defaultdict(list))
    for each in run.results:
        parts[each.section or "(none)"][each.model].append(each)
    models = [each.model for each in run.leaderboard]
    rows = [[name, *(write.with_bounds(score_of(part[it])) for it in models)] for name, part in parts.items()]
    return Table("By section", ["Section", *models], rows, range(1, len(models) + 1)) if len(parts) > 1 else None


def _by_case(run: EvalRun) -> Table | None:
    """Of many, only those that some model did not pass."""
    models, cases = [each.model for each in run.leaderboard], list(dict.fromkeys(it.case_id for it in run.results))
    shown, note = cases, ""
    if len(cases) > SHOWN_CASES:
        hard = list(dict.fromkeys(each.case_id for each in run.results if each.outcome != "passed"))
        shown, note = hard[:SHOWN_CASES], f"Of the {len(hard):,} cases that some model did not pass."
    scores = {model: case_scores(run._by_model[model]) for model in models}
    gaps = {(each.case_id, each.model): each.outcome for each in run.results if each.score is None}

    def cell(case: str, model: str) -> str:
        return f"{scores[model][case][0]:.0%}" if case in scores[model] else gaps.get((case, model), write.NONE)

    rows = [[case, *(cell(case, model) for model in models)] for case in shown]
    return Table("By case", ["Case", *models], rows, range(1, len(models) + 1), note, True) if rows else None


def _faults(run: EvalRun) -> Lines | None:
    order = ("errored", "unscored", "failed") if run._info.is_scored else ("errored",)
    alike: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for each in sorted((it for it in run.results if it.outcome in order), key=lambda it: order.index(it.outcome)):
        alike[each.model, each.outcome, each.details].append(each.case_id)
    lines = [
        f"{cases[0]}{f' and {len(cases) - 1:,} more' * (len(cases) > 1)}, {model}: {outcome}{f' ({why})' * bool(why)}"
        for (model, outcome, why), cases in alike.items()
    ]
    more = [f"And {len(lines) - SHOWN_FAULTS:,} more."] * (len(lines) > SHOWN_FAULTS)
    return Lines("What went wrong", [*lines[:SHOWN_FAULTS], *more], True) if lines else None


def _details(run: EvalRun) -> Metrics:
    info, cached = run._info, sum(each.is_cached for each in run.results)
    facts = {
        "Started": info.started_at[:19].replace("T", " ") + " UTC",
        "Habitat": info.habitat,
        "Judge": ", ".join(info.judges),
        "Paid": info.id and f"{counted(info.calls, 'call')}, {info.tokens:,} tokens, cost {write.money(info.dollars)}",
        "From the cache": cached and f"{cached:,} of {counted(len(run.results), 'answer')}",
        "Folder": str(run.folder),
    }
    return Metrics("Run", {name: value for name, value in facts.items() if value})
