"""The conversation on the screen: its latest page, what has come since, and earlier pages when they are wanted."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.text import Text
from textual import message
from textual.app import ComposeResult
from textual.containers import VerticalScroll
from textual.strip import Strip
from textual.widget import AwaitMount, Widget

from umwelten.channels.terminal.text import counted, shortcoming, turn_line
from umwelten.channels.tui.folds import Fold, Reasoning, ToolCard
from umwelten.channels.tui.following import Draft, Update
from umwelten.channels.tui.passages import Passage, Prose, plain
from umwelten.channels.tui.reading import Entry, Page
from umwelten.core.messages import Message
from umwelten.core.task import Task
from umwelten.habitat import artifacts
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked

SAID_LINES = 12
SAID_CHARS = 2000
MARKDOWN_CHARS = 200_000
NOTE_LINES = 5000


class Notes(Passage):
    def __init__(self, line: Text) -> None:
        super().__init__(classes="note")
        self._notes = deque([line], NOTE_LINES)

    def add(self, line: Text) -> None:
        self._notes.append(line)
        self.redraw()

    def draw(self, width: int) -> Iterable[Strip]:
        return self.strips(Text("\n").join(self._notes), width)


class Transcript(VerticalScroll, can_focus=False):
    class EarlierWanted(message.Message):
        """Its top has come into view, and the session has more above it."""

    def __init__(self, work_dir: Path) -> None:
        super().__init__()
        self.start = 0
        """How many of the session's messages come before those shown."""
        self._work_dir = work_dir
        self._top = Passage(id="top")
        self._waiting = Passage(id="waiting", classes="said")
        self._cards: dict[str | None, ToolCard] = {}
        self._reasoning: Reasoning | None = None
        self._answer: Prose | None = None
        self._drafting: str | None = None
        self._opens_folds = False

    def compose(self) -> ComposeResult:
        self._waiting.display = False
        yield self._top
        yield self._waiting

    async def begin(self, page: Page, welcome: Text) -> None:
        self._cards, self._reasoning, self._answer, self._drafting = {}, None, None, None
        with self.app.batch_update():
            await self.remove_children(self.children[1:-1])
            self._waiting.display = False
            self._set_top(page.start, Text() if page.entries else welcome)
            await self._append(self._widgets(page.entries, self._cards))
        self.anchor()

    async def prepend(self, page: Page) -> None:
        """What is in view stays where it is."""
        widgets, width = self._widgets(page.entries, {}), self.scrollable_content_region.width
        held = self.children[1]
        offset = self.scroll_y - held.virtual_region.y
        with self.app.batch_update():
            self._set_top(page.start, Text())
            await self.mount_all(widgets, after=self._top)
            placed = self.arrange(self.size.with_width(width)).placements
            top = next((each.region.y for each in placed if each.widget is held), 0)
            self.virtual_size = self.virtual_size.with_height(self.virtual_size.height + top - held.virtual_region.y)
            self.scroll_to(y=top + offset, animate=False, immediate=True)

    async def follow(self, update: Update) -> None:
        running = update.running
        with self.app.batch_update():
            if update.entries:
                await self._add(update.entries)
            await self._show_draft(update.draft)
            self._drafting = running.task.id if running else None
            waiting = running.waiting if running else ()
            self._waiting.show(Text("\n").join(plain(one_line(masked(each), 400)) for each in waiting))
            self._waiting.display = bool(waiting)
            if not self.start and (update.entries or waiting):
                self._set_top(0, Text())

    def note(self, line: Text) -> None:
        """Something that is said to the person, and is no part of the session. Notes in a row are one block."""
        last = self.children[-2]
        if isinstance(last, Notes):
            last.add(line)
        else:
            self._append([Notes(line)])

    @property
    def is_at_end(self) -> bool:
        return self.scroll_y >= self.max_scroll_y

    def after_paging(self, direction: int) -> None:
        if direction < 0:
            self.want_earlier()
        if self.is_at_end:
            self.anchor()

    def flip_folds(self) -> None:
        self._opens_folds = not self._opens_folds
        for fold in self.query(Fold):
            fold.set_open(self._opens_folds)

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        if new_value < min(old_value, 1):
            self.want_earlier()

    def on_mouse_scroll_up(self) -> None:
        self.want_earlier()

    def want_earlier(self) -> None:
        if self.start and self.scroll_y < 1:
            self.post_message(self.EarlierWanted())

    def _set_top(self, start: int, otherwise: Text) -> None:
        self.start = start
        text = Text(f"↑ {counted(start, 'earlier message')}", "dim") if start else otherwise
        self._top.show(text)
        self._top.display = bool(text)

    def _append(self, widgets: Sequence[Widget]) -> AwaitMount:
        return self.mount_all(widgets, before=self._waiting)

    async def _add(self, entries: Sequence[Entry]) -> None:
        """A stored reply takes the place of its draft. The draft of a turn that was cut short stays in view."""
        widgets = self._widgets(entries, self._cards)
        if any(isinstance(each, Message) and each.role == "assistant" for each in entries):
            if self._reasoning and (stored := next((each for each in widgets if isinstance(each, Reasoning)), None)):
                stored.set_open(self._reasoning.is_open)
            await self._show_draft(Draft())
        elif any(isinstance(each, Task) and each.id == self._drafting for each in entries):
            self._reasoning = self._answer = None
        await self._append(widgets)

    async def _show_draft(self, draft: Draft) -> None:
        if self._reasoning and not draft.reasoning:
            await self._reasoning.remove()
            self._reasoning = None
        if self._answer and not draft.text:
            await self._answer.remove()
            self._answer = None
        if draft.reasoning.strip() and not self._reasoning:
            self._reasoning = Reasoning("")
            self._reasoning.set_open(self._opens_folds)
            await self.mount(self._reasoning, before=self._answer or self._waiting)
        if draft.text.strip() and not self._answer:
            self._answer = Prose("")
            await self._append([self._answer])
        if self._reasoning:
            self._reasoning.grow_to(draft.reasoning, is_live=not self._answer)
        if self._answer:
            self._answer.grow_to(draft.text[:MARKDOWN_CHARS])

    def _widgets(self, entries: Sequence[Entry], cards: dict[str | None, ToolCard]) -> list[Widget]:
        widgets: list[Widget] = []
        for entry in entries:
            widgets += [self._end_of(entry)] if isinstance(entry, Task) else _message_widgets(entry, cards)
        for before, widget in zip([self.children[-2], *widgets], widgets, strict=False):
            if isinstance(widget, Fold):
                widget.set_open(self._opens_folds)
                widget.set_class(isinstance(before, Fold), "-close")
        return widgets

    def _end_of(self, task: Task) -> Passage:
        lines = []
        for each in task.artifacts:
            where = self._work_dir / artifacts.FOLDER / each.file if each.file else "shown in the Shell"
            lines.append(plain(f"Published {each.name}: {where}", "cyan"))
        if task.state == "canceled":
            lines.append(Text("Stopped.", "yellow"))
        elif task.state == "failed":
            lines.append(plain(task.error or "The turn failed.", "red"))
        elif task.prompt and (problem := shortcoming(task.finish_reason, task.answer or "")):
            lines.append(Text(problem, "yellow"))
        elif not task.prompt and not task.answer:
            lines.append(Text("There is nothing to compact.", "dim"))
        if task.ended_at and (task.token_usage.total or not lines):
            lines.append(Text(turn_line(task.token_usage, task.cost, task.ended_at - task.created_at), "dim"))
        return Passage(Text("\n").join(lines), classes="end")


def _message_widgets(said: Message, cards: dict[str | None, ToolCard]) -> Iterator[Widget]:
    """`cards` are the calls that have no result yet."""
    if said.role == "tool":
        if card := cards.pop(said.tool_call_id, None):
            card.finish(said)
    elif said.role == "assistant":
        if said.reasoning and said.reasoning.strip():
            yield Reasoning(said.reasoning)
        if said.name:
            yield Passage(plain(said.name, "bold"), classes="note")
        if said.content.strip():
            yield Prose(masked(said.content)[:MARKDOWN_CHARS])
        if len(said.content) > MARKDOWN_CHARS:
            yield Fold("The rest of this answer", masked(said.content)[MARKDOWN_CHARS:])
        for call in said.tool_calls:
            cards[call.id] = ToolCard(call)
            yield cards[call.id]
    elif said.role == "user" and not said.is_error:
        yield from _said_by_a_person(said)
    elif said.content:
        title = f"Compacted the first {said.compaction.start:,} messages" if said.compaction else "A note to the model"
        yield Fold(title, said.content)


def _said_by_a_person(said: Message) -> Iterator[Widget]:
    text = masked(said.content).strip("\n")
    first = "\n".join(text[:SAID_CHARS].split("\n")[:SAID_LINES])
    lines = [plain(f"Attached: {each.name}", "cyan") for each in said.attachments]
    lines += [plain(said.name, "bold")] if said.name else []
    yield Passage(Text("\n").join([*lines, plain(first)] if first else lines), classes="said")
    if rest := text[len(first) :].removeprefix("\n"):
        yield Fold(f"{len(rest):,} more characters", rest)
