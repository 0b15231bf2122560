"""Taking a snapshot, and comparing it with the one before."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from pydantic import ValidationError

from umwelten.infra.errors import ConfigError, list_problems, one_line
from umwelten.infra.files import read_config_text
from umwelten.review.packages import cycle_among, packages_of
from umwelten.review.pages import EXAMPLES_INDEX, Pages
from umwelten.review.snapshot import CLASSES, Change, Inventory, Snapshot
from umwelten.review.surface import public_names
from umwelten.review.tree import files_of, modules_of

PUBLIC_NAMES = "public names"


def read_snapshot(file: Path) -> Snapshot:
    try:
        return Snapshot.model_validate_json(read_config_text(file))
    except ValidationError as error:
        raise ConfigError(
            f"{file} is not a review's snapshot: {one_line(list_problems(error), 200)}. Restore it from git"
        ) from None


def take_snapshot(root: Path, previous: Snapshot | None, reports: Sequence[Path]) -> Snapshot:
    """`reports` are this review's own files. A page may link to them, and they are not read."""
    own = [PurePosixPath(each.relative_to(root)) for each in reports if each.is_relative_to(root)]
    files = [file for file in files_of(root) if file not in own]
    modules, pages = modules_of(root, files), Pages(root, files, own)
    if not (modules or any(file.suffix == ".md" for file in files)):
        raise ConfigError(f"{root} has no Python package and no Markdown page to review")
    inventory = Inventory(
        packages=packages_of(modules),
        public_names=public_names(modules),
        examples=pages.examples(),
        links=pages.links(),
        decisions=pages.decisions(),
    )
    problems = list(pages.broken_links())
    problems += [
        f"{file} has no class in {EXAMPLES_INDEX} ({', '.join(CLASSES)})"
        for file, kind in inventory.examples.items()
        if kind is None
    ]
    if cycle := cycle_among(inventory.packages):
        problems.append(f"Packages import each other: {' → '.join(cycle)}")
    changes = list(_changes(previous.inventory, inventory)) if previous else None
    return Snapshot(problems=problems, changes=changes, inventory=inventory)


def removed_names(snapshot: Snapshot) -> list[str]:
    """Without the members and parameters of what has gone altogether."""
    gone = {each.name for each in snapshot.changes or () if (each.section, each.kind) == (PUBLIC_NAMES, "removed")}
    return sorted(name for name in gone if name.rpartition("(" if "(" in name else ".")[0] not in gone)


def _changes(before: Inventory, after: Inventory) -> Iterator[Change]:
    for (section, old), new in zip(_sections(before).items(), _sections(after).values(), strict=True):
        for name in sorted(old.keys() | new.keys()):
            if name not in new or name not in old:
                yield Change(section=section, kind="added" if name in new else "removed", name=name)
            elif old[name] != new[name]:
                yield Change(section=section, kind="changed", name=f"{name}: {old[name]} → {new[name]}")


def _sections(inventory: Inventory) -> Mapping[str, Mapping[str, str | None]]:
    packages = inventory.packages.items()
    return {
        "packages": {name: f"{each.modules} modules" for name, each in packages},
        "imports": {f"{name} → {used}": None for name, each in packages for used in (*each.imports, *each.libraries)},
        PUBLIC_NAMES: dict.fromkeys(inventory.public_names),
        "examples": inventory.examples,
        "links": {f"{page} → {link}": None for page, links in inventory.links.items() for link in links},
        "decisions": {path: each.status for path, each in inventory.decisions.items()},
    }
