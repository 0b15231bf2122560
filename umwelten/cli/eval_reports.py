"""`umwelten eval list`, `report`, `compare`, `rank` and `combine`."""

from pathlib import Path
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import eval_common as shared
from umwelten.cli.tables import print_table
from umwelten.cli.ticker import Ticker

commands = common.command_group()


@commands.command("list")
def list_runs(
    suite: Annotated[str | None, typer.Argument(metavar="SUITE", help="Only the runs of this one.")] = None,
    work_dir: shared.Habitat = None,
    results: shared.Results = None,
    as_json: flags.AsJson = False,
) -> None:
    """List runs, the latest first."""
    from umwelten.evaluation.overview import runs_under
    from umwelten.evaluation.reports.figures import NONE, money, percent

    outputs = dict.fromkeys(each.resolve() for each in shared.outputs_of(work_dir, results))
    found = [(folder, info) for each in outputs for folder, info in runs_under(each) if suite in (None, info.suite)]
    if as_json:
        return common.print_json([info.as_shown() | {"folder": str(folder)} for folder, info in found])
    rows = [
        [
            f"{it.suite}@{it.number}" if it.number else it.suite,
            it.started_at[:16].replace("T", " "),
            it.state,
            f"{it.done:,}" if it.done >= it.total else f"{it.done:,} of {it.total:,}",
            money(it.dollars) if it.id else NONE,
            *(
                (percent(best.score), best.model)
                if (best := next(iter(it.headlines), None)) and best.score is not None
                else (NONE, "")
            ),
        ]
        for _, it in found
    ]
    if not rows:
        return common.report(f"There are no runs in {next(iter(outputs))}.")
    return print_table(
        ["RUN", "STARTED (UTC)", "STATE", "RESULTS", "PAID", "BEST", "MODEL"], rows, figures=[3, 4, 5], whole=[1, 2]
    )


@commands.command()
def report(
    name: shared.RunName,
    number: shared.RunNumber = None,
    opens: Annotated[bool, typer.Option("--open", help="Write the page into the run's folder, and open it.")] = False,
    work_dir: shared.Habitat = None,
    results: shared.Results = None,
    format: shared.Format = None,
    files: shared.Files = None,
    as_json: flags.AsJson = False,
) -> None:
    """Report on a run, also on one of the TypeScript Umwelten."""
    from umwelten.evaluation.folders import REPORT

    shared.check_outputs(format, files)
    run = shared.open_run(name, number, work_dir, results)
    shared.put_out(run.report(), format, [*(files or ()), *[run.folder / REPORT] * opens], as_json)
    if opens:
        typer.launch((run.folder / REPORT).as_uri())


@commands.command()
def compare(
    first: shared.RunName,
    second: Annotated[
        str | None,
        typer.Argument(metavar="LATER", help="The run to compare it with. [default: RUN, against the one before]"),
    ] = None,
    models: Annotated[
        str | None, typer.Option("--models", "-m", metavar="LIST", help="Compare these of one run with the first.")
    ] = None,
    tolerance: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="N", help="Exit with 1 if a score has fallen by more.")
    ] = None,
    work_dir: shared.Habitat = None,
    results: shared.Results = None,
    format: shared.Format = None,
    files: shared.Files = None,
    as_json: flags.AsJson = False,
) -> None:
    """Compare two runs, or the models of one, case by case."""
    from umwelten import evaluation
    from umwelten.evaluation.folders import runs_in

    shared.check_outputs(format, files)
    if second and models:
        raise checks.UsageError("--models compares the models of one run; name only that one")
    run = shared.open_run(first, None, work_dir, results)
    runs = runs_in(run.folder.parent.parent) if run.number else {}
    if second:
        found = evaluation.compare(run, shared.open_run(second, None, work_dir, results))
    elif not models and (earlier := [number for number in runs if number < run.number]):
        found = evaluation.compare(evaluation.EvalRun(runs[earlier[-1]]), run)
    else:
        found = evaluation.compare_models(run, *checks.listed(models or ""))
    shared.put_out(found.report(), format, files, as_json)
    if tolerance is not None and any(it.has_fallen(tolerance) or not it.cases for it in found.differences):
        common.report("A score has fallen by more than the tolerance, or there was none to compare.")
        raise typer.Exit(1)


@commands.command()
def rank(
    name: shared.RunName,
    number: shared.RunNumber = None,
    judge_model: shared.JudgeModel = None,
    criteria: Annotated[str | None, typer.Option(metavar="TEXT", help="What makes an answer the better one.")] = None,
    mode: Annotated[str, typer.Option(metavar="swiss|all", help="Who meets whom.")] = "swiss",
    rounds: Annotated[int, typer.Option(min=1, metavar="N", help="Rounds of Swiss pairing.")] = 5,
    max_concurrency: Annotated[int, typer.Option(min=1, metavar="N", help="Calls at once to the judge.")] = 5,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    work_dir: shared.Habitat = None,
    results: shared.Results = None,
    format: shared.Format = None,
    files: shared.Files = None,
    as_json: flags.AsJson = False,
) -> None:
    """Rank a run's models by having a judge compare their answers in pairs. Exits with 1 if any pair is not judged."""
    from umwelten.evaluation import ranking

    shared.check_outputs(format, files)
    checks.check_choice("--mode", mode, ("swiss", "all"))
    ranked = ranking.rank(
        shared.open_run(name, number, work_dir, results),
        judge_model=judge_model,
        criteria=criteria or ranking.CRITERIA,
        mode=mode,  # type: ignore[arg-type]
        rounds=rounds,
        concurrency=max_concurrency,
        budget=checks.budget_from(budget_dollars, budget_tokens, None),
        on_progress=Ticker("Matches"),
    )
    shared.put_out((found := common.run_turns(ranked)).report(), format, files, as_json)
    raise typer.Exit(1 if found.stop_reason or any(each.points is None for each in found.matches) else 0)


@commands.command()
def combine(
    names: Annotated[list[str], typer.Argument(metavar="[LABEL=]RUN", help="Each is a dimension.")],
    focus: Annotated[list[str] | None, typer.Option(metavar="MODEL", help="Give it a section of its own.")] = None,
    work_dir: shared.Habitat = None,
    results: shared.Results = None,
    format: shared.Format = None,
    files: shared.Files = None,
    as_json: flags.AsJson = False,
) -> None:
    """Put several suites on one leaderboard."""
    from umwelten import evaluation

    shared.check_outputs(format, files)
    parts = [("", "", each) if Path(each).exists() else each.rpartition("=") for each in names]
    found = [evaluation.Dimension(shared.open_run(name, None, work_dir, results), label) for label, _, name in parts]
    shared.put_out(evaluation.combine(*found).report(focus or ()), format, files, as_json)
