"""The lines around the conversation: who answers and at what cost, what is going on, and which keys work now."""

import time
from collections.abc import Iterable, Sequence

from rich.cells import cell_len
from rich.text import Text
from textual.strip import Strip

from umwelten.channels.terminal.text import dollars, spend_line
from umwelten.channels.tui.following import Update
from umwelten.channels.tui.passages import Passage, plain
from umwelten.core.response import Spend
from umwelten.infra.errors import one_line

SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
FRAME_SECONDS = 0.125


class Heading(Passage):
    """As the terminal narrows, it leaves out the session's id, then the tokens in and out."""

    def __init__(self) -> None:
        super().__init__()
        self._names = ("", "", "")
        self._spend = Spend()

    def set_names(self, habitat: str, answerer: str, session_id: str) -> None:
        self._names = habitat, one_line(answerer, 80), session_id
        self.redraw()

    def set_spend(self, spend: Spend) -> None:
        self._spend = spend
        self.redraw()

    def draw(self, width: int) -> Iterable[Strip]:
        habitat, answerer, session_id = self._names
        usage, cost = self._spend.usage, self._spend.cost
        whole = spend_line(usage, cost) if usage.total else ""
        short = whole and (dollars(cost) if cost else f"{usage.total:,} tokens")
        for about, spend in ((f"{answerer} · {session_id}", whole), (answerer, whole), (answerer, short)):
            line = Text.assemble(plain(habitat, "bold"), plain(f"  {about}"), no_wrap=True)
            if line.cell_len + len(spend) + 2 <= width:
                break
        line.truncate(max(width - len(spend) - 2, 1), overflow="ellipsis", pad=True)
        return self.strips(line.append(f"  {spend}"), width)


class Activity(Passage):
    def __init__(self) -> None:
        super().__init__()
        self._doing, self._began = "", 0.0
        self._progress: Sequence[str] = ()

    def on_mount(self) -> None:
        self._ticking = self.set_interval(FRAME_SECONDS, self.redraw_in_place, pause=True)

    def tell(self, doing: str, progress: Sequence[str] = ()) -> None:
        if (doing, progress) == (self._doing, self._progress):
            return
        if not self._doing:
            self._began = time.monotonic()
        self._doing, self._progress = doing, progress
        if doing:
            self._ticking.resume()
        else:
            self._ticking.pause()
        self.redraw()

    def draw(self, width: int) -> Iterable[Strip]:
        if not self._doing:
            return ()
        seconds = time.monotonic() - self._began
        frame = SPINNER[int(seconds / FRAME_SECONDS) % len(SPINNER)]
        clock = f" · {seconds:.0f} s" if seconds >= 2 else ""
        doing = plain(one_line(self._doing, max(width - 12, 8)))
        lines = [plain(f"  {one_line(each)}", "dim") for each in self._progress]
        lines.append(Text.assemble((f"{frame} ", "cyan"), doing, (clock, "dim")))
        return self.strips(Text("\n", no_wrap=True, overflow="ellipsis").join(lines), width)


class Hints(Passage):
    """Keys, the most wanted first, for as many as fit."""

    def __init__(self) -> None:
        super().__init__()
        self._keys: Sequence[tuple[str, str]] = ()

    def offer(self, keys: Sequence[tuple[str, str]]) -> None:
        if keys != self._keys:
            self._keys = keys
            self.redraw()

    def draw(self, width: int) -> Iterable[Strip]:
        line = Text(no_wrap=True)
        for key, meaning in self._keys:
            if line.cell_len + cell_len(f"{key} {meaning}") > width:
                break
            line.append(key, "bold").append(f" {meaning}  ", "dim")
        return self.strips(line, width)


def activity_of(update: Update) -> str:
    """What the session is doing, in a few words. Empty if it is idle, or waits for the person."""
    if update.trouble or not (running := update.running):
        return update.trouble or ""
    task, draft = running.task, update.draft
    if running.is_stopping:
        return "Stopping"
    if task.approvals:
        return ""
    unfinished = [step for step in task.steps if step.state != "done"]
    if task.waiting_for and not any(step.state == "delegated" for step in unfinished):
        return f"Waiting for {task.waiting_for}"
    if tools := [step.name for step in unfinished if step.kind == "tool"]:
        return f"Running {', '.join(dict.fromkeys(tools))}"
    if draft.text or draft.reasoning:
        return "Writing" if draft.text else "Thinking"
    if draft.retry:
        return f"Trying again: {draft.retry}"
    kind = unfinished[0].kind if unfinished else "start"
    return {"start": "Starting", "compact": "Compacting", "remember": "Remembering"}.get(kind, "Waiting for the model")
