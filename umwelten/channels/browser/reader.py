"""The pane that shows the chosen Exploration: a page of its transcript, its digests, or an answer about it."""

from collections.abc import Sequence

from textual.containers import VerticalScroll

from umwelten.channels.browser import views
from umwelten.channels.tui.passages import Passage, Prose
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.knowledge.explorations import Exploration
from umwelten.knowledge.knowledge import Knowledge
from umwelten.knowledge.overview import digest_markdown
from umwelten.knowledge.reflection import Reflection
from umwelten.sessions.history import Hit
from umwelten.sessions.query import Term
from umwelten.sessions.records import SourceMessage

PAGE = 40


class Reader(VerticalScroll):
    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__(id="reader")
        self._knowledge = knowledge
        self._page = Passage()
        self._messages: list[SourceMessage] = []
        self._terms: Sequence[Term] = ()
        self._start = 0
        self.showing: Exploration | None = None
        self.lesson = ""
        """What a promotion begins with: the answer, or the digests' learnings, that are shown."""

    async def open(self, exploration: Exploration, hit: Hit | None, terms: Sequence[Term]) -> None:
        """A session that was found opens at its best match."""
        if exploration.kind != "default":
            return await self._show(exploration, "Sessions", Passage(views.members(exploration)))
        transcript = await in_thread(lambda: self._knowledge.history.load(exploration.sessions[0]))
        await self._show(exploration, "Transcript", page := Passage())
        self._page, self._messages, self._terms = page, transcript.messages, terms
        return self._go_to(next((it.message for it in hit.snippets if it.message >= 0), 0) if hit else 0)

    def turn(self, pages: int) -> None:
        if self._start + pages * PAGE < len(self._messages):
            self._go_to(self._start + pages * PAGE)

    def next_match(self) -> None:
        onward = self._messages[self._start + 1 :] + self._messages[: self._start + 1]
        if found := next((each for each in onward if views.has_match(each, self._terms)), None):
            self._go_to(found.index)

    async def show_digests(self, exploration: Exploration) -> bool:
        """True if each session has one that is up to date."""
        found = await in_thread(lambda: [(it, self._knowledge.digest_of(it)) for it in exploration.sessions])
        parts: list[Passage] = []
        for session, digest in found:
            state = (
                "It has no digest yet."
                if digest is None
                else "The session has gone on since." * digest.is_stale(session)
            )
            parts += [
                Passage(views.text(session.name, "bold")),
                *([Passage(views.text(state, "yellow"))] if state else []),
            ]
            parts += [Prose(scrubbed(digest_markdown(digest)))] if digest else []
        await self._show(exploration, "Digest", *parts)
        learned = (each for _, it in found if it for each in [*it.analysis.key_learnings, *it.all_facts])
        self.lesson = "\n".join(f"- {each}" for each in dict.fromkeys(learned))
        return all(digest and not digest.is_stale(session) for session, digest in found)

    async def show_answer(self, exploration: Exploration, found: Reflection) -> None:
        sources = "\n".join(f"[^{it.number}] {it.session_id} #{it.message}: {it.quote}" for it in found.citations)
        parts = Passage(views.text(found.question, "bold cyan")), Prose(found.answer)
        await self._show(exploration, "Answer", *parts, Passage(views.text(sources or "It cites no message.", "dim")))
        self.lesson = found.markdown

    async def clear(self) -> None:
        await self._show(None, "")

    async def _show(self, exploration: Exploration | None, title: str, *parts: Passage) -> None:
        self.showing, self.lesson, self._messages = exploration, "", []
        self.border_title, self.border_subtitle = title, ""
        async with self.batch():
            await self.remove_children()
            await self.mount_all(parts)
        self.scroll_home(animate=False)

    def _go_to(self, index: int) -> None:
        if self._messages:
            self._start = start = min(max(index, 0), len(self._messages) - 1)
            self._page.show(views.transcript(shown := self._messages[start : start + PAGE], self._terms))
            self.border_subtitle = f"#{start} to #{shown[-1].index} of {len(self._messages):,}"
            self.scroll_home(animate=False)
