"""Bringing a chat up to date with a Task. Each message is recorded once sent, so a new start goes on from there."""

import asyncio
import contextlib
import re
import time
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from umwelten.channels.bots import cards
from umwelten.channels.bots.outcome import not_sent, outcome_of
from umwelten.channels.bots.outlet import Document, NotSent, Outlet, Part, Refused
from umwelten.channels.bots.progress import Progress
from umwelten.core.events import ApprovalEvent, StatusEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.reply import Card, Told
from umwelten.core.store import approvals, owners, replies, reports, tasks
from umwelten.core.store.rows import JOBS, REPLIES, STEPS, TASKS
from umwelten.core.store.tables import ReplyRow
from umwelten.core.task import OPEN_STATES, Approval
from umwelten.habitat.host import HabitatHost
from umwelten.infra.errors import UmweltenError
from umwelten.infra.threads import in_thread

LOOK_SECONDS = 0.5
TYPING_SECONDS = 4
# A quick answer needs no progress message. A group's rate limit is a third of a private chat's.
PRIVATE_PROGRESS_SECONDS, GROUP_PROGRESS_SECONDS = 1.5, 4
SILENT_WORK_SECONDS = 8


class Disowned(Exception):
    """The reply is another process's now, or this one is leaving."""


@dataclass(frozen=True)
class _Scene:
    state: str
    approvals: tuple[Approval, ...]
    is_queued: bool
    ahead: int
    """How many answers the chat has to get first."""


class Telling:
    def __init__(self, host: HabitatHost, outlet: Outlet, reply: ReplyRow) -> None:
        self._host, self._outlet, self._reply = host, outlet, reply
        self._to, self._told = reply.address, reply.told
        self._progress, self._shown = Progress(), ""
        self._news = asyncio.Event()
        self._began = self._shown_at = time.monotonic()
        self._typed_at = -float("inf")

    async def run(self) -> bool:
        """True once the chat has the outcome, and False when there is a wait for a person or for its turn."""
        following = None
        try:
            while True:
                self._news.clear()
                scene, before = await self._host.database.read(self._look), self._told
                if scene.ahead > replies.MOST_WATCHING:
                    return False
                if not scene.ahead:
                    await self._catch_up(scene)
                    if scene.state not in OPEN_STATES:
                        return True
                    if scene.state != "working" and self._told is before:
                        return False
                    if scene.state == "working" and self._to.is_attended:
                        await self._show_work()
                if scene.state == "working":
                    following = following or asyncio.create_task(self._follow())
                # Only the next in line looks often, or a queue of them would slow the one that they wait for.
                is_next = scene.state != "working" and scene.ahead <= 1
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(LOOK_SECONDS / 5 if is_next else LOOK_SECONDS):
                        await self._news.wait()
        finally:
            if following:
                following.cancel()

    def _look(self, tx: Connection) -> _Scene:
        token = self._host.lease.token
        if JOBS.get(tx, self._reply.id).owner != token or not owners.is_alive(tx, token):
            raise Disowned
        task = TASKS.get(tx, self._reply.task_id)
        is_queued = task.state == "submitted" and bool(tasks.ahead_of(tx, task))
        return _Scene(task.state, approvals.pending(tx, task), is_queued, replies.ahead_of(tx, self._reply))

    async def _follow(self) -> None:
        with contextlib.suppress(UmweltenError):  # the store says how it ended
            async for event in TaskHandle(self._host, self._reply.task_id).events():
                self._progress.note(event)
                if isinstance(event, StatusEvent | ApprovalEvent):
                    self._news.set()

    async def _catch_up(self, scene: _Scene) -> None:
        if self._to.message and scene.is_queued != self._told.is_marked:
            with contextlib.suppress(NotSent):
                await self._outlet.mark(self._to, is_waiting=scene.is_queued)
            await self._record(is_marked=scene.is_queued)
        for card in self._told.cards:
            if card.approval not in scene.approvals:
                await self._settle(card)
        for approval in scene.approvals:
            if approval not in (card.approval for card in self._told.cards):
                await self._ask(approval)
        if scene.state not in OPEN_STATES:
            task = await self._host.database.read(reports.describe, self._reply.task_id)
            outcome = await in_thread(lambda: outcome_of(task, self._outlet, self._host.directory.root))
            for number, each in enumerate(outcome):
                await self._send_once(f"outcome {number}", each, is_first=number == 0)
        if scene.state != "working" and self._told.progress:
            with contextlib.suppress(Refused):
                await self._outlet.delete(self._to, self._told.progress)
            await self._record(progress=None)
            self._shown = ""

    async def _ask(self, approval: Approval) -> None:
        part, whole = cards.asking(self._outlet, approval)
        number = self._told.cards_count
        if whole:
            await self._send_once(f"call {number}", whole, is_first=False)
        buttons = cards.approval_buttons(self._reply.task_id, approval)
        message = await self._outlet.post(self._to, part, self._key(f"card {number}"), buttons)
        await self._record(cards=(*self._told.cards, Card(approval=approval, message=message)), cards_count=number + 1)

    async def _settle(self, card: Card) -> None:
        step = await self._host.database.read(STEPS.get, card.approval.task_id, card.approval.step)
        with contextlib.suppress(Refused):  # somebody has deleted it
            await self._outlet.edit(self._to, card.message, cards.decided(self._outlet, card.approval, step.approved))
        await self._record(cards=tuple(each for each in self._told.cards if each != card))

    async def _send_once(self, name: str, what: Part | Document, *, is_first: bool) -> None:
        if name in self._told.posts:
            return
        to = self._to if is_first else self._to.model_copy(update={"message": None})
        if isinstance(what, Document):
            try:
                await self._outlet.upload(to, self._checked(what), self._key(name))
            except Refused as refusal:
                what = self._outlet.parts(not_sent(what, refusal), is_markdown=False)[0]
        if isinstance(what, Part):
            await self._outlet.post(to, what, self._key(name), is_silent=not is_first)
        await self._record(posts=(*self._told.posts, name))

    def _checked(self, document: Document) -> Document:
        try:
            size = document.source.stat().st_size if isinstance(document.source, Path) else len(document.source)
        except OSError as error:
            raise Refused(error.strerror) from None
        if size > (most := self._outlet.most_bytes_out):
            raise Refused(f"it is larger than the limit of {most // 2**20} MB")
        if not size:
            raise Refused("it is empty")
        return replace(document, name=re.sub(r"[^\w .()-]", "_", document.name)[-100:])

    async def _show_work(self) -> None:
        """None of this is worth a retry, or a place in the rate limit that an answer needs."""
        now, outlet = time.monotonic(), self._outlet
        with contextlib.suppress(NotSent):
            if now - self._typed_at > TYPING_SECONDS:
                self._typed_at = now
                await outlet.show_typing(self._to)
        pause = PRIVATE_PROGRESS_SECONDS if self._to.is_private else GROUP_PROGRESS_SECONDS
        if now - self._shown_at < pause or not outlet.has_room(self._to):
            return
        text = self._progress.markdown() or ("Working…" if now - self._began > SILENT_WORK_SECONDS else "")
        if text and text != self._shown:
            self._shown_at = now
            with contextlib.suppress(NotSent):
                await self._show(outlet.parts(text)[-1])
                self._shown = text

    async def _show(self, part: Part) -> None:
        buttons = [cards.stop_button(self._reply.task_id)]
        if self._told.progress:
            await self._outlet.edit(self._to, self._told.progress, part, buttons)
        else:
            count = self._told.progress_count
            message = await self._outlet.post(self._to, part, self._key(f"work {count}"), buttons, is_silent=True)
            await self._record(progress=message, progress_count=count + 1)

    def _key(self, name: str) -> str:
        return f"{self._reply.id} {name}"

    async def _record(self, **changes: object) -> None:
        self._told = Told.model_validate(dict(self._told) | changes)
        await self._host.database.write(REPLIES.update, self._reply.id, told=self._told, failures=0)
