"""`umwelten sessions`: listing, reading and exporting. Its other commands are in the files beside this one."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, cast, get_args

import typer

from umwelten.cli import (
    checks,
    common,
    flags,
    sessions_digest,
    sessions_explorations,
    sessions_habitat,
    sessions_learnings,
    sessions_probe,
    sessions_schedule,
    sessions_transcript,
)
from umwelten.cli import history_common as shared
from umwelten.cli.option_groups import with_groups
from umwelten.cli.search import open_browser
from umwelten.cli.tables import print_table
from umwelten.cli.transcripts import print_facts, print_messages, print_stream
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions.export import FORMATS, checked_format, export_session, message_json, session_json
from umwelten.sessions.filters import Filters
from umwelten.sessions.history import Order
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.reading import Transcript

commands = common.command_group()
sessions = common.command_group(
    "List, read, export and digest the sessions of Claude Code, Codex, Cursor, pi and Habitats."
)
commands.add_typer(sessions, name="sessions")


@dataclass(frozen=True)
class Chosen:
    session_id: shared.SessionId = None
    project: shared.Project = None
    file: shared.File = None
    session_dir: shared.SessionDir = None

    def open(self) -> Transcript:
        return shared.open_session(self.session_id, self.project, self.file, self.session_dir)


@sessions.command("list")
def list_sessions(
    project: shared.Project = None,
    everywhere: shared.Everywhere = False,
    limit: flags.Limit = 10,
    branch: Annotated[str | None, typer.Option(metavar="NAME", help="Only those on this git branch.")] = None,
    sort: Annotated[
        str, flags.choice_option("--sort", "--sort-by", of=get_args(Order), metavar="BY", help="Sort by {}.")
    ] = "modified",
    source: shared.Source = None,
    since: flags.Since = None,
    until: flags.Until = None,
    sub_agents: Annotated[bool, typer.Option("--sub-agents", help="List sub-agents' sessions too.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """List a project's sessions, the latest first."""
    checks.check_choice("--sort", sort, get_args(Order))
    only = None if everywhere else shared.project_of(project)
    filters = Filters(project=only, branch=branch, source=source, since=since, until=until)
    found = shared.open_history().sessions(limit=limit, order=cast("Order", sort), sub_agents=sub_agents, **filters)
    if only and not found:  # a project that was deleted may still have sessions
        checks.check_folders(project)
    if as_json:
        common.print_json(list(map(session_json, found)))
    elif found:
        shared.print_sessions(found, with_projects=everywhere)
    else:
        common.report("There are no such sessions" + (f" in {only}; --all looks in every project." if only else "."))


@sessions.command()
@with_groups
def show(chosen: Chosen, as_json: flags.AsJson = False) -> None:
    """Show what a session is: where and when it ran, how it began, and what it used."""
    print_facts(chosen.open().session, as_json)


@sessions.command()
@with_groups
def messages(
    chosen: Chosen,
    user_only: Annotated[bool, typer.Option("--user-only", help="Only what the person wrote.")] = False,
    assistant_only: Annotated[bool, typer.Option("--assistant-only", help="Only the replies.")] = False,
    limit: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="The last N, or the first N from --from.")
    ] = None,
    start: Annotated[int | None, typer.Option("--from", min=0, metavar="INDEX", help="Begin at this message.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a session's messages. Tool calls and results are shortened, except with --json."""
    if user_only and assistant_only:
        raise checks.UsageError("Give one of --user-only and --assistant-only")
    role = "user" if user_only else "assistant" if assistant_only else None
    found = chosen.open().messages[start:]
    found = [each for each in found if role in (None, each.role)]
    print_messages(found[-limit:] if limit and start is None else found[:limit], as_json)


@sessions.command()
@with_groups
def stats(chosen: Chosen, as_json: flags.AsJson = False) -> None:
    """Count a session's messages, tool calls, tokens and cost."""
    session = chosen.open().session
    print_facts(session, as_json)
    if session.usage and not as_json:
        counts = (
            (name, it.prompt_tokens, it.cached_tokens, it.cache_write_tokens, it.completion_tokens)
            for name, it in session.usage.items()
        )
        print()
        rows = ([name, *(f"{each:,}" for each in figures)] for name, *figures in counts)
        print_table(["MODEL", "IN", "FROM CACHE", "TO CACHE", "OUT"], rows, figures=range(1, 5))
    if session.tools and not as_json:
        print()
        by_use = sorted(session.tools.items(), key=lambda each: -each[1])
        print_table(["TOOL", "CALLS"], ([name, f"{count:,}"] for name, count in by_use), figures=[1])


@sessions.command()
@with_groups
def tools(
    chosen: Chosen,
    tool: Annotated[str | None, typer.Option("--tool", "-t", metavar="NAME", help="Only this tool's calls.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List a session's tool calls, each with its result."""
    waiting, pairs = dict[str, list[dict[str, object]]](), []
    for message in chosen.open().messages:
        for call in message_json(message).get("calls", ()) if message.calls else ():
            pairs.append({"message": message.index, **call, "result": None, "is_error": False})
            waiting.setdefault(call["id"], []).append(pairs[-1])
        if message.role == "tool" and waiting.get(message.call_id):
            waiting[message.call_id].pop(0).update(result=scrubbed(message.text), is_error=message.is_error)
    pairs = [each for each in pairs if tool is None or each["name"].casefold() == tool.casefold()]
    if as_json:
        return common.print_json(pairs)
    rows = [
        [
            str(it["message"]),
            it["name"],
            one_line(plain_arguments(it["arguments"]), 80),
            "failed: " * it["is_error"] + one_line("-" if it["result"] is None else it["result"], 80),
        ]
        for it in pairs
    ]
    return (
        print_table(["#", "TOOL", "ARGUMENTS", "RESULT"], rows, figures=[0])
        if rows
        else common.report("There are none.")
    )


@sessions.command()
@with_groups
def export(
    chosen: Chosen,
    kind: Annotated[
        str | None,
        flags.choice_option(
            "--format",
            "-f",
            of=("markdown", "json", "html"),
            help="What to write: {}. [default: by -o, or markdown]",
            judge=checked_format,
        ),
    ] = None,
    output: flags.Output = None,
    no_tool_calls: Annotated[bool, typer.Option("--no-tool-calls", help="Only what was said.")] = False,
    no_metadata: Annotated[bool, typer.Option("--no-metadata", help="Without the session's facts.")] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Write a session as Markdown, JSON or one HTML page, with its secrets masked."""
    transcript = chosen.open()
    kind = kind or ("json" if as_json else FORMATS.get(output.suffix[1:].lower() if output else "", "markdown"))
    text = export_session(transcript, kind, tool_calls=not no_tool_calls, metadata=not no_metadata)
    if output is None:
        return shared.show(text) if sys.stdout.isatty() else print(text, end="")
    if output.resolve() == Path(transcript.session.path).resolve():
        raise InputError(f"{output} is the session's own file")
    with saving(output):
        output.write_text(text, "utf-8") if output.is_char_device() or output.is_fifo() else write_atomically(
            output.resolve(), text
        )
    return common.report(f"Wrote {output}.")


@sessions.command()
def problems(source: shared.Source = None, as_json: flags.AsJson = False) -> None:
    """List the records and files that could not be read, by session."""
    found = list(map(session_json, shared.open_history().troubled(source=source)))
    if as_json:
        return common.print_json([{name: each[name] for name in ("id", "path", "problems")} for each in found])
    rows = [
        [f"{count:,}", kind, shared.short_path(it["path"])] for it in found for kind, count in it["problems"].items()
    ]
    return print_table(["COUNT", "WHAT", "FILE"], rows, figures=[0]) if rows else common.report("Everything was read.")


@sessions.command()
@with_groups
def tui(chosen: Chosen, model: flags.ModelName = None) -> None:
    """Open a session in the browser of `umwelten browse`."""
    first = chosen.open().session
    open_browser(
        shared.open_history(), chosen.project, model, Filters(project=shared.project_of(chosen.project)), first=first
    )


@sessions.command("format")
def format_stream() -> None:
    """Make the JSON lines on stdin readable as they come, such as those of `claude --output-format stream-json`."""
    print_stream(sys.stdin.buffer)


sessions.add_typer(sessions_digest.commands)
sessions.add_typer(sessions_probe.commands)
sessions.add_typer(sessions_schedule.commands)
sessions.add_typer(sessions_explorations.explorations, name="explorations")
sessions.add_typer(sessions_learnings.learnings, name="learnings")
sessions.add_typer(sessions_habitat.habitat, name="habitat")
sessions.add_typer(sessions_transcript.transcript, name="transcript")
