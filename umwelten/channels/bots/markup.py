"""What the platforms' formatting shares: reading Markdown, tables as text, and where to cut."""

import bisect
import re
import unicodedata
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

MOST_LEVELS = 20

_JOINER = "\N{ZERO WIDTH JOINER}"


def parsed(markdown: str) -> SyntaxTreeNode:
    """Empty for a text that is nested so deeply that the parser would drop some of it, or run out of stack."""
    # Without HTML, `<c>` stays text. Without references, a line such as `[Ada]: hello` does too.
    parser = MarkdownIt("commonmark", {"html": False, "maxNesting": MOST_LEVELS}).disable("reference")
    tokens, lines = parser.enable(["table", "strikethrough"]).parse(markdown), lines_of(markdown)
    if any(_has_extra_cells(lines[slice(*each.map)]) for each in tokens if each.type == "table_open" and each.map):
        tokens = parser.disable("table").parse(markdown)
    is_too_deep = any(each.level >= MOST_LEVELS - 1 for token in tokens for each in (token, *(token.children or ())))
    return SyntaxTreeNode([] if is_too_deep else tokens)


def lines_of(markdown: str) -> list[str]:
    """As the parser numbers them."""
    return re.split(r"\r\n?|\n", markdown)


def units(text: str) -> int:
    """Length as the platforms count it, in UTF-16."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def table_as_text(table: SyntaxTreeNode) -> str:
    """Neither platform has tables, so this is for a block in a fixed font."""
    rows = [[_words(cell) for cell in row.children] for group in table.children for row in group.children]
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    padded = ([cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in padded)


def cut(text: str, most: int, fits: Callable[[int], bool]) -> int:
    """How much of the text to take: up to a paragraph, line or word near the limit, and never half of a sign."""
    end = max(1, bisect.bisect_left(range(1, min(len(text), most) + 1), True, key=lambda count: not fits(count)))
    if end == len(text):
        return end
    for gap in ("\n\n", "\n", " "):
        if (found := text.rfind(gap, end // 2, end)) > 0:
            return found + len(gap)
    return next((at for at in range(end, end // 2, -1) if not _is_inside_a_sign(text, at)), end)


def _has_extra_cells(table: list[str]) -> bool:
    """A parser drops those beyond the heading's, as when a cell holds `ls | wc`."""
    bars = [len(re.findall(r"(?<!\\)\|", row.strip().removeprefix("|").removesuffix("|"))) for row in table]
    return max(bars) > bars[1]


def _is_inside_a_sign(text: str, at: int) -> bool:
    before, after = text[at - 1], text[at]
    is_modifier = unicodedata.category(after).startswith("M") or "\U0001f3fb" <= after <= "\U0001f3ff"
    return is_modifier or _JOINER in (before, after) or before == "\\" or before == after == "`"


def _words(node: SyntaxTreeNode) -> str:
    inner = "".join(map(_words, node.children)) if node.children or not node.token else node.content
    return f"{inner} ({node.attrs['href']})" if node.type == "link" and node.attrs["href"] != inner else inner
