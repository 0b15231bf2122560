"""`umwelten reflect`."""

import contextlib
import hashlib
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console

from umwelten.channels.terminal.markdown import print_markdown
from umwelten.channels.terminal.text import counted, estimate_line, harmless, spend_line
from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.infra.errors import InputError
from umwelten.infra.files import write_atomically
from umwelten.infra.threads import in_thread
from umwelten.knowledge.knowledge import LATEST, Knowledge, Subject
from umwelten.knowledge.reflection import Reflection, checked_question
from umwelten.sessions.places import history_folder

CALLS_WITHOUT_ASKING = 10

commands = common.command_group()


@commands.command()
def reflect(
    question: Annotated[list[str], typer.Argument(metavar="QUESTION", help="What you want to know.")],
    session_ids: Annotated[
        list[str] | None, typer.Option("--session", "-s", metavar="ID", help="Read this one. Repeatable.")
    ] = None,
    exploration: Annotated[
        str | None, typer.Option("--exploration", "-e", metavar="NAME", help="Read a saved Exploration.")
    ] = None,
    search: Annotated[str | None, typer.Option(metavar="QUERY", help="Read the best sessions of a search.")] = None,
    files: Annotated[
        list[Path] | None, typer.Option("--file", metavar="FILE", help="Read this history file. Repeatable.")
    ] = None,
    project: shared.Project = None,
    everywhere: shared.Everywhere = False,
    source: shared.Source = None,
    since: flags.Since = None,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="How many of the latest, or of a search's.")] = LATEST,
    whole: Annotated[bool, typer.Option("--whole", help="Read long tool results in full.")] = False,
    save: Annotated[bool, typer.Option("--save", help="Keep the answer in .umwelten/reflections.")] = False,
    model: flags.ModelName = None,
    force: shared.Force = False,
    budget_dollars: flags.BudgetDollars = None,
    budget_tokens: flags.BudgetTokens = None,
    yes: shared.Yes = False,
    as_json: flags.AsJson = False,
) -> None:
    """Answer a question from sessions, citing their messages. By default it reads the project's latest five.

    `umwelten promote` then puts the answer into the project.
    """
    asked, knowledge = checked_question(" ".join(question)), shared.open_knowledge(project, model)
    history, only = knowledge.history, None if everywhere else knowledge.project

    def subjects() -> list[Subject]:
        found: list[Subject] = [*(session_ids or ()), *map(history.load_file, files or ())]
        if exploration is not None:
            found.append(saved := knowledge.exploration(exploration))
            if saved.missing:
                common.report(f"Not on this machine, and not read: {', '.join(saved.missing)}.")
        if search is not None:
            found += history.search(search, limit=limit, project=only, source=source, since=since)
        elif not found:
            found += history.sessions(limit=limit, project=only, source=source, since=since)
        if not found:
            raise InputError("No session matches" + (f" in {only}; --all looks in every project" if only else ""))
        return found

    async def work() -> Reflection:
        chosen = await in_thread(subjects)
        if (estimate := await knowledge.estimate_reflection(chosen, whole=whole)).calls > 1:
            common.report(f"Reading in pieces: {estimate_line(estimate)}.")
        if estimate.calls > CALLS_WITHOUT_ASKING and not yes and shared.is_attended():
            typer.confirm("Go ahead?", True, abort=True, err=True)
        budget = checks.budget_from(budget_dollars, budget_tokens, None)
        return await knowledge.reflect(asked, chosen, whole=whole, force=force, budget=budget)

    found = common.run_turns(work())
    print_reflection(knowledge, found, as_json)
    if save:
        (change := knowledge.promotion(found, "saved-reflection", title=asked)).apply()
        common.report(f"It is kept in {change.path}.")


def print_reflection(knowledge: Knowledge, found: Reflection, as_json: bool) -> None:
    """It is remembered too, for `umwelten promote`."""
    with contextlib.suppress(OSError):
        (file := last_reflection_file(knowledge.project)).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_atomically(file, found.model_dump_json(), mode=0o600)
    if as_json:
        common.print_json(found.model_dump(mode="json"))
    else:
        print_markdown(Console(), harmless(found.markdown))
    notes = [f"Read {counted(len(found.session_ids), 'session')} in {counted(found.pieces, 'piece')}"]
    notes.append(
        spend_line(found.token_usage, found.cost) if found.token_usage.total else "answered before, so it cost nothing"
    )
    common.report(" · ".join(notes))
    if found.shortened:
        common.report(f"{counted(found.shortened, 'long tool result')} had only their ends read; --whole reads all.")
    if found.unfounded:
        common.report(f"{counted(found.unfounded, 'citation')} of messages that do not exist had to be taken out.")
    if found.is_cut_off or not found.citations:
        common.report(
            "The answer was cut off at the model's limit." if found.is_cut_off else "The answer cites no message."
        )


def last_reflection_file(project: Path) -> Path:
    return history_folder() / "reflections" / f"{hashlib.sha256(bytes(project)).hexdigest()[:16]}.json"
