"""Proposals: lessons that wait, as files under .umwelten/proposals, for a person to promote or discard them."""

import hashlib
import logging
from dataclasses import dataclass
from pathlib import Path

from umwelten.infra.errors import ConfigError
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.front_matter import read_document
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.times import iso
from umwelten.knowledge.documents import essence
from umwelten.knowledge.promotion import title_of
from umwelten.knowledge.targets import checked_target, ranked_targets
from umwelten.knowledge.titles import header_of

log = logging.getLogger(__name__)

DECIDED = "decided"


@dataclass(frozen=True)
class Proposal:
    id: str
    title: str
    target: str
    text: str
    source: str | None
    date: str
    path: Path

    def close(self) -> None:
        """It waits no longer. Its file moves to `decided`, so that the same lesson is not proposed again."""
        with saving(decided := self.path.parent / DECIDED / self.path.name):
            if self.path.exists():
                self.path.replace(decided)


def propose(project: Path, text: str, target: str | None, title: str | None, source: str | None) -> Proposal | None:
    """None if a person has decided on this very lesson already."""
    chosen, text = checked_target(target) if target else ranked_targets(text)[0], scrubbed(text.strip())
    name = hashlib.sha256(essence(text).encode(errors="replace")).hexdigest()[:8]
    file = _folder(project) / f"{name}.md"
    if (file.parent / DECIDED / file.name).exists():
        return None
    with saving(file):
        header = header_of(title=title or title_of(text), target=chosen, date=iso(), source=source)
        write_atomically(file, f"{header}{text}\n".encode(errors="replace"), replace=False)
    return _read(file)


def waiting_in(project: Path) -> list[Proposal]:
    """The latest first. One that cannot be read is reported and left out."""
    found = []
    for file in _folder(project).glob("*.md"):
        try:
            found.append(_read(file))
        except ConfigError as error:
            log.warning("%s. That proposal is left out.", error)
    return sorted(found, key=lambda each: each.date, reverse=True)


def _read(file: Path) -> Proposal:
    page = read_document(file)
    title, target = page.text("title") or title_of(page.body), page.text("target") or ranked_targets(page.body)[0]
    return Proposal(file.stem, title, target, page.body, page.text("source"), page.text("date") or "", file)


def _folder(project: Path) -> Path:
    return project / ".umwelten" / "proposals"
