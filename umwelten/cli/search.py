"""`umwelten search` and `umwelten browse`."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.channels.terminal.text import counted, harmless
from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions.filters import Filters
from umwelten.sessions.history import History, Hit

commands = common.command_group()


@commands.command()
def search(
    query: Annotated[list[str] | None, typer.Argument(metavar="QUERY", help='Words, and "exact phrases".')] = None,
    source: shared.Source = None,
    project: Annotated[
        Path | None,
        typer.Option("--project", "-p", metavar="DIR", help="The project's folder. [default: every project]"),
    ] = None,
    since: flags.Since = None,
    until: flags.Until = None,
    limit: flags.Limit = 20,
    case_sensitive: Annotated[bool, typer.Option("--case-sensitive", help="Match words exactly as typed.")] = False,
    save: Annotated[str | None, typer.Option(metavar="NAME", help="Keep the result as an Exploration.")] = None,
    no_tui: Annotated[bool, typer.Option("--no-tui", help="Print the result, as in a pipe.")] = False,
    work_dir: shared.Habitat = None,
    sessions_dir: shared.SessionsDir = None,
    model: flags.ModelName = None,
    as_json: flags.AsJson = False,
) -> None:
    """Find sessions of Claude Code, Codex, Cursor, pi, Antigravity and Habitats, the best first.

    On a terminal the result opens in the browser of `umwelten browse`.
    """
    history, words = shared.open_history(work_dir, sessions_dir), " ".join(query or ())
    filters = Filters(source=source, project=project, since=since, until=until)
    if not (no_tui or as_json or save) and shared.is_attended() and sys.stdout.isatty():
        return open_browser(history, project, model, filters, query=words, case_sensitive=case_sensitive)
    hits = history.search(words, limit=limit, case_sensitive=case_sensitive, **filters)
    if not hits:  # a project that was deleted may still have sessions
        checks.check_folders(project)
    if as_json:
        from umwelten.sessions.export import hit_json

        common.print_json(list(map(hit_json, hits)))
    elif hits:
        _print(hits)
    else:
        common.report("No session matches.")
    if save is not None:
        saved = shared.open_knowledge(project, history=history).save_exploration(save, hits)
        common.report(f"{saved.path} has {counted(len(saved.sessions), 'session')}.")
    return None


@commands.command()
def browse(
    project: shared.Project = None,
    everywhere: shared.Everywhere = False,
    source: shared.Source = None,
    since: Annotated[str, flags.when_option("How far back the list goes. A search has no limit.")] = "30d",
    work_dir: shared.Habitat = None,
    sessions_dir: shared.SessionsDir = None,
    model: flags.ModelName = None,
    force: shared.Force = False,
) -> None:
    """Search, read, digest and ask about sessions, and promote what they teach."""
    history = shared.open_history(work_dir, sessions_dir)
    only = (
        None
        if everywhere
        else project or work_dir or (sessions_dir and history._habitats[0][0]) or shared.project_of(None)
    )
    open_browser(history, project or work_dir, model, Filters(source=source, project=only), since=since, force=force)


def open_browser(history: History, project: Path | None, model: str | None, filters: Filters, **options: Any) -> None:
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise InputError("The browser needs a terminal; `umwelten search` and `umwelten sessions` print instead")
    from umwelten.channels.browser.app import Browser, run_browser

    knowledge = shared.open_knowledge(project, model, history)
    history.sessions(limit=1, **filters)  # the first indexing, and a wrong filter, show on the ordinary screen
    history._on_progress = None
    common.run_turns(run_browser(Browser(knowledge, filters, **options)))


def _print(hits: Sequence[Hit]) -> None:
    def styled(text: str, **style: Any) -> str:
        return typer.style(harmless(text), **style) if sys.stdout.isatty() else harmless(text)

    if hits[0].missing:
        common.report("No session has every word. These have most of them.")
    for hit in hits:
        session, without = hit.session, f"lacks: {', '.join(hit.missing)}" if hit.missing else ""
        facts = [
            shared.short_id(session),
            shared.local(session.ended),
            session.project and shared.short_path(session.project),
            without,
        ]
        print(styled(one_line(scrubbed(session.name), 100), bold=True))
        print(styled(" · ".join(filter(None, facts)), dim=True))
        for snippet in (each for each in hit.snippets if each.kind != "title"):
            parts = (styled(text, reverse=True) if is_match else harmless(text) for text, is_match in snippet.parts())
            print(f"  {styled(f'#{snippet.message} {snippet.kind}:', dim=True)} {''.join(parts)}")
        print()
