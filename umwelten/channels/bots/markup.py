"""What the platforms' formatting shares: reading Markdown, tables as text, and where to cut."""

import bisect
import unicodedata
from collections.abc import Callable

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode
from rich.cells import cell_len

# Without HTML, `<c>` stays text.
_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])
_JOINER = "\N{ZERO WIDTH JOINER}"


def parsed(markdown: str) -> SyntaxTreeNode:
    return SyntaxTreeNode(_MARKDOWN.parse(markdown))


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


def _is_inside_a_sign(text: str, at: int) -> bool:
    before, after = text[at - 1], text[at]
    is_modifier = unicodedata.category(after).startswith("M") or "\U0001f3fb" <= after <= "\U0001f3ff"
    return is_modifier or _JOINER in (before, after) or before == "\\" or before == after == "`"


def _words(node: SyntaxTreeNode) -> str:
    inner = "".join(map(_words, node.children)) if node.children or not node.token else node.content
    return f"{inner} ({node.attrs['href']})" if node.type == "link" and node.attrs["href"] != inner else inner
