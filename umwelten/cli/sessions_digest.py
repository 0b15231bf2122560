"""`umwelten sessions digest`, and `index`, `search` and `analyze`, which work on the same digests."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from umwelten.channels.terminal.text import counted, estimate_line, spend_line
from umwelten.cli import common
from umwelten.cli import history_common as shared
from umwelten.cli.tables import print_table
from umwelten.cli.ticker import Ticker
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge import overview as views
from umwelten.knowledge.digest import Digest, all_digests
from umwelten.knowledge.kinds import KINDS
from umwelten.knowledge.learnings import candidates_of

if TYPE_CHECKING:
    from umwelten.knowledge.digest_runs import DigestRun

commands = common.command_group()
digest = common.command_group("Have a model sum up a project's sessions, and look at what it found.")
commands.add_typer(digest, name="digest")

_ASPECTS = {
    "topics": ("topics", "tags"),
    "tools": ("tools", "languages"),
    "patterns": ("types", "success", "files"),
    "timeline": ("timeline",),
}


@commands.command("index")
@digest.command()
def build(
    session_ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="[default: the project's]")] = None,
    project: shared.Project = None,
    model: shared.Model = None,
    force: shared.Force = False,
    at_once: Annotated[int, typer.Option("--batch-size", "-b", metavar="N", help="Sessions at once.")] = 4,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N that are due.")] = None,
    budget_dollars: common.BudgetDollars = None,
    budget_tokens: common.BudgetTokens = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only give the estimate.")] = False,
    yes: shared.Yes = False,
    kind: Annotated[
        str | None, typer.Option("--format", "-f", metavar="NAME", help="Write an overview too: markdown or json.")
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="PATH", help="Its file or folder. [default: .umwelten/digests]"),
    ] = None,
    as_json: common.AsJson = False,
) -> None:
    """Digest the sessions whose digest is missing or stale, the newest first, after an estimate of the cost.

    A run that was interrupted goes on, unless a limit or a budget is given now.
    Exits with 1 if some session could not be digested.
    """
    if kind not in (None, "markdown", "md", "json"):
        raise InputError(f'An overview is written as markdown or json, not as "{one_line(kind, 40)}"')
    knowledge, budget = shared.open_knowledge(project, model), common.budget_from(budget_dollars, budget_tokens, None)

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
        shared.print_json(result)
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


@digest.command("show")
def show_digest(
    session_id: shared.SessionId = None, project: shared.Project = None, as_json: common.AsJson = False
) -> None:
    """Print one session's digest."""
    session = shared.open_session(session_id, project).session
    if (found := shared.open_knowledge(project).digest_of(session)) is None:
        raise InputError(
            f"{session.id} has no digest in {shared.project_of(project)}; `sessions digest build` makes it"
        )
    if found.is_stale(session):
        common.report("The session has gone on since this digest was made.")
    shared.print_json(scrubbed(found.model_dump())) if as_json else shared.show(views.digest_markdown(found))


@digest.command()
def overview(project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """Print the project's topics, learnings and sessions."""
    found = scrubbed(views.overview_of(_digests(project), candidates_of(shared.project_of(project))))
    shared.print_json(found) if as_json else shared.show(
        views.overview_markdown(shared.project_of(project).name, found).rstrip()
    )


@commands.command("search")
@digest.command()
def search(
    query: Annotated[list[str] | None, typer.Argument(metavar="[QUERY]")] = None,
    project: shared.Project = None,
    tags: Annotated[str, typer.Option(metavar="LIST", help="All of these, with commas.")] = "",
    topic: Annotated[str, typer.Option(metavar="TEXT")] = "",
    tool: Annotated[str, typer.Option(metavar="NAME")] = "",
    kind: Annotated[
        str, typer.Option("--type", metavar="NAME", help="bug-fix, feature, refactor, exploration, question or other.")
    ] = "",
    success: Annotated[str, typer.Option(metavar="NAME", help="yes, partial, no or unclear.")] = "",
    limit: Annotated[int, typer.Option(min=1, metavar="N")] = 10,
    as_json: common.AsJson = False,
) -> None:
    """Search the digests. `umwelten search` searches the messages themselves."""
    from umwelten.knowledge.digesting import Classified

    for flag, given, field in (("--type", kind, "solutionType"), ("--success", success, "successIndicators")):
        if given not in ("", *(known := get_args(Classified.model_fields[field].annotation))):
            raise InputError(f'{flag} is one of {", ".join(known)}, not "{one_line(given, 40)}"')
    wanted = [each.strip() for each in tags.split(",") if each.strip()]
    found = views.matching(
        _digests(project), " ".join(query or ()), tags=wanted, topic=topic, tool=tool, kind=kind, success=success
    )[:limit]
    if as_json:
        return shared.print_json([scrubbed(each.model_dump()) for each in found])
    rows = [[it.session_id, it.day, it.analysis.solution_type, one_line(scrubbed(it.summary), 200)] for it in found]
    return (
        print_table(["ID", "DAY", "TYPE", "SUMMARY"], rows, whole=[0, 1, 2])
        if rows
        else common.report("No digest matches.")
    )


@commands.command()
def analyze(
    project: shared.Project = None,
    aspect: Annotated[str | None, typer.Option("--type", metavar="NAME", help=f"Only {', '.join(_ASPECTS)}.")] = None,
    as_json: common.AsJson = False,
) -> None:
    """Count the digests' topics, tools and kinds of work."""
    if aspect is not None and aspect not in _ASPECTS:
        raise InputError(f'--type is one of {", ".join(_ASPECTS)}, not "{one_line(aspect, 40)}"')
    _print_tallies(
        project, _ASPECTS[aspect] if aspect else [name for each in _ASPECTS.values() for name in each], as_json
    )


@digest.command()
def topics(project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """Count the topics and tags."""
    _print_tallies(project, _ASPECTS["topics"], as_json)


@digest.command()
def patterns(project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """Count the kinds of work, how they went, and the files and tools that keep coming up."""
    _print_tallies(project, [*_ASPECTS["patterns"], "tools"], as_json)


@digest.command()
def stats(project: shared.Project = None, as_json: common.AsJson = False) -> None:
    """Count the digests, by source and by month."""
    _print_tallies(project, ["sources", "timeline"], as_json)


@digest.command()
def knowledge(
    project: shared.Project = None,
    kind: Annotated[str | None, typer.Option(metavar="NAME", help=f"Only {', '.join(KINDS)}.")] = None,
    as_json: common.AsJson = False,
) -> None:
    """List what the digests have learned. `umwelten promote --proposal ID` promotes one."""
    if kind is not None and kind not in KINDS:
        raise InputError(f'--kind is one of {", ".join(KINDS)}, not "{one_line(kind, 40)}"')
    found = [
        it
        for it in views.learned(_digests(project), candidates_of(shared.project_of(project)))
        if kind in (None, it.kind)
    ]
    if as_json:
        return shared.print_json([scrubbed(asdict(each)) for each in found])
    rows = [[each.id or "-", each.kind, one_line(scrubbed(each.text), 2000)] for each in found]
    return print_table(["ID", "KIND", "LEARNED"], rows, whole=[0, 1]) if rows else None


@digest.command()
def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION")],
    project: shared.Project = None,
    model: shared.Model = None,
    as_json: common.AsJson = False,
) -> None:
    """Ask a question of all the project's digests, which is cheaper than `umwelten reflect` and less exact."""
    from umwelten.cli.reflect import print_reflection

    if not (found := _digests(project)):
        raise typer.Exit(1)
    known = shared.open_knowledge(project, model)
    print_reflection(
        known, common.run_turns(known.reflect(" ".join(question), list(map(views.as_transcript, found)))), as_json
    )


def _digests(project: Path | None) -> list[Digest]:
    if not (found := all_digests(shared.project_of(project))):
        common.report(
            f"There are no digests in {shared.project_of(project)}; `umwelten sessions digest build` makes them."
        )
    return found


def _print_tallies(project: Path | None, names: Sequence[str], as_json: bool) -> None:
    found = _digests(project)
    counts = {name: each for name, each in views.tallies(found).items() if name in names}
    if as_json:
        return shared.print_json({"digests": len(found), **counts})
    for place, name in enumerate(name for name in names if counts[name]):
        print(end="\n" * bool(place))
        print_table([name.upper(), "SESSIONS"], ([it, f"{count:,}"] for it, count in counts[name].items()), figures=[1])
    return None
