"""The parts of a chat that are one line until they are opened: tool calls, reasoning and summaries."""

from collections.abc import Iterable

from rich.text import Text
from textual import events
from textual.strip import Strip

from umwelten.channels.tui.fields import field_lines, named_values
from umwelten.channels.tui.passages import Passage, indented, plain
from umwelten.core.context import parse_arguments
from umwelten.core.messages import Message, ToolCall
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked

MOST_CHARS = 50_000
THINKING_LINES = 3


def capped(text: str, style: str = "") -> Text:
    """Masked before it is cut, or the beginning of a secret would show."""
    shown = plain(masked(text)[:MOST_CHARS].rstrip(), style)
    if len(text) > MOST_CHARS:
        shown.append(f"\n… {len(text) - MOST_CHARS:,} more characters are in the session's transcript", "dim italic")
    return shown


class Fold(Passage, can_focus=True):
    FOCUS_ON_CLICK = False

    def __init__(self, title: str = "", body: str = "") -> None:
        super().__init__()
        self._title, self._body = title, body
        self.is_open = False

    def heading(self) -> Text:
        return plain(self._title, "dim")

    def contents(self, width: int) -> Iterable[Strip]:
        return self.strips(capped(self._body, "dim"), width)

    def set_open(self, is_open: bool) -> None:
        if is_open != self.is_open:
            self.is_open = is_open
            self.redraw()

    def key_enter(self, event: events.Key) -> None:
        event.stop()
        self.set_open(not self.is_open)

    def on_click(self) -> None:
        if not self.text_selection:
            self.set_open(not self.is_open)

    def draw(self, width: int) -> Iterable[Strip]:
        sign = ("▾ " if self.is_open else "▸ ", "dim")
        yield from self.strips(Text.assemble(sign, self.heading(), no_wrap=True, overflow="ellipsis"), width)
        if self.is_open:
            yield from indented(self.contents(width - 2), "  ")


class Reasoning(Fold):
    """While the model is at it, its last lines show even when it is closed."""

    def __init__(self, text: str) -> None:
        super().__init__(body=text)
        self._is_live = False

    def grow_to(self, text: str, *, is_live: bool) -> None:
        if (text, is_live) != (self._body, self._is_live):
            self._body, self._is_live = text, is_live
            self.redraw()

    def heading(self) -> Text:
        if self._is_live or self.is_open:
            return Text("Reasoning", "dim")
        return Text.assemble(("Reasoning  ", "dim"), plain(one_line(masked(self._body), 300), "dim italic"))

    def contents(self, width: int) -> Iterable[Strip]:
        return self.strips(capped(self._body.strip(), "dim italic"), width)

    def draw(self, width: int) -> Iterable[Strip]:
        yield from super().draw(width)
        if self._is_live and not self.is_open:
            latest = plain(" ".join(masked(self._body)[-MOST_CHARS // 10 :].split()), "dim italic")
            yield from indented(self.strips(latest, width - 2)[-THINKING_LINES:], "  ")


class ToolCard(Fold):
    def __init__(self, call: ToolCall) -> None:
        super().__init__()
        self._call = call
        self._result: Message | None = None

    def finish(self, result: Message) -> None:
        self._result = result
        self.redraw()

    def heading(self) -> Text:
        result = self._result
        sign = ("• ", "yellow") if result is None else ("✗ ", "red") if result.is_error else ("✓ ", "green")
        name = plain(one_line(self._call.name, 80), "bold")
        if self.is_open:
            return Text.assemble(sign, name)
        given = plain(one_line(", ".join(value for _, value in self._arguments()), 300), "dim")
        return Text.assemble(sign, name, "  ", given)

    def contents(self, width: int) -> Iterable[Strip]:
        fields = [(plain(f"{name}:", "cyan"), capped(value)) for name, value in self._arguments()]
        if result := self._result:
            sign, style = ("red", "red") if result.is_error else ("green", "dim")
            parsed = parse_arguments(result.content) if len(result.content) <= MOST_CHARS else None
            given = named_values(parsed) if parsed else [("result", result.content or "(nothing)")]
            fields += [(plain(f"→ {name}:", sign), capped(value, style)) for name, value in given]
        return field_lines(self, fields, width)

    def draw(self, width: int) -> Iterable[Strip]:
        yield from super().draw(width)
        if self._result and self._result.is_error and not self.is_open:
            why = plain(one_line(masked(self._result.content), 2 * max(width - 12, 10)), "red")
            yield from indented(self.strips(why, width - 4), "    ")

    def _arguments(self) -> list[tuple[str, str]]:
        parsed = parse_arguments(self._call.arguments)
        return named_values({"arguments": self._call.arguments} if parsed is None else parsed)
