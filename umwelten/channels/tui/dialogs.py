"""What opens over the chat: the list of sessions, and the keys."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from rich.table import Column, Table
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical, VerticalScroll
from textual.content import Content
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static
from textual.widgets.option_list import Option

from umwelten.channels.tui import reading
from umwelten.channels.tui.passages import plain
from umwelten.core.store.visibility import OPERATOR
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.session_list import list_sessions
from umwelten.infra.threads import in_thread

MOST_SESSIONS = 1000
MOST_SHOWN = 100
KEYS = {
    "Enter": "send; while a turn runs, steer it",
    "Ctrl-J": "start a new line; so does Shift-Enter in some terminals",
    "Up, Down": "bring back what you sent",
    "Tab": "complete a command",
    "Esc": "stop the turn",
    "Ctrl-Y, Ctrl-N": "approve or deny the call that is shown",
    "Ctrl-O": "open or close all tool calls and reasoning",
    "Shift-Tab": "go to one of them; Enter or a click opens it",
    "PgUp, PgDn": "scroll; Ctrl-End goes to the end",
    "Ctrl-S, Ctrl-T": "list the sessions, or start a new one",
    "Ctrl-C": "copy what is selected, else empty the box, else stop",
    "Ctrl-Q": "leave, without stopping anything",
}


@dataclass(frozen=True)
class Listed:
    id: str
    title: str
    facts: str
    standing: str


async def sessions_of(habitat: Habitat, current: str) -> list[Listed]:
    """Those that wait for approval, then the rest by their last use."""
    host = habitat._host
    everything = OPERATOR
    found, _ = await in_thread(lambda: list_sessions(host.database, host.directory.sessions, MOST_SESSIONS, everything))
    busy = await host.database.read(reading.busy_sessions)
    listed = []
    for each in found:
        session_id, count = str(each["sessionId"]), each.get("messages")
        facts = [_ago(str(each["lastUsed"])), f"{count:,} message{'s' * (count != 1)}" if count else "", session_id]
        standing = {True: "needs approval", False: "running", None: ""}[busy.get(session_id)]
        title = str(each.get("firstPrompt") or session_id)
        standing = standing or "this one" * (session_id == current)
        listed.append(Listed(session_id, title, " · ".join(filter(None, facts)), standing))
    return sorted(listed, key=lambda each: not busy.get(each.id))


class SessionList(ModalScreen[str | None]):
    """Gives the id of the session that was chosen."""

    BINDINGS = [
        Binding("escape,ctrl+s,ctrl+c", "dismiss(None)", show=False, priority=True),
        Binding("ctrl+q", "app.quit", show=False),
        *(Binding(key, f"move('cursor_{key}')", show=False) for key in ("up", "down")),
        *(Binding(f"page{key}", f"move('page_{key}')", show=False) for key in ("up", "down")),
    ]

    def __init__(self, sessions: Sequence[Listed]) -> None:
        super().__init__()
        self._sessions = sessions
        self._options = OptionList(markup=False)
        self._options.can_focus = False

    def compose(self) -> ComposeResult:
        with Vertical(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Sessions", "Enter opens · Esc closes"
            yield Input(placeholder="Type to search", compact=True)
            yield self._options

    def on_mount(self) -> None:
        self._list("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._list(event.value)

    def on_input_submitted(self) -> None:
        self._options.action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option_id)

    async def action_move(self, how: str) -> None:
        await self._options.run_action(how)

    def _list(self, wanted: str) -> None:
        words = wanted.casefold().split()
        found = [each for each in self._sessions if all(word in f"{each.title} {each.id}".casefold() for word in words)]
        options = [Option(_described(each), each.id) for each in found[:MOST_SHOWN]]
        if not found:
            options.append(Option("No session matches." if words else "There are no sessions yet.", disabled=True))
        elif found[MOST_SHOWN:]:
            options.append(Option(f"{len(found) - MOST_SHOWN:,} more; type to find them", disabled=True))
        self._options.set_options(options)
        self._options.highlighted = 0 if found else None


class Help(ModalScreen[None]):
    BINDINGS = [Binding("escape,f1,enter,q,ctrl+c", "dismiss", show=False), Binding("ctrl+q", "app.quit", show=False)]

    def __init__(self, commands: Mapping[str, tuple[str, str]]) -> None:
        super().__init__()
        self._commands = {f"{name} {argument}".strip(): meaning for name, (argument, meaning) in commands.items()}

    def compose(self) -> ComposeResult:
        with VerticalScroll(classes="dialog") as dialog:
            dialog.border_title, dialog.border_subtitle = "Keys and commands", "Esc closes"
            names = Column(style="cyan", ratio=1, overflow="fold")
            table = Table.grid(names, Column(ratio=2), padding=(0, 1), expand=True)
            for name, meaning in [*KEYS.items(), ("", ""), *self._commands.items()]:
                table.add_row(plain(name), plain(meaning))
            yield Static(table)


def _described(session: Listed) -> Content:
    standing = (f"{session.standing} · ", "$text-warning") if session.standing else ""
    return Content.assemble(plain(session.title).plain, "\n", standing, (plain(session.facts).plain, "dim"))


def _ago(timestamp: str) -> str:
    try:
        moment = datetime.fromisoformat(timestamp).astimezone()
    except ValueError:
        return ""
    minutes = int((datetime.now(UTC) - moment).total_seconds() // 60)
    if minutes < 60:
        return f"{minutes} min ago" if minutes > 0 else "just now"
    return f"{minutes // 60} h ago" if minutes < 24 * 60 else moment.date().isoformat()
