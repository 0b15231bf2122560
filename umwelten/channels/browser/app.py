"""The browser's application: a search box, a list of Explorations, and a reader beside it."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, cast

from textual.app import App, ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import Input, OptionList
from textual.widgets.option_list import Option

from umwelten.channels.browser import views
from umwelten.channels.browser.dialogs import Promoting, Question
from umwelten.channels.browser.reader import Reader
from umwelten.channels.terminal.text import estimate_line, spend_line
from umwelten.channels.tui.passages import Passage
from umwelten.channels.tui.strays import Strays, terminal_reserved
from umwelten.infra.errors import UmweltenError
from umwelten.infra.threads import in_thread
from umwelten.knowledge.explorations import Exploration
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.reader import Estimate
from umwelten.sessions.filters import Filters
from umwelten.sessions.history import Hit
from umwelten.sessions.query import Term, terms_of
from umwelten.sessions.records import SourceSession

MOST_LISTED = 300
MOST_HITS = 30
TYPING_SECONDS = 0.2
CALLS_WITHOUT_ASKING = 10
KEYS = "/ search  t transcript  n match  [ ] page  d digest  a ask  p promote  s save  w widen  q quit"


class Browser(App[None]):
    CSS_PATH = "app.tcss"
    ENABLE_COMMAND_PALETTE = False
    BINDINGS = [
        # With priority the focus moves before the next key is handed on, however fast that comes.
        Binding("slash", "enter_search", priority=True),
        Binding("enter,escape,down", "leave_search", priority=True),
        Binding("escape", "focus('list')"),
        *(Binding(name[0], f"begin('{name}')") for name in ("digest", "ask", "promote", "save")),
        *(Binding("t", "read"), Binding("n", "match"), Binding("w", "widen"), Binding("q,ctrl+c", "quit")),
        *(Binding("left_square_bracket", "turn(-1)"), Binding("right_square_bracket", "turn(1)")),
    ]

    def __init__(
        self,
        knowledge: Knowledge,
        filters: Filters,
        *,
        query: str = "",
        since: str | None = None,
        first: SourceSession | None = None,
        force: bool = False,
        case_sensitive: bool = False,
    ) -> None:
        """`since` bounds the list, and not a search."""
        super().__init__()
        self._knowledge, self._given, self._since, self._first = knowledge, filters, since, first
        self._force, self._case_sensitive, self._is_wide = force, case_sensitive, False
        self._search = Input(placeholder='Words, or "a phrase"', id="search", select_on_focus=False)
        self._first_query = query
        self._list, self._reader = OptionList(id="list", markup=False), Reader(knowledge)
        self._status = Passage(id="status")
        self._entries: list[tuple[Exploration, Hit | None]] = []
        self._terms: list[Term] = []
        self.strays: Strays | None = None

    def compose(self) -> ComposeResult:
        yield self._search
        yield Horizontal(self._list, self._reader)
        yield self._status
        yield Passage(views.text(KEYS), id="keys")

    def on_mount(self) -> None:
        self._search.border_title, self._search.value = "Search", self._first_query
        self._list.focus()
        self._refill(0)
        if strays := self.strays:
            strays.catch_prints()
            self.set_interval(0.5, lambda: self._say(news) if (news := strays.new_text(2)) else None)

    def on_input_changed(self, event: Input.Changed) -> None:
        if event.input is self._search:
            self._refill(TYPING_SECONDS)

    def on_option_list_option_highlighted(self, event: OptionList.OptionHighlighted) -> None:
        if event.option_list is self._list:
            self.action_read()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        if event.option_list is self._list:
            self._reader.focus()

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        if len(self.screen_stack) > 1:
            return action == "quit"
        is_typing = self.focused is self._search
        return {"enter_search": not is_typing, "leave_search": is_typing}.get(action, True)

    def action_enter_search(self) -> None:
        self.screen.set_focus(self._search)

    def action_leave_search(self) -> None:
        self.screen.set_focus(self._list)

    def action_read(self) -> None:
        if entry := self._chosen():
            self._run(lambda: self._reader.open(*entry, self._terms), "reading")

    def action_match(self) -> None:
        self._reader.next_match()

    def action_turn(self, pages: int) -> None:
        self._reader.turn(pages)

    def action_widen(self) -> None:
        self._is_wide = not self._is_wide
        self._refill(0)

    def action_begin(self, name: str) -> None:
        if entry := self._chosen():
            work = {"digest": self._digest, "ask": self._ask, "promote": self._promote, "save": self._save}[name]
            self._run(lambda: work(entry[0]), None)

    def _chosen(self) -> tuple[Exploration, Hit | None] | None:
        place = self._list.highlighted
        return self._entries[place] if place is not None and place < len(self._entries) else None

    def _say(self, words: str, style: str = "dim") -> None:
        self._status.show(views.text(words, style))

    def _run(self, work: Callable[[], Awaitable[None]], only_one_of: str | None) -> None:
        async def told() -> None:
            try:
                await work()
            except UmweltenError as error:
                self._say(str(error), "red")

        # Not yet called, since a worker may be replaced before it has begun.
        self.run_worker(cast("Any", told), group=only_one_of or "acting", exclusive=only_one_of is not None)

    def _refill(self, pause: float) -> None:
        async def refill() -> None:
            await asyncio.sleep(pause)
            query, before = self._search.value.strip(), self._chosen()
            self._entries, self._terms = await in_thread(lambda: self._look(query))
            none = Option("No session matches." if query else "No sessions here; w widens.", disabled=True)
            self._list.set_options([Option(views.listed(*each)) for each in self._entries] or [none])
            place = "Everywhere" if self._is_wide or not self._given.get("project") else self._knowledge.project.name
            self._list.border_title = views.text(
                place + (f", since {self._since}" if self._since and not (query or self._is_wide) else "")
            )
            singles = [at for at, (each, _) in enumerate(self._entries) if each.kind == "default"]
            same = [at for at, (each, _) in enumerate(self._entries) if before and not pause and each == before[0]]
            self._list.highlighted = next(iter([*same, *singles]), 0 if self._entries else None)
            if not self._entries:
                await self._reader.clear()

        self._run(refill, "listing")

    def _look(self, query: str) -> tuple[list[tuple[Exploration, Hit | None]], list[Term]]:
        history, filters = self._knowledge.history, self._given.copy()
        if self._is_wide:
            filters["project"] = None
        if query:
            hits = history.search(query, limit=MOST_HITS, case_sensitive=self._case_sensitive, **filters)
            everything = [Exploration(query, "virtual", tuple(each.session for each in hits))] * (len(hits) > 1)
            return [*((it, None) for it in everything), *((Exploration.of(it.session), it) for it in hits)], terms_of(
                query
            )
        filters["since"] = filters.get("since") or (None if self._is_wide else self._since)
        latest = [
            it for it in history.sessions(limit=MOST_LISTED, **filters) if not self._first or it.id != self._first.id
        ]
        singles = map(Exploration.of, [*filter(None, [self._first]), *latest])
        return [(each, None) for each in [*self._knowledge.explorations(), *singles]], []

    async def _digest(self, chosen: Exploration) -> None:
        """What there is is shown first, and what is missing or stale is made once the person has seen its cost."""
        if await self._reader.show_digests(chosen) and not self._force:
            return None
        plan = await self._knowledge.plan_digests(chosen, force=self._force)
        if not plan.sessions:
            return self._say(" ".join(plan.problems) or "There is nothing more to digest.")
        if not await self._agrees("Digest", plan.estimate):
            return None
        run = await self._knowledge.start_digests(plan)
        ended = await run.wait(lambda now: self._say(f"Digesting: {now.done} of {now.total}"))
        cause = ended.stop_reason or next(iter(ended.failures.values()), "")
        told = f"Digested {ended.done} of {ended.total}: {spend_line(ended.token_usage, ended.cost)}. {cause}"
        self._say(told, "red" if cause else "dim")
        if self._reader.showing == chosen:
            await self._reader.show_digests(chosen)
        return None

    async def _ask(self, chosen: Exploration) -> None:
        if not (question := await self.push_screen_wait(Question("Ask", f"About {views.name_of(chosen)}"))):
            return None
        self._say("Reading…")
        estimate = await self._knowledge.estimate_reflection(chosen)
        if estimate.calls > CALLS_WITHOUT_ASKING and not await self._agrees("Ask", estimate):
            return self._say("")
        found = await self._knowledge.reflect(question, chosen, force=self._force)
        await self._reader.show_answer(chosen, found)
        return self._say(f"{spend_line(found.token_usage, found.cost)} · p promotes this answer")

    async def _agrees(self, title: str, estimate: Estimate) -> bool:
        return await self.push_screen_wait(Question(title, f"{estimate_line(estimate)}.", None)) is not None

    async def _promote(self, _: Exploration) -> None:
        if done := await self.push_screen_wait(Promoting(self._knowledge, self._reader.lesson)):
            self._say(f"Wrote {done.path}.")

    async def _save(self, chosen: Exploration) -> None:
        words = "The Exploration's name. One that exists gains these sessions."
        if name := await self.push_screen_wait(Question("Save", words, chosen.name * (chosen.kind != "default"))):
            saved = await in_thread(lambda: self._knowledge.save_exploration(name, chosen))
            self._say(f"Saved in {saved.path}.")
            self._refill(0)

    def _print_error_renderables(self) -> None:
        """Textual's report of a fault lists local variables, and those may hold secrets. `run_browser` raises it."""


async def run_browser(app: Browser) -> None:
    with terminal_reserved() as app.strays:
        await app.run_async()
    if app._exception:
        raise app._exception
