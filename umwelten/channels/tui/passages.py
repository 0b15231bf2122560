"""Widgets that show other people's text. None of them reads markup, or passes on a control character.

Each is one widget however long its text is, since a widget for each paragraph or table cell makes a chat slow.
"""

import time
from collections.abc import Iterable

from rich.console import RenderableType
from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from rich.theme import Theme
from textual.geometry import Size
from textual.selection import Selection
from textual.strip import Strip
from textual.widget import Widget

from umwelten.channels.terminal.markdown import WholeMarkdown, end_of_whole_blocks
from umwelten.channels.terminal.text import harmless
from umwelten.infra.masking import masked

REST_PER_DRAWING = 4

# Rich's own have a black ground, or are too dark to read on a dark one.
_MARKDOWN_STYLES = Theme(
    {
        "markdown.code": "cyan",
        "markdown.link": "none",
        "markdown.link_url": "underline cyan",
        "markdown.block_quote": "italic",
        "markdown.h2": "bold underline",
        "markdown.h3": "bold",
        "markdown.h4": "bold italic",
    }
)


def plain(text: str, style: str = "") -> Text:
    return Text(harmless(masked(text)), style, overflow="fold", tab_size=4)


class Passage(Widget):
    """Wrapped lines, which the mouse can select."""

    def __init__(self, text: Text | None = None, *, id: str | None = None, classes: str | None = None) -> None:
        super().__init__(id=id, classes=classes)
        self._text = text or Text()
        self._drawn: tuple[int, list[Strip]] | None = None
        self.auto_links = False

    def show(self, text: Text) -> None:
        if text != self._text:
            self._text = text
            self.redraw()

    def redraw(self) -> None:
        self._drawn = None
        self.refresh(layout=True)

    def redraw_in_place(self) -> None:
        """For a change that keeps the number of lines."""
        self._drawn = None
        self.refresh()

    def draw(self, width: int) -> Iterable[Strip]:
        return self.strips(self._text, width) if self._text else ()

    def strips(self, renderable: RenderableType, width: int) -> list[Strip]:
        console = self.app.console
        options = console.options.update(width=max(width, 1), height=None)
        if isinstance(renderable, Text):
            options = options.update(no_wrap=bool(renderable.no_wrap), overflow=renderable.overflow or "fold")
        return [Strip(line) for line in console.render_lines(renderable, options, pad=False)]

    def get_content_height(self, container: Size, viewport: Size, width: int) -> int:
        return len(self._lines(width))

    def render_line(self, y: int) -> Strip:
        width, style = self.size.width, self.rich_style
        lines = self._lines(width)
        line = (lines[y] if y < len(lines) else Strip([])).apply_style(style)
        if self.text_selection and (span := self.text_selection.get_span(y)):
            line = self._selected(line, *span)
        return line.adjust_cell_length(width, style).apply_offsets(0, y)

    def get_selection(self, selection: Selection) -> tuple[str, str]:
        lines = "\n".join(line.text for line in self._lines(self.size.width))
        return "\n".join(line.rstrip() for line in selection.extract(lines).split("\n")), "\n"

    def _selected(self, line: Strip, start: int, end: int) -> Strip:
        text = Text.assemble(*((part.text, part.style or "") for part in line), end="")
        text.stylize("reverse", start, None if end == -1 else end)
        return Strip(text.render(self.app.console))

    def _lines(self, width: int) -> list[Strip]:
        if self._drawn is None or self._drawn[0] != width:
            self._drawn = width, list(self.draw(width))
        return self._drawn[1]


class Prose(Passage):
    """Markdown. While it grows, only its last block is drawn again."""

    def __init__(self, markdown: str) -> None:
        super().__init__()
        self._markdown = markdown
        self._settled: tuple[int, str, list[Strip]] = 0, "", []
        self._rested_at = 0.0

    def grow_to(self, markdown: str) -> None:
        """A block that is slow to draw, such as long code, skips calls, which leaves time for keys and the turn."""
        if markdown != self._markdown and time.monotonic() >= self._rested_at:
            self._markdown = markdown
            self.redraw()

    def draw(self, width: int) -> Iterable[Strip]:
        began = time.thread_time()
        drawn_at, settled, lines = self._settled
        if drawn_at != width or not self._markdown.startswith(settled):
            settled, lines = "", []
        rest = self._markdown[len(settled) :]
        # A line that is still being written may yet turn out to belong to the block before it.
        if cut := end_of_whole_blocks(rest[: rest.rfind("\n") + 1]):
            settled, lines = settled + rest[:cut], self._joined(lines, rest[:cut], width)
        self._settled = width, settled, lines
        lines = self._joined(lines, rest[cut:], width)
        self._rested_at = time.monotonic() + REST_PER_DRAWING * (time.thread_time() - began)
        return lines

    def _joined(self, before: list[Strip], markdown: str, width: int) -> list[Strip]:
        code_theme = "github-dark" if self.app.current_theme.dark else "friendly"
        with self.app.console.use_theme(_MARKDOWN_STYLES):
            lines = self.strips(WholeMarkdown(masked(markdown), code_theme), width)
        if lines and not lines[0].text:  # Rich begins a list or a table with a gap of its own
            del lines[0]
        return [*before, Strip([]), *lines] if before and lines else before or lines


def indented(lines: Iterable[Strip], margin: str) -> list[Strip]:
    return [Strip([Segment(margin, Style(dim=True)), *line]) for line in lines]
