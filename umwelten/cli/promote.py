"""`umwelten promote`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.text import escaped
from umwelten.cli import common
from umwelten.cli import history_common as shared
from umwelten.cli.reflect import last_reflection_file
from umwelten.cli.tables import print_table
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import MAX_CONFIG_BYTES, decode_text, read_config_text
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.promotion import Promotion
from umwelten.knowledge.proposals import Proposal
from umwelten.knowledge.reflection import Reflection
from umwelten.knowledge.targets import FOR_LEARNINGS, TARGETS

commands = common.command_group()


@commands.command()
def promote(
    text: Annotated[
        list[str] | None, typer.Argument(metavar="[TEXT]", help="- reads stdin. [default: the last reflection]")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option("--to", "--target", "-t", metavar="TARGET", help=f"{', '.join(TARGETS)}. [default: by its words]"),
    ] = None,
    file: Annotated[Path | None, typer.Option("--file", "-f", metavar="FILE", help="The text is in this file.")] = None,
    proposal_id: Annotated[
        str | None, typer.Option("--proposal", metavar="ID", help="A proposal, or something that a digest learned.")
    ] = None,
    title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Names a new file or a skill. [default: its first words]")
    ] = None,
    description: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For a skill: when a model should load it.")
    ] = None,
    listing: Annotated[bool, typer.Option("--list", help="List the proposals that wait.")] = False,
    discard: Annotated[bool, typer.Option("--discard", help="Turn the proposal down.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the diff.")] = False,
    yes: shared.Yes = False,
    project: shared.Project = None,
    as_json: common.AsJson = False,
) -> None:
    """Show the diff that puts a lesson into the project, and make the change if you agree.

    Where nobody can be asked and --yes is not given, nothing is written and the exit code is 3.
    """
    knowledge = shared.open_knowledge(project)
    if listing:
        return _list(knowledge, as_json)
    if sum(bool(each) for each in (text, file, proposal_id)) > 1:
        raise InputError("Give one of a text, --file and --proposal")
    lesson, suited = _waiting(knowledge, proposal_id) if proposal_id else (_given(knowledge, text, file, discard), None)
    if discard:
        if not isinstance(lesson, Proposal):
            raise InputError("--discard needs the --proposal that is to go; `promote --list` lists them")
        lesson.close()
        return common.report(f"Discarded. Its file is in {lesson.path.parent / 'decided'}.")
    change = knowledge.promotion(lesson, target or suited, title=title, description=description)
    if not as_json:
        _show(change)
    is_asked = bool(change.diff) and not (yes or dry_run)
    is_agreed = not dry_run and (
        not is_asked or (shared.is_attended() and typer.confirm(f"Promote as {change.target}?", err=True))
    )
    is_written = is_agreed and change.apply()
    if is_agreed and isinstance(lesson, Proposal):
        lesson.close()
    if as_json:
        shared.print_json(
            {"target": change.target, "path": str(change.path), "diff": scrubbed(change.diff), "written": is_written}
        )
    if is_asked and not shared.is_attended():
        common.report(f"Nothing was written. With --yes this is promoted as {change.target}.")
        raise typer.Exit(common.PARKED)
    unwritten = "Nothing was written." if change.diff else f"{change.path} has this already."
    return common.report(f"Wrote {change.path}." if is_written else unwritten)


def _given(knowledge: Knowledge, text: list[str] | None, file: Path | None, discard: bool) -> str | Reflection:
    if text or file or discard:
        if text == ["-"]:
            return decode_text(sys.stdin.buffer.read(MAX_CONFIG_BYTES))
        return read_config_text(file.expanduser()) if file else " ".join(text or ())
    try:
        found = Reflection.model_validate_json(last_reflection_file(knowledge.project).read_bytes())
    except (OSError, ValueError):
        raise InputError(
            f"There is nothing to promote: give a text, or run `umwelten reflect` in {knowledge.project}"
        ) from None
    common.report(f'The answer to "{one_line(found.question, 80)}":')
    return found


def _waiting(knowledge: Knowledge, given: str) -> tuple[str | Proposal, str | None]:
    """With the target that suits it, unless it names one itself."""
    found: list[tuple[str | Proposal, str | None]] = [
        (it, None) for it in knowledge.proposals() if it.id.startswith(given)
    ]
    found += [(it.text, FOR_LEARNINGS[it.kind]) for it in knowledge.candidates() if it.id.startswith(given)]
    if len(found) != 1:
        trouble = "More than one proposal begins with" if found else "There is no proposal"
        raise InputError(
            f'{trouble} "{one_line(given, 40)}"; `promote --list` and `sessions digest knowledge` list them'
        )
    return found[0]


def _list(knowledge: Knowledge, as_json: bool) -> None:
    found = knowledge.proposals()
    if as_json:
        return shared.print_json([scrubbed(asdict(each)) for each in found])
    rows = [[each.id, each.date[:10], each.target, each.title] for each in found]
    return (
        print_table(["ID", "DAY", "TARGET", "TITLE"], rows, whole=[0, 1, 2])
        if rows
        else common.report("No proposal waits.")
    )


def _show(change: Promotion) -> None:
    """Nothing in it can hide, since this is what a person agrees to."""
    console = Console(soft_wrap=True)
    for line in scrubbed(change.diff).split("\n")[:-1]:
        shown = "\t".join(map(escaped, line.split("\t")))
        console.print(Text(shown, {"+": "green", "@": "cyan"}.get(line[:1], ""))) if console.is_terminal else print(
            shown
        )
    sys.stdout.flush()
