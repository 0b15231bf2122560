"""The call that waits for the person's yes, shown whole."""

from collections.abc import Sequence

from rich.text import Text
from textual.app import ComposeResult
from textual.containers import VerticalScroll

from umwelten.channels.terminal.approving import described
from umwelten.channels.tui.passages import Passage
from umwelten.core.task import Approval

READING_SECONDS = 0.4


class Question(VerticalScroll, can_focus=False):
    def __init__(self) -> None:
        super().__init__()
        self.display = False
        self.shown: Approval | None = None
        self.answerable: Approval | None = None
        """The same, after a moment: a key that was pressed twice for one call must not decide the next."""
        self._call = Passage()

    def compose(self) -> ComposeResult:
        yield self._call

    def ask(self, approvals: Sequence[Approval]) -> None:
        first = approvals[0] if approvals else None
        title = f"Run it? ({len(approvals) - 1} more after this)" if approvals[1:] else "Run it?"
        if title != self.border_title:
            self.border_title = title
        if first == self.shown:
            return
        self.shown, self.answerable, self.display = first, None, first is not None
        if first:
            text = Text(described(first), overflow="fold")
            text.stylize("bold", 0, text.plain.index(" needs approval"))
            self._call.show(text)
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
        self.border_subtitle = f"{below:,} more line{'s' * (below > 1)}: PgDn" if below > 0 else None
