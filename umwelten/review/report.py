"""A snapshot as Markdown."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from umwelten.review.snapshot import Snapshot

TITLE = "# Architecture review"


def as_markdown(snapshot: Snapshot) -> str:
    found = snapshot.inventory
    packages = [
        (name, str(each.modules), str(each.lines), ", ".join(each.imports), ", ".join(each.libraries))
        for name, each in found.packages.items()
    ]
    changes = _table(("In", "Change", "What"), ((it.section, it.kind, it.name) for it in snapshot.changes or ()))
    links = sum(map(len, found.links.values()))
    sections = {
        "Problems": "\n".join(f"- {_plain(problem)}" for problem in snapshot.problems) or "None.",
        "Since the snapshot before": "There was none." if snapshot.changes is None else changes,
        "Packages": _table(("Package", "Modules", "Lines", "Imports", "Libraries"), packages),
        "Public names": _table(("Name", "Members and parameters"), _with_counts(found.public_names)),
        "Examples": _table(("File", "Class"), ((file, kind or "") for file, kind in found.examples.items())),
        "Links": f"Into the repository: {links}. The JSON file lists them by page.",
        "Decisions": _table(("Decision", "Status"), ((it.title, it.status) for it in found.decisions.values())),
    }
    return "\n\n".join([TITLE, *(f"## {title}\n\n{text}" for title, text in sections.items())]) + "\n"


def _with_counts(names: Sequence[str]) -> list[tuple[str, str]]:
    known = set(names)

    def outermost(name: str) -> str:
        owner = name.rpartition("(" if "(" in name else ".")[0]
        return outermost(owner) if owner in known else name

    return [(name, str(count - 1)) for name, count in Counter(map(outermost, names)).items()]


def _table(head: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(map(_plain, row))} |" for row in rows]
    return "\n".join([f"| {' | '.join(head)} |", "| --- " * len(head) + "|", *lines]) if lines else "None."


def _plain(text: str) -> str:
    return re.sub(r"[\\`*<\[|&]|(?<![^\W_])_", r"\\\g<0>", " ".join(text.split()))
