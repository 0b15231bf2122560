"""`umwelten eval`, and `eval run` and `eval cancel`."""

import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli import checks, common, eval_learning, eval_reports, flags
from umwelten.cli import eval_common as shared
from umwelten.cli.ticker import Ticker
from umwelten.infra.errors import InputError
from umwelten.infra.files import saving, write_atomically

if TYPE_CHECKING:
    from umwelten.evaluation import EvalRun, EvalSuite

AD_HOC_AT_ONCE = 3
CANCEL_SECONDS = 30

commands = common.command_group()
evaluations = common.command_group("Run evaluation suites, and report on, compare and rank their results.")
commands.add_typer(evaluations, name="eval")


@evaluations.command()
def run(
    file: Annotated[Path | None, typer.Argument(metavar="SUITE", help="A YAML or Python file.")] = None,
    prompt: Annotated[str | None, typer.Option(metavar="TEXT", help="In place of a suite: what to ask.")] = None,
    name: Annotated[str | None, typer.Option("--id", metavar="NAME", help="What the results are kept as.")] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--models", "-m", metavar="LIST", help="The models, as provider:model, with commas."),
    ] = None,
    all_models: Annotated[bool, typer.Option("--all", help="Use the suite's all_models.")] = False,
    system: Annotated[
        str | None, typer.Option("--system-prompt", "--system", metavar="TEXT", help="More for the system prompt.")
    ] = None,
    temperature: Annotated[
        float | None, typer.Option(min=0, metavar="N", help="The temperature of the answers.")
    ] = None,
    concurrent: Annotated[bool, typer.Option("--concurrent", help="With --prompt: ask several at once.")] = False,
    max_concurrency: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Calls at once to a provider. [default: 5; with --prompt 3]")
    ] = None,
    new: Annotated[bool, typer.Option("--new", help="Begin the next run, and take no answer from the cache.")] = False,
    number: shared.RunNumber = None,
    repeats: Annotated[int | None, typer.Option(min=1, metavar="N", help="Answers to each case.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the first cases.")] = None,
    threshold: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="N", help="Exit with 1 if a model scores below this.")
    ] = None,
    judge_model: shared.JudgeModel = None,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    budget_steps: flags.BudgetSteps = None,
    work_dir: Annotated[Path | None, flags.work_dir_option("With it, that Habitat answers.")] = None,
    results: shared.Results = None,
    format: shared.Format = None,
    files: shared.Files = None,
    as_json: flags.AsJson = False,
) -> None:
    """Run a suite, or send one prompt to several models. Run it again to go on, or to retry what errored.

    Exits with 1 if a model errored, the run is unfinished, or a score is below the threshold.
    """
    from umwelten.core.submission import merged
    from umwelten.evaluation import EvalSuite, folders
    from umwelten.evaluation.running.suite_run import Wishes, output_of, run_suite

    shared.check_outputs(format, files)
    listed = checks.listed(*models or ())
    if (file is None) == (prompt is None):
        raise checks.UsageError("Give either the file of a suite, or --prompt with --id and --models")
    if file is None and not (name and (listed or work_dir)):
        raise checks.UsageError(f"--prompt needs {'--models' if name else '--id, which names its results'}")
    suite = EvalSuite.load(file) if file else _ad_hoc(str(name), str(prompt), concurrent)
    if not file:
        _refuse_a_suites_name(suite.name, output_of(suite, results or (work_dir and work_dir / folders.OUTPUT)))
    given = {"name": name, "concurrency": max_concurrency, "repeats": repeats, "threshold": threshold}
    for option, value in (given | {"judge_model": judge_model, "habitat": work_dir}).items():
        if value is not None:
            setattr(suite, option, value)
    suite.models = list(dict.fromkeys(listed)) or (all_models and suite.all_models) or suite.models
    suite.cases = list(suite.cases)[:limit]
    suite.budget = merged(suite.budget, checks.budget_from(budget_dollars, budget_tokens, budget_steps))
    wishes = Wishes(
        new,
        number,
        results,
        Ticker(suite.name),
        lends_sample=bool(file) or not new,
        system=system,
        temperature=temperature,
    )
    try:
        done = common.run_turns(run_suite(suite, wishes))
    except KeyboardInterrupt:
        common.report("Stopped. The same command goes on from here." if not new else "Stopped.")
        raise typer.Exit(common.CANCELED) from None
    if file or format or files:
        shared.put_out(done.report(), format, files, as_json)
    if not file:
        _put_out_answers(done, keeps=not new, prints=not (format or files), as_json=as_json)
    if done.problems and (not file or format not in (None, "console") or as_json):
        common.report("\n".join(done.problems))
    raise typer.Exit(0 if done.passed else 1)


@evaluations.command()
def cancel(name: shared.RunName, work_dir: shared.Habitat = None, results: shared.Results = None) -> None:
    """Stop a run that another process has under way. Its calls in flight finish, and `eval run` goes on with it."""
    from umwelten.evaluation import folders
    from umwelten.evaluation.running import batch

    folder, deadline = shared.find_folder(name, None, work_dir, results), time.monotonic() + CANCEL_SECONDS
    if not ((info := folders.read_info(folder)) and info.state == "running"):
        raise InputError(f"{name} is not running")
    while info and info.state == "running" and time.monotonic() < deadline:
        common.run_turns(batch.cancel(str(info.batch_id)))
        time.sleep(0.2)
        info = folders.read_info(folder)
    has_ended = info and info.state != "running"
    common.report(
        f"It has ended with {info.done:,} of {info.total:,} results." if info and has_ended else "It is stopping."
    )


evaluations.add_typer(eval_reports.commands)
evaluations.add_typer(eval_learning.commands)


def _ad_hoc(name: str, prompt: str, concurrent: bool) -> "EvalSuite":
    from umwelten.evaluation import Case, EvalSuite

    return EvalSuite(name, [Case(prompt, id="prompt")], concurrency=AD_HOC_AT_ONCE if concurrent else 1)


def _refuse_a_suites_name(name: str, output: Path) -> None:
    from umwelten.evaluation import folders

    runs = folders.runs_in(folders.suite_folder(output, name))
    if runs and ((info := folders.read_info(runs[max(runs)])) is None or info.is_scored):
        raise InputError(f"{name} is the name of a suite that has runs in {output}; choose another --id")


def _put_out_answers(done: "EvalRun", *, keeps: bool, prints: bool, as_json: bool) -> None:
    from umwelten.evaluation.folders import RESPONSES
    from umwelten.evaluation.reports.figures import duration, money

    answers: list[dict[str, Any]] = []
    for result in sorted(done.results, key=lambda each: done._info.models.index(each.model)):
        record, text = result.record(), result.text
        about = {name: record.get(name) for name in ("provider", "model", "tokenUsage", "durationMs")}
        about |= {"cost": None if result.dollars is None else {"totalCost": result.dollars}, "cached": result.is_cached}
        answers.append({"model": result.model, "response": text, "metadata": about})
        if result.outcome == "errored":
            answers[-1] |= {"response": None, "error": record.get("error")}
            continue
        if keeps:
            with saving(file := done.folder.parent.parent / RESPONSES / Path(result._file).name):
                write_atomically(file, json.dumps({"content": text, "metadata": about}, indent=2) + "\n")
        if prints and not as_json:
            facts = [duration(result.seconds), f"{result.tokens:,} tokens", f"cost {money(result.dollars)}"]
            facts += ["from the cache"] * result.is_cached + ["cut off by the timeout"] * result.is_partial
            print(harmless(f"== {result.model} ({', '.join(facts)})\n{text.strip()}\n"), flush=True)
    if prints and as_json:
        common.print_json(answers)
