"""`umwelten promote`."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.console import Console
from rich.text import Text

from umwelten.channels.terminal.text import escaped
from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.cli.reflect import last_reflection_file
from umwelten.cli.tables import print_table
from umwelten.cli.ticker import Ticker
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import MAX_CONFIG_BYTES, decode_text, read_config_text
from umwelten.infra.secret_shapes import scrubbed
from umwelten.knowledge.gates import GateVerdict
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.promotion import Promotion
from umwelten.knowledge.proposals import Proposal
from umwelten.knowledge.reflection import Reflection
from umwelten.knowledge.targets import FOR_LEARNINGS, TARGETS, checked_target

_SHOWN = {"id", "path", "target", "date", "undone"}

commands = common.command_group()


@commands.command()
def promote(
    text: Annotated[
        list[str] | None,
        typer.Argument(metavar="TEXT", help="The lesson; - reads stdin. [default: the last reflection]"),
    ] = None,
    target: Annotated[
        str | None,
        flags.choice_option(
            "--to",
            "--target",
            "-t",
            of=TARGETS,
            metavar="TARGET",
            help="Where it goes: {}. [default: by its words]",
            judge=checked_target,
        ),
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
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show the diff, and what --gate says.")] = False,
    gate: Annotated[
        Path | None,
        typer.Option(metavar="SUITE", help="Refuse it if this suite regresses. [default: the Habitat's promotionGate]"),
    ] = None,
    no_gate: Annotated[bool, typer.Option("--no-gate", help="Go without the Habitat's promotionGate.")] = False,
    undo: Annotated[
        bool, typer.Option("--undo", help="Undo the latest promotion, or the one whose id is TEXT.")
    ] = False,
    log: Annotated[bool, typer.Option("--log", help="List the promotions that were made.")] = False,
    work_dir: Annotated[Path | None, flags.work_dir_option("The lesson is for that Habitat.")] = None,
    yes: shared.Yes = False,
    project: shared.Project = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show the diff that puts a lesson into the project, and make the change if you agree.

    Where nobody can be asked and --yes is not given, nothing is written and the exit code is 3.
    """
    checks.check_folders(work_dir)
    knowledge = shared.open_knowledge(project or work_dir)
    if work_dir:
        knowledge._habitat = (root := work_dir.expanduser().resolve()), root / "config.json"
    if listing or log:
        return _list(knowledge, as_json) if listing else _log(knowledge, as_json)
    if undo:
        return _undo(knowledge, " ".join(text) if text else None, as_json, dry_run)
    if gate and no_gate:
        raise checks.UsageError("Give one of --gate and --no-gate")
    if sum(bool(each) for each in (text, file, proposal_id)) > 1:
        raise checks.UsageError("Give one of a text, --file and --proposal")
    lesson, suited = _waiting(knowledge, proposal_id) if proposal_id else (_given(knowledge, text, file, discard), None)
    if discard:
        if not isinstance(lesson, Proposal):
            raise checks.UsageError("--discard needs the --proposal that is to go; `promote --list` lists them")
        lesson.close()
        return common.report(f"Discarded. Its file is in {lesson.path.parent / 'decided'}.")
    change = knowledge.promotion(
        lesson, target or suited, title=title, description=description, gate=False if no_gate else gate
    )
    if not as_json:
        _show(change)
    is_asked = bool(change.diff) and not (yes or dry_run)
    question = f"Promote as {change.target}{f', if {change.gate} does not regress' * bool(change.gate)}?"
    is_agreed = not dry_run and (not is_asked or (shared.is_attended() and typer.confirm(question, err=True)))
    verdict = _check(change) if is_agreed or (dry_run and gate) else None
    is_agreed &= not verdict or verdict.passed
    is_written = is_agreed and change.apply()
    if is_agreed and isinstance(lesson, Proposal):
        lesson.close()
    if as_json:
        made = {"target": change.target, "path": str(change.path), "diff": scrubbed(change.diff), "written": is_written}
        common.print_json(made | {"gate": verdict and asdict(verdict)})
    if verdict and not verdict.passed:
        common.report("The promotion is refused, and nothing was written.")
        raise typer.Exit(1)
    if is_asked and not shared.is_attended():
        common.report(f"Nothing was written. With --yes this is promoted as {change.target}.")
        raise typer.Exit(common.PARKED)
    unwritten = "Nothing was written." if change.diff else f"{change.path} has this already."
    return common.report(f"Wrote {change.path}. `umwelten promote --undo` takes it back." if is_written else unwritten)


def _check(change: Promotion) -> GateVerdict | None:
    if not change.gate:
        return None
    common.report(f"Running {change.gate} without the change and with it.")
    verdict = common.run_turns(change.check(Ticker("The gate")))
    assert verdict is not None
    command = "compare" if verdict.runs[1:] else "report"
    common.report("\n".join([*verdict.findings, f"To see more: umwelten eval {command} {verdict.runs[-1]}"]))
    return verdict


def _undo(knowledge: Knowledge, given: str | None, as_json: bool, dry_run: bool) -> None:
    if dry_run:
        raise checks.UsageError("--undo has no dry run; --log lists what can be undone")
    undone = knowledge.undo_promotion(given)
    if as_json:
        common.print_json(undone.model_dump(include=_SHOWN))
    common.report(f"Undid the promotion {undone.id} in {knowledge.project / undone.path}.")


def _log(knowledge: Knowledge, as_json: bool) -> None:
    found = knowledge.promotions()
    if as_json:
        return common.print_json([each.model_dump(include=_SHOWN) for each in found])
    rows = [[it.id, it.date[:10], it.target, it.path + " (undone)" * bool(it.undone)] for it in found]
    return (
        print_table(["ID", "DAY", "TARGET", "FILE"], rows, whole=[0, 1, 2])
        if rows
        else common.report("Nothing was promoted.")
    )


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
        return common.print_json([scrubbed(asdict(each)) for each in found])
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
