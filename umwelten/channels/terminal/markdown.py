"""A model's Markdown on a terminal, with none of its text left out."""

import re
from collections.abc import Iterator, Sequence
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import SegmentLines
from rich.table import Table

from umwelten.channels.terminal.text import harmless

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})(.*)$")
_CELL_BORDER = re.compile(r"(?<!\\)\|")


class _Parser(MarkdownIt):
    def normalizeLinkText(self, link: str) -> str:
        """As it was written. Decoded, `<http://a/%1b>` would hold an escape character."""
        return link


# `List<String>` is text, not HTML to be dropped. A link's definition is shown, for it may arrive after the link.
_PARSER = _Parser("commonmark", {"html": False}).enable(["table", "strikethrough"]).disable("reference")


class _FoldingTable(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for part in super().__rich_console__(console, options):
            for column in part.columns if isinstance(part, Table) else ():
                column.overflow = "fold"
            yield part


class WholeMarkdown(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {"table_open": _FoldingTable}

    def __init__(self, text: str, code_theme: str = "monokai") -> None:
        super().__init__("", code_theme, hyperlinks=False)
        self._lines = harmless(text).split("\n")
        self._tokens = _PARSER.parse(harmless(text))
        for child in (child for token in self._tokens for child in token.children or ()):
            if child.type == "softbreak":  # a model ends a line where it means to, as in a poem or an address
                child.type = "hardbreak"

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """A block that would lose text is shown as it was written."""
        self.parsed = []
        for block in _blocks(self._tokens):
            if _fits(block, self._lines, options.max_width):
                self.parsed += block
            else:
                written = "\n".join(self._lines[slice(*block[0].map or (0, 0))])
                self.parsed.append(Token("code_block", "code", 0, content=written))
        return super().__rich_console__(console, options)


def _blocks(tokens: Sequence[Token]) -> Iterator[Sequence[Token]]:
    start = 0
    for end, token in enumerate(tokens, 1):
        if token.level == 0 and token.nesting <= 0:
            yield tokens[start:end]
            start = end


def _fits(block: Sequence[Token], lines: Sequence[str], width: int) -> bool:
    """The parser drops what is nested too deep and a row's extra cells, and Rich what it has no room for."""
    deepest = max(token.level for token in block)
    if deepest >= _PARSER.options.maxNesting - 1 or 4 * deepest >= width:
        return False
    for table in (token.map for token in block if token.type == "table_open" and token.map):
        cells = [len(_CELL_BORDER.split(line.strip("> \t").strip("|"))) for line in lines[slice(*table)]]
        if max(cells) > cells[0] or 5 * cells[0] > width:
            return False
    return True


def print_markdown(console: Console, text: str) -> None:
    """Rendered on a terminal. A pipe gets the text as it is."""
    if console.is_terminal:
        console.print(WholeMarkdown(text))
    else:
        console.file.write(text if text.endswith("\n") else f"{text}\n")
        console.file.flush()


def last_screenful(console: Console, text: str) -> RenderableType:
    """The end of a text that is still growing, since what has scrolled away cannot be redrawn."""
    return SegmentLines(console.render_lines(WholeMarkdown(text), pad=False)[-max(console.height - 4, 1) :], True)


def end_of_whole_blocks(text: str) -> int:
    """Where the last block starts that nothing later can attach to what is before it."""
    end = position = 0
    fence, after_blank = "", False
    for line in text.splitlines(keepends=True):
        if after_blank and not fence and not line[0].isspace():
            end = position
        if (mark := _FENCE.match(line)) and not fence:
            fence = mark[1]
        elif mark and mark[1].startswith(fence) and not mark[2].strip():
            fence = ""
        after_blank = not line.strip()
        position += len(line)
    return end
