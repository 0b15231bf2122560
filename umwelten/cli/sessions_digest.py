"""`umwelten sessions digest`, and its `build`, which is also `sessions index`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from umwelten.channels.terminal.text import counted, estimate_line, spend_line
from umwelten.cli import checks, common, flags, sessions_digest_views
from umwelten.cli import history_common as shared
from umwelten.cli.ticker import Ticker
from umwelten.infra.errors import one_line
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge import overview as views
from umwelten.knowledge.digest import all_digests
from umwelten.knowledge.learnings import candidates_of

if TYPE_CHECKING:
    from umwelten.knowledge.digest_runs import DigestRun

commands = common.command_group()
digest = common.command_group("Have a model sum up a project's sessions, and look at what it found.")
commands.add_typer(sessions_digest_views.commands)
commands.add_typer(digest, name="digest")
digest.add_typer(sessions_digest_views.digest)


@commands.command("index")
@digest.command()
def build(
    session_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ID", help="The sessions to digest. [default: the project's]")
    ] = None,
    project: shared.Project = None,
    model: flags.ModelName = None,
    force: shared.Force = False,
    at_once: Annotated[
        int, typer.Option("--batch-size", "--max-concurrency", "-b", metavar="N", help="Sessions at once.")
    ] = 4,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N that are due.")] = None,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only give the estimate.")] = False,
    yes: shared.Yes = False,
    kind: Annotated[
        str | None, flags.choice_option("--format", "-f", of=("markdown", "json"), help="Write an overview too: {}.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output", "-o", metavar="PATH", help="The overview's file or folder. [default: .umwelten/digests]"
        ),
    ] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Digest the sessions whose digest is missing or stale, the newest first, after an estimate of the cost.

    A run that was interrupted goes on, unless a limit or a budget is given now.
    Exits with 1 if some session could not be digested.
    """
    if kind not in (None, "markdown", "md", "json"):
        raise checks.UsageError(f'An overview is written as markdown or json, not as "{one_line(kind, 40)}"')
    from umwelten.knowledge.knowledge import MOST_AT_ONCE

    if not 1 <= at_once <= MOST_AT_ONCE:
        raise checks.UsageError(f"--batch-size takes 1 to {MOST_AT_ONCE}, not {at_once}")
    knowledge, budget = shared.open_knowledge(project, model), checks.budget_from(budget_dollars, budget_tokens, None)

    def is_agreed() -> bool:
        return yes or not shared.is_attended() or typer.confirm("Go ahead?", True, err=True)

    async def work() -> dict[str, object]:
        if not (dry_run or session_ids) and (run := await knowledge.unfinished_digests()):
            if not (limit or budget):
                before = await run.progress()
                common.report(
                    f"Going on with an unfinished run, which has done {before.done} of {before.total} sessions."
                )
                if is_agreed():
                    return await _follow(run)
            await run.cancel()
        plan = await knowledge.plan_digests(session_ids or None, force=force, limit=limit)
        for problem in plan.problems:
            common.report(f"{problem}. That session is left out; --force replaces a digest that cannot be read.")
        estimate = asdict(plan.estimate) | {"usage": plan.estimate.usage.model_dump()}
        found = {"due": [each.id for each in plan.sessions], "up_to_date": plan.up_to_date, "estimate": estimate}
        if not plan.sessions:
            common.report(f"There is nothing to digest in {knowledge.project}; {plan.up_to_date:,} are up to date.")
            return found
        due = counted(len(plan.sessions), "session")
        common.report(f"{due} to digest, {plan.up_to_date:,} up to date: {estimate_line(plan.estimate)}.")
        if dry_run or not is_agreed():
            return found
        return found | await _follow(await knowledge.start_digests(plan, at_once=at_once, budget=budget))

    result = common.run_turns(work())
    if (kind or output) and not dry_run:
        _write_overview(knowledge.project, kind, output)
    if as_json:
        common.print_json(result)
    raise typer.Exit(1 if result.get("failures") or result.get("stop_reason") else 0)


async def _follow(run: "DigestRun") -> dict[str, object]:
    tick = Ticker("Digesting sessions")
    ended = await run.wait(
        lambda now: tick(now.done + len(now.failures), now.total, f" · {spend_line(now.token_usage, now.cost)}")
    )
    tick(0, 0)
    for session_id, cause in ended.failures.items():
        common.report(f"{session_id} was not digested: {cause}")
    if ended.stop_reason:
        common.report(f"The run stopped early: {ended.stop_reason.rstrip('.')}.")
    common.report(
        f"Digested {ended.done:,} of {counted(ended.total, 'session')}: {spend_line(ended.token_usage, ended.cost)}."
    )
    spend = {"token_usage": ended.token_usage.model_dump(), "dollars": ended.cost and ended.cost.total_cost}
    return {name: getattr(ended, name) for name in ("total", "done", "failures", "stop_reason")} | spend


def _write_overview(project: Path, kind: str | None, output: Path | None) -> None:
    is_json = kind == "json" or (kind is None and output is not None and output.suffix == ".json")
    file = output or project / ".umwelten" / "digests"
    file = file / f"digest.{'json' if is_json else 'md'}" if file.is_dir() or not file.suffix else file
    found = scrubbed(views.overview_of(all_digests(project), candidates_of(project)))
    with saving(file):
        write_atomically(
            file, json.dumps(found, indent=2) + "\n" if is_json else views.overview_markdown(project.name, found)
        )
    common.report(f"Wrote {file}.")
