"""A model's Markdown on a terminal, with none of its text left out."""

import re
from typing import ClassVar

from markdown_it import MarkdownIt
from rich import markdown
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.segment import SegmentLines
from rich.table import Table

from umwelten.channels.terminal.text import harmless

_FENCE = re.compile(r"^ {0,3}(`{3,}|~{3,})(.*)$")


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
        self.parsed = _PARSER.parse(harmless(text))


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
