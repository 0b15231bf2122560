"""The call that waits for the person's yes, shown whole."""

from collections.abc import Iterable, Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.strip import Strip

from umwelten.channels.terminal.text import counted, escaped
from umwelten.channels.tui.fields import field_lines, named_values
from umwelten.channels.tui.passages import Passage
from umwelten.core.task import Approval

READING_SECONDS = 0.4


class _Call(Passage):
    approval: Approval | None = None

    def draw(self, width: int) -> Iterable[Strip]:
        if not (approval := self.approval):
            return
        whose = f"{approval.agent}'s " if approval.agent else ""
        why = f" ({' '.join(approval.reason.split())})" if approval.reason else ""
        named = Text.assemble((escaped(whose + approval.tool), "bold"), escaped(f" needs approval{why}"))
        yield from self.strips(named, width)
        fields = [(_name(name), Text(escaped(value))) for name, value in named_values(approval.arguments)]
        yield from field_lines(self, fields, width)


def _name(name: str) -> Text:
    return Text(escaped(name).replace("\n", r"\n") + ":", "cyan")


class Question(VerticalScroll, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self.shown: Approval | None = None
        self.answerable: Approval | None = None
        """The same, after a moment: a key that was pressed twice for one call must not decide the next."""
        self._call = _Call()

    def compose(self) -> ComposeResult:
        yield self._call

    def ask(self, approvals: Sequence[Approval]) -> None:
        first = approvals[0] if approvals else None
        title = "Run it? ^Y yes, ^N no" + (f" ({len(approvals) - 1} more after this)" if approvals[1:] else "")
        if title != self.border_title:
            self.border_title = title
        if first == self.shown:
            return
        self.shown, self.answerable, self.display = first, None, first is not None
        if first:
            self._call.approval = first
            self._call.redraw()
            self.scroll_home(animate=False)
            self.call_after_refresh(self.set_timer, READING_SECONDS, lambda: self._allow(first))
            self.app.bell()

    def on_resize(self) -> None:
        self._say_if_there_is_more()

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._say_if_there_is_more()

    def _allow(self, approval: Approval) -> None:
        if approval is self.shown:
            self.answerable = approval

    def _say_if_there_is_more(self) -> None:
        below = round(self.max_scroll_y - self.scroll_y)
        self.border_subtitle = f"{counted(below, 'more line')}: PgDn" if below > 0 else None
