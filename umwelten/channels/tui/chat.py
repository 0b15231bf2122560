"""The chat screen: its parts, its keys, and keeping it in step with the session."""

import asyncio
import contextlib

from rich.text import Text
from textual import events, work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.screen import Screen

from umwelten.channels.terminal.commands import is_exit
from umwelten.channels.terminal.seat import Seat
from umwelten.channels.tui import reading
from umwelten.channels.tui.bars import Activity, Heading, Hints, activity_of
from umwelten.channels.tui.composer import Composer
from umwelten.channels.tui.dialogs import Help, SessionList, sessions_of
from umwelten.channels.tui.following import Follower, Update
from umwelten.channels.tui.passages import Passage, plain
from umwelten.channels.tui.question import Question
from umwelten.channels.tui.talking import Talk
from umwelten.channels.tui.transcript import Transcript
from umwelten.core.interaction import Interaction
from umwelten.infra.errors import UmweltenError

# Laying out the screen takes longer with each widget. Past this many, sending a message goes back to the latest page.
MOST_WIDGETS = 400

_USUAL_KEYS = [("F1", "help"), ("^S", "sessions"), ("^Q", "leave"), ("^T", "new"), ("^O", "details"), ("^J", "newline")]


class Chat(Screen[None]):
    AUTO_FOCUS = "Composer"
    BINDINGS = [
        Binding("escape", "escape"),
        Binding("ctrl+c", "interrupt"),
        Binding("ctrl+y", "decide(True)", priority=True),
        Binding("ctrl+n", "decide(False)", priority=True),
        Binding("ctrl+o", "flip_folds"),
        Binding("ctrl+s", "sessions"),
        Binding("ctrl+t", "new_session"),
        Binding("pageup", "page(-1)", priority=True),
        Binding("pagedown", "page(1)", priority=True),
        Binding("ctrl+end", "to_the_end", priority=True),
        Binding("f1", "help"),
    ]

    def __init__(self, seat: Seat) -> None:
        super().__init__()
        self.talk = Talk(seat, self)
        self.session_id = ""
        self._habitat, self._database = seat.habitat, seat.habitat._host.database
        self._heading, self._activity, self._hints = Heading(), Activity(), Hints()
        self._transcript, self._question = Transcript(seat.habitat.work_dir), Question()
        self._suggestions, self._composer = Passage(id="suggestions"), Composer()
        self._follower: Follower | None = None
        self._update = Update()
        self._drawing = asyncio.Lock()
        self._is_command = False

    def compose(self) -> ComposeResult:
        yield from (self._heading, self._transcript, self._activity, self._question)
        yield from (self._suggestions, self._composer, self._hints)

    def on_mount(self) -> None:
        self._composer.commands = self.talk.commands.meanings()
        self._show_state()
        self.talk.start()
        self.run_worker(self.talk.run())

    # What Talk does to the screen.

    def say(self, text: str, style: str) -> None:
        self._transcript.note(plain(text, style))

    def give_back(self, line: str) -> None:
        self._composer.give_back(line)

    async def show(self, chat: Interaction) -> None:
        is_another, name = chat.id != self.session_id, chat._habitat_name() or ""
        if is_another or (len(self._transcript.children) > MOST_WIDGETS and self._transcript.is_at_end):
            await self._open(chat.id, name)
        elif self._follower:
            self._follower.look_now()
        self._heading.set_names(name, chat._answerer(), chat.id)
        if is_another:
            await self._mention_parked()

    async def choose_session(self) -> None:
        try:
            listed = await sessions_of(self._habitat, self.session_id)
        except UmweltenError as error:
            return self.say(str(error), "red")
        if self.is_active:
            self.app.push_screen(SessionList(listed), lambda chosen: self.talk.go_to(chosen) if chosen else None)
        return None

    def show_help(self) -> None:
        self.app.push_screen(Help(self.talk.commands.meanings()))

    # Keys and the mouse.

    def on_composer_sent(self, sent: Composer.Sent) -> None:
        if is_exit(sent.text):
            self.run_worker(self.app.action_quit())
        else:
            self._transcript.anchor()
            self.talk.enter(sent.text)

    def on_text_area_changed(self) -> None:
        was_command, self._is_command = self._is_command, self._composer.text.startswith("/")
        if self._is_command and not was_command:
            self._learn_skills()
        self._suggestions.show(self._composer.suggestions())

    def on_key(self, event: events.Key) -> None:
        """Typing goes to the box, wherever the focus was. What the box takes itself does not come here."""
        if event.is_printable and event.character:
            self.set_focus(self._composer)
            self._composer.insert(event.character)

    def on_paste(self, event: events.Paste) -> None:
        self.set_focus(self._composer)
        self._composer.post_message(events.Paste(event.text))

    def on_transcript_earlier_wanted(self) -> None:
        self._show_earlier(self.session_id, self._transcript.start)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        """With nothing to decide, Ctrl-Y is the box's redo."""
        return action != "decide" or self._question.shown is not None

    def action_escape(self) -> None:
        if self.focused is not self._composer:
            self.set_focus(self._composer)
        else:
            self.talk.stop()

    def action_interrupt(self) -> None:
        if selected := self.get_selected_text():
            self.app.copy_to_clipboard(selected)
            self.clear_selection()
            self.notify("Copied.", timeout=1.5)
        elif self._update.running or self.talk.is_sending:
            self.talk.stop()
        else:
            self.notify("Ctrl-Q leaves.", timeout=2)

    def action_decide(self, is_yes: bool) -> None:
        if approval := self._question.answerable:
            self._question.answerable = None
            self.talk.decide(approval, is_yes)

    def action_flip_folds(self) -> None:
        self._transcript.flip_folds()

    def action_sessions(self) -> None:
        self.run_worker(self.choose_session(), group="sessions", exclusive=True)

    def action_new_session(self) -> None:
        self.talk.go_to(None)

    def action_help(self) -> None:
        self.show_help()

    def action_page(self, direction: int) -> None:
        """A call that is too long for its panel is scrolled first."""
        question = self._question
        has_more = question.scroll_y > 0 if direction < 0 else question.scroll_y < question.max_scroll_y
        scrolled = question if question.shown and has_more else self._transcript
        lines = max(scrolled.scrollable_content_region.height - 1, 1)
        scrolled.scroll_relative(y=direction * lines, animate=False, immediate=True)
        if scrolled is self._transcript:
            self._transcript.after_paging(direction)

    def action_to_the_end(self) -> None:
        self._transcript.anchor()

    # Keeping in step with the store.

    async def _open(self, session_id: str, name: str) -> None:
        page, place = await self._database.read(reading.latest, session_id)
        async with self._drawing:
            self.workers.cancel_group(self, "follow")
            self.session_id, self._update = session_id, Update()
            self._follower = Follower(self._habitat._host, session_id, place)
            await self._transcript.begin(page, self._welcome(name))
            self._show_state()
        self._follow(self._follower)
        self._count_spend()

    @work(group="follow")
    async def _follow(self, follower: Follower) -> None:
        async with contextlib.aclosing(follower.updates()) as updates:
            async for update in updates:
                async with self._drawing:
                    self._update = update
                    await self._transcript.follow(update)
                    self._show_state()
                if update.entries:
                    self._count_spend()
                if self.talk.is_sending:
                    follower.look_now()

    def _show_state(self) -> None:
        update = self._update
        approvals = update.running.task.approvals if update.running else ()
        self._question.ask(approvals)
        self._activity.tell(activity_of(update) or "Sending" * self.talk.is_sending, update.progress)
        if approvals:
            placeholder, keys = "Or say what to do instead", [("^Y", "approve"), ("^N", "deny"), ("Esc", "stop")]
        elif update.running:
            placeholder, keys = "Add to this turn", [("Esc", "stop")]
        else:
            placeholder, keys = "Write a message, or / for commands", []
        self._composer.placeholder = placeholder
        self._hints.offer(keys + _USUAL_KEYS)

    @work(group="spend", exclusive=True)
    async def _count_spend(self) -> None:
        with contextlib.suppress(UmweltenError):  # the follower tells of a store that cannot be read
            self._heading.set_spend(await self._database.read(reading.spend_of, self.session_id))

    @work
    async def _show_earlier(self, session_id: str, end: int) -> None:
        with contextlib.suppress(UmweltenError):
            page = await self._database.read(reading.page_before, session_id, end)
            async with self._drawing:
                if (session_id, end) == (self.session_id, self._transcript.start):
                    await self._transcript.prepend(page)

    @work(group="skills", exclusive=True)
    async def _learn_skills(self) -> None:
        with contextlib.suppress(UmweltenError):  # the command that is being typed will report it
            self._composer.commands = await self.talk.commands.skill_meanings() | self.talk.commands.meanings()
            self._suggestions.show(self._composer.suggestions())

    async def _mention_parked(self) -> None:
        busy = await self._database.read(reading.busy_sessions)
        if count := sum(is_parked for session_id, is_parked in busy.items() if session_id != self.session_id):
            which = "Another session waits" if count == 1 else f"{count} other sessions wait"
            self.say(f"{which} for approval. Ctrl-S lists the sessions.", "yellow")

    def _welcome(self, name: str) -> Text:
        about = f"This is a new session with the agent in {self._habitat.work_dir}."
        return Text.assemble(plain(f"{name}\n", "bold"), plain(about, "dim"))
