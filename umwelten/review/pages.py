"""What the Markdown pages say: their links, the classes of the examples, and the design decisions."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from markdown_it import MarkdownIt
from markdown_it.token import Token

from umwelten.infra.files import decode_text
from umwelten.review.snapshot import CLASSES, Decision

EXAMPLES_INDEX = PurePosixPath("examples/README.md")
_DECISION_FOLDERS = ("decisions", "adr")
_ELSEWHERE = re.compile(r"//|[A-Za-z][A-Za-z0-9+.-]*:")
_NAMED = re.compile(r"""\b(?:id|name)=["']([^"']+)""")
# Relative links to these leave the tree on purpose.
_ON_GITHUB = re.compile(r"(\.\./)+(issues|pulls?|actions|releases|wiki|discussions|security|commits?|compare)(/.*)?")
_STATUS = re.compile(r"^status\b:?\s*(\w+)", re.IGNORECASE | re.MULTILINE)


@dataclass(frozen=True)
class Page:
    path: PurePosixPath
    tokens: list[Token]

    def links(self) -> list[str]:
        return sorted({link for token in self.tokens for link in _links_in(token)})

    def headings(self) -> list[str]:
        return [_text(self.tokens[at + 1]) for at, token in enumerate(self.tokens) if token.type == "heading_open"]

    def anchors(self) -> set[str]:
        """As GitHub makes them."""
        slugs = Counter(re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in self.headings())
        html = (each.content for token in self.tokens for each in token.children or [token] if "html" in each.type)
        named = {"top", *(name.lower() for text in html for name in _NAMED.findall(text))}
        return named | {f"{slug}-{n}" if n else slug for slug, count in slugs.items() for n in range(count)}

    def rows(self) -> Iterator[list[Token]]:
        cells: list[Token] = []
        for token in self.tokens:
            if token.type == "tr_close":
                yield cells
            cells = [] if token.type == "tr_open" else [*cells, token] if token.type == "inline" else cells

    def target_of(self, link: str) -> PurePosixPath:
        place = unquote(link.partition("#")[0].partition("?")[0])
        return PurePosixPath(os.path.normpath(self.path.parent / place).lstrip("/")) if place else self.path


class Pages:
    def __init__(self, root: Path, files: list[PurePosixPath], to_come: Sequence[PurePosixPath] = ()) -> None:
        self._files = files
        self._present = {each for file in (*files, *to_come) for each in (file, *file.parents)}
        parser = MarkdownIt("commonmark").enable("table")
        self._pages = {file: Page(file, parser.parse(_read(root / file))) for file in files if file.suffix == ".md"}

    def links(self) -> dict[str, list[str]]:
        return {str(path): links for path, page in self._pages.items() if (links := page.links())}

    def broken_links(self) -> Iterator[str]:
        for page in self._pages.values():
            for link in page.links():
                target, anchor = page.target_of(link), unquote(link.partition("#")[2])
                if target not in self._present and not _ON_GITHUB.fullmatch(str(target)):
                    yield f"{page.path} links to {unquote(link)}, which is not in the repository"
                elif anchor and target in self._pages and anchor.lower() not in self._pages[target].anchors():
                    yield f"{page.path} links to {unquote(link)}, which has no such heading"

    def examples(self) -> dict[str, str | None]:
        """A row of the index that links to a file or a folder, and names a class in a cell, gives it that class."""
        classes: dict[PurePosixPath, str] = {}
        if index := self._pages.get(EXAMPLES_INDEX):
            for row in index.rows():
                if kind := next((word for cell in row if (word := _text(cell).lower()) in CLASSES), None):
                    classes |= {index.target_of(link): kind for link in _links_in(row[0])}
        return {
            str(file): next((classes[each] for each in (file, *file.parents) if each in classes), None)
            for file in self._files
            if file.is_relative_to(EXAMPLES_INDEX.parent) and file != EXAMPLES_INDEX
        }

    def decisions(self) -> dict[str, Decision]:
        found = {}
        for path, page in self._pages.items():
            if path.parent.name in _DECISION_FOLDERS and path.name[0].isdigit():
                status = _STATUS.search("\n".join(_text(token) for token in page.tokens if token.type == "inline"))
                title = next(iter(page.headings()), path.stem)
                found[str(path)] = Decision(title=title, status=status[1].lower() if status else "accepted")
        return found


def _read(file: Path) -> str:
    try:
        return decode_text(data := file.read_bytes())
    except ValueError:
        return data.decode(errors="replace")


def _text(inline: Token) -> str:
    return "".join("\n" if each.type == "softbreak" else each.content for each in inline.children or ())


def _links_in(token: Token) -> Iterator[str]:
    for child in token.children or ():
        link = str(child.attrGet("href") or child.attrGet("src") or "")
        if link and not _ELSEWHERE.match(link):
            yield link
