"""What opens over the browser: a question, and a promotion with its diff."""

from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, TextArea

from umwelten.channels.browser import views
from umwelten.channels.tui.passages import Passage
from umwelten.infra.errors import UmweltenError
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.promotion import Promotion, title_of
from umwelten.knowledge.targets import ranked_targets


class Question(ModalScreen[str | None]):
    """Gives what was typed. Without a box, it gives "" for a yes."""

    BINDINGS = [Binding("escape", "dismiss(None)"), Binding("enter", "dismiss('')")]

    def __init__(self, title: str, words: str, typed: str | None = "") -> None:
        super().__init__()
        self._title, self._words, self._typed = title, words, typed

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = self._title, "Enter goes ahead · Esc closes"
            yield Passage(views.text(self._words))
            if self._typed is not None:
                yield Input(self._typed)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        self.dismiss(event.value.strip() or None)


class Promoting(ModalScreen[Promotion | None]):
    """Gives the Promotion whose diff was on the screen, once it has been applied."""

    AUTO_FOCUS = "#targets"
    BINDINGS = [Binding("escape", "dismiss(None)", priority=True), Binding("ctrl+s", "apply", priority=True)]

    def __init__(self, knowledge: Knowledge, lesson: str) -> None:
        super().__init__()
        self._knowledge, self._targets = knowledge, ranked_targets(lesson)
        self._lesson = TextArea(views.text(lesson).plain, id="lesson", placeholder="The lesson")
        self._named = Input(placeholder="Its title", id="title", compact=True)
        self._choice, self._diff = OptionList(*self._targets, id="targets"), Passage()
        self._shown: Promotion | None = None

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Promote", "Tab moves · Ctrl-S writes the diff · Esc closes"
            yield self._lesson
            yield self._named
            with Horizontal(id="choices"):
                yield self._choice
                yield VerticalScroll(self._diff, id="diff")

    def on_mount(self) -> None:
        self._plan()
        if not self._lesson.text:
            self._lesson.focus()

    def on_text_area_changed(self) -> None:
        self._plan()

    def on_input_changed(self) -> None:
        self._plan()

    def on_option_list_option_highlighted(self) -> None:
        self._plan()

    def action_apply(self) -> None:
        if self._shown and self._shown.diff and not any(each.is_running for each in self.workers if each.node is self):
            self.run_worker(self._apply(self._shown))

    async def _apply(self, change: Promotion) -> None:
        """Closing the dialog cancels this."""
        try:
            if change.gate:
                self._diff.show(views.text(f"Running {change.gate} without the change and with it."))
                await change.check()
            change.apply()
            self.dismiss(change)
        except UmweltenError as error:
            self._plan()
            self.notify(views.text(str(error)).plain, severity="error", markup=False)

    def _plan(self) -> None:
        target, lesson = self._targets[self._choice.highlighted or 0], self._lesson.text
        self._named.placeholder = f"Title: {title_of(lesson)}"
        try:
            self._shown = change = self._knowledge.promotion(lesson, target, title=self._named.value.strip() or None)
        except UmweltenError as error:
            self._shown = None
            self._diff.show(views.text(str(error), "yellow"))
        else:
            self._diff.show(views.diff(change.diff) if change.diff else views.text(f"{change.path} has this already."))
