"""`umwelten review`."""

from collections import Counter
from pathlib import Path
from typing import Annotated

import typer

from umwelten.cli import common, flags
from umwelten.infra.errors import InputError
from umwelten.infra.files import saving, write_atomically
from umwelten.review.report import TITLE, as_markdown
from umwelten.review.reviewing import read_snapshot, removed_names, take_snapshot
from umwelten.review.snapshot import Snapshot
from umwelten.review.tree import nearest_repository

commands = common.command_group()


@commands.command()
def review(
    repository: Annotated[
        Path | None, typer.Argument(metavar="DIR", help="The repository. [default: the one that you are in]")
    ] = None,
    into: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where review.md and review.json go. [default: its reports]")
    ] = None,
    against: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Compare with this snapshot. [default: the last review.json]")
    ] = None,
    check: Annotated[bool, typer.Option("--check", help="Write nothing.")] = False,
    accept_removals: Annotated[
        bool, typer.Option("--accept-removals", help="Let public names go that the snapshot has.")
    ] = False,
    as_json: flags.AsJson = False,
) -> None:
    """Take stock of a Python repository: packages, imports, public names, examples, links and decisions.

    It fails on a broken link, a removed public name, an example without a class, and packages that import each other.
    """
    root = (repository or nearest_repository()).expanduser().resolve()
    if not root.is_dir():
        raise InputError(f"{repository} is not a folder")
    folder = into.expanduser().resolve() if into else root / "reports"
    data, page = folder / "review.json", folder / "review.md"
    if not check and page.is_file() and not (data.exists() and page.read_bytes().startswith(TITLE.encode())):
        raise InputError(f"{page} was not written by a review; move it, or name another folder with --into")
    previous = read_snapshot(against.expanduser() if against else data) if against or data.exists() else None
    snapshot = take_snapshot(root, previous, (page, data))
    removed = [] if accept_removals else removed_names(snapshot)
    snapshot.problems += [f"The public name {name} is gone" for name in removed]
    # Writing would lose what the last review found changed, or the only record of the names that are gone.
    is_same = previous and not against and page.exists() and _findings(previous) == _findings(snapshot)
    if not (check or removed or is_same):
        for file, text in ((page, as_markdown(snapshot)), (data, snapshot.model_dump_json(indent=1) + "\n")):
            with saving(file):
                write_atomically(file, text)
        common.report(f"Wrote {page} and {data.name}.")
    if as_json:
        common.print_json(snapshot.model_dump())
    else:
        print(_summary(snapshot))
    for problem in snapshot.problems:
        common.report(problem)
    if removed:
        common.report("If that is meant, `umwelten review --accept-removals` records it.")
    if snapshot.problems:
        raise typer.Exit(common.FAILED)


def _findings(snapshot: Snapshot) -> object:
    return snapshot.inventory, snapshot.problems


def _summary(snapshot: Snapshot) -> str:
    counts = ", ".join(f"{name.replace('_', ' ')} {len(part)}" for name, part in snapshot.inventory if name != "links")
    changes = Counter(each.section for each in snapshot.changes or ())
    since = ", ".join(f"{section} {count}" for section, count in changes.items()) or "none"
    links = sum(map(len, snapshot.inventory.links.values()))
    return f"Found: {counts}, links {links}" + ("" if snapshot.changes is None else f"\nChanges: {since}")
