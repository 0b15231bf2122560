"""Following a session, whichever process writes to it.

The store says what has happened. A Task's events add only what it does not hold yet, the text that is being streamed,
and tell when to look again. So a session looks the same live as when it is opened later.
"""

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field

from umwelten.channels.tui import reading
from umwelten.channels.tui.reading import Entry, Place, Running
from umwelten.core.events import Event, ProgressEvent, ReasoningEvent, RetryEvent, TextEvent, ToolResultEvent
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Host
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import UmweltenError

LOOK_SECONDS = 0.5
REDRAW_SECONDS = 0.06
PROGRESS_LINES = 4


@dataclass
class Draft:
    """The reply that a model is writing."""

    reasoning: str = ""
    text: str = ""
    retry: str | None = None
    """Why the attempt before this one broke off."""


@dataclass(frozen=True)
class Update:
    entries: Sequence[Entry] = ()
    """Those that are new."""
    running: Running | None = None
    draft: Draft = field(default_factory=Draft)
    progress: Sequence[str] = ()
    trouble: str | None = None
    """Why the store cannot be read just now."""


class Follower:
    def __init__(self, host: Host, session_id: str, place: Place) -> None:
        self._host, self._session_id, self._place = host, session_id, place
        self._woken = asyncio.Event()
        self._must_look = True
        self._listening: asyncio.Task[None] | None = None
        self._drafts: defaultdict[int, Draft] = defaultdict(Draft)
        self._progress: deque[ProgressEvent] = deque(maxlen=PROGRESS_LINES)

    def look_now(self) -> None:
        self._must_look = True
        self._woken.set()

    async def updates(self) -> AsyncGenerator[Update, None]:
        """However fast the events come, those that came while the last update was drawn make one update."""
        running: Running | None = None
        clock, due = asyncio.get_running_loop().time, 0.0
        try:
            while True:
                self._woken.clear()
                entries: Sequence[Entry] = ()
                trouble = None
                if self._must_look or clock() >= due:
                    self._must_look, due = False, clock() + LOOK_SECONDS
                    try:
                        news = await self._host.database.read(reading.since, self._session_id, self._place)
                    except DatabaseError as error:
                        trouble = str(error)
                    else:
                        entries, running, self._place = news.entries, news.running, news.place
                        self._listen_to(running.task.id if running else None)
                step = running.model_step if running else None
                draft = self._drafts[step] if step else Draft()
                yield Update(entries, running, draft, [each.text for each in self._progress], trouble)
                await asyncio.sleep(REDRAW_SECONDS)
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout_at(due):
                        await self._woken.wait()
        finally:
            self._listen_to(None)

    def _listen_to(self, task_id: str | None) -> None:
        if self._listening and self._listening.get_name() != task_id:
            self._listening.cancel()
            self._listening = None
            self._drafts.clear()
            self._progress.clear()
        if task_id and not self._listening:
            self._listening = asyncio.create_task(self._listen(task_id), name=task_id)

    async def _listen(self, task_id: str) -> None:
        with contextlib.suppress(UmweltenError):  # how it ended is read from the store
            async with contextlib.aclosing(TaskHandle(self._host, task_id).events()) as events:
                async for event in events:
                    self._take(event)
        self.look_now()

    def _take(self, event: Event) -> None:
        match event:
            case TextEvent():
                self._drafts[event.step].text += event.text
            case ReasoningEvent():
                self._drafts[event.step].reasoning += event.text
            case RetryEvent():
                self._drafts[event.step] = Draft(retry=event.reason)
            case ProgressEvent():
                self._progress.append(event)
            case ToolResultEvent():
                self._progress = deque((each for each in self._progress if each.step != event.step), PROGRESS_LINES)
                self._must_look = True
            case _:
                self._must_look = True
        self._woken.set()
