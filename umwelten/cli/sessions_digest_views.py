"""Looking at digests: `umwelten sessions search` and `analyze`, and all of `sessions digest` but `build`."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, get_args

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.cli.tables import print_table
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge import overview as views
from umwelten.knowledge.digest import Digest, all_digests
from umwelten.knowledge.kinds import KINDS
from umwelten.knowledge.learnings import candidates_of

commands = common.command_group()
digest = common.command_group()

_TYPES = ("bug-fix", "feature", "refactor", "exploration", "question", "other")
_SUCCESSES = ("yes", "partial", "no", "unclear")
_ASPECTS = {
    "topics": ("topics", "tags"),
    "tools": ("tools", "languages"),
    "patterns": ("types", "success", "files"),
    "timeline": ("timeline",),
}


@digest.command("show")
def show_digest(
    session_id: shared.SessionId = None, project: shared.Project = None, as_json: flags.AsJson = False
) -> None:
    """Print one session's digest."""
    session = shared.open_session(session_id, project).session
    if (found := shared.open_knowledge(project).digest_of(session)) is None:
        raise InputError(
            f"{session.id} has no digest in {shared.project_of(project)}; `sessions digest build` makes it"
        )
    if found.is_stale(session):
        common.report("The session has gone on since this digest was made.")
    common.print_json(scrubbed(found.model_dump())) if as_json else shared.show(views.digest_markdown(found))


@digest.command()
def overview(project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """Print the project's topics, learnings and sessions."""
    found = scrubbed(views.overview_of(_digests(project), candidates_of(shared.project_of(project))))
    common.print_json(found) if as_json else shared.show(
        views.overview_markdown(shared.project_of(project).name, found).rstrip()
    )


@commands.command("search")
@digest.command()
def search(
    query: Annotated[list[str] | None, typer.Argument(metavar="QUERY", help="Words to look for.")] = None,
    project: shared.Project = None,
    tags: Annotated[str, typer.Option(metavar="LIST", help="Only those with all of these tags, with commas.")] = "",
    topic: Annotated[str, typer.Option(metavar="TEXT", help="Only those about this topic.")] = "",
    tool: Annotated[str, typer.Option("--tool", "-t", metavar="NAME", help="Only those that used this tool.")] = "",
    kind: Annotated[str, flags.choice_option("--type", of=_TYPES, help="Only one type of work: {}.")] = "",
    success: Annotated[str, flags.choice_option(of=_SUCCESSES, help="Only those that went so: {}.")] = "",
    limit: flags.Limit = 10,
    as_json: flags.AsJson = False,
) -> None:
    """Search the digests. `umwelten search` searches the messages themselves."""
    from umwelten.knowledge.digesting import Classified

    for flag, given, field in (("--type", kind, "solutionType"), ("--success", success, "successIndicators")):
        checks.check_choice(flag, given or None, get_args(Classified.model_fields[field].annotation))
    found = views.matching(
        _digests(project),
        " ".join(query or ()),
        tags=checks.listed(tags),
        topic=topic,
        tool=tool,
        kind=kind,
        success=success,
    )[:limit]
    if as_json:
        return common.print_json([scrubbed(each.model_dump()) for each in found])
    rows = [[it.session_id, it.day, it.analysis.solution_type, one_line(scrubbed(it.summary), 200)] for it in found]
    return (
        print_table(["ID", "DAY", "TYPE", "SUMMARY"], rows, whole=[0, 1, 2])
        if rows
        else common.report("No digest matches.")
    )


@commands.command()
def analyze(
    project: shared.Project = None,
    aspect: Annotated[str | None, flags.choice_option("--type", of=_ASPECTS, help="Only {}.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Count the digests' topics, tools and kinds of work."""
    checks.check_choice("--type", aspect, _ASPECTS)
    _print_tallies(
        project, _ASPECTS[aspect] if aspect else [name for each in _ASPECTS.values() for name in each], as_json
    )


@digest.command()
def topics(project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """Count the topics and tags."""
    _print_tallies(project, _ASPECTS["topics"], as_json)


@digest.command()
def patterns(project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """Count the kinds of work, how they went, and the files and tools that keep coming up."""
    _print_tallies(project, [*_ASPECTS["patterns"], "tools"], as_json)


@digest.command()
def stats(project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """Count the digests, by source and by month."""
    _print_tallies(project, ["sources", "timeline"], as_json)


@digest.command()
def knowledge(
    project: shared.Project = None,
    kind: Annotated[str | None, flags.choice_option(of=KINDS, help="Only one kind: {}.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List what the digests have learned. `umwelten promote --proposal ID` promotes one."""
    checks.check_choice("--kind", kind, KINDS)
    found = [
        it
        for it in views.learned(_digests(project), candidates_of(shared.project_of(project)))
        if kind in (None, it.kind)
    ]
    if as_json:
        return common.print_json([scrubbed(asdict(each)) for each in found])
    rows = [[each.id or "-", each.kind, one_line(scrubbed(each.text), 2000)] for each in found]
    return print_table(["ID", "KIND", "LEARNED"], rows, whole=[0, 1]) if rows else None


@digest.command()
def ask(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="What you want to know.")],
    project: shared.Project = None,
    model: flags.ModelName = None,
    as_json: flags.AsJson = False,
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
        checks.check_folders(project)
        common.report(
            f"There are no digests in {shared.project_of(project)}; `umwelten sessions digest build` makes them."
        )
    return found


def _print_tallies(project: Path | None, names: Sequence[str], as_json: bool) -> None:
    found = _digests(project)
    counts = {name: each for name, each in views.tallies(found).items() if name in names}
    if as_json:
        return common.print_json({"digests": len(found), **counts})
    for place, name in enumerate(name for name in names if counts[name]):
        print(end="\n" * bool(place))
        print_table([name.upper(), "SESSIONS"], ([it, f"{count:,}"] for it, count in counts[name].items()), figures=[1])
    return None
