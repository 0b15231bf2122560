"""A conversation with a remote agent, in a terminal."""

import asyncio
import signal
import sys
import uuid
from collections.abc import Callable
from typing import Literal

from umwelten.channels.terminal.text import harmless
from umwelten.infra.errors import ServiceError
from umwelten.protocols.a2a_client import Listener, RemoteAgent, Reply
from umwelten.protocols.a2a_names import PARKED

CANCEL_SECONDS = 15
SIGN_IN_LOOK_SECONDS = 1

Outcome = Literal["answered", "parked", "canceled", "failed"]


class RemoteChat:
    def __init__(
        self, agent: RemoteAgent, context_id: str, task_id: str | None, report: Callable[[str], None], *, streams: bool
    ) -> None:
        self.context_id = context_id
        self._agent, self._report, self._streams = agent, report, streams
        self._task_id = task_id
        """The Task that is under way, or that waits for the next message."""
        self._shown = ""

    async def turn(self, text: str | None) -> Outcome:
        """Send a message, or without one follow the Task."""
        loop, self._shown = asyncio.get_running_loop(), ""
        working = asyncio.create_task(self._reply_to(text))
        loop.add_signal_handler(signal.SIGINT, working.cancel)
        try:
            await asyncio.wait([working])
        finally:
            loop.remove_signal_handler(signal.SIGINT)
        if working.cancelled():
            return await self._cancel()
        try:
            return self._conclude(working.result())
        except ServiceError as error:
            later = f" --task {self._task_id} follows its Task later." if text and self._task_id else ""
            self._report(f"{error}.{later}")
            self._task_id = None
            return "failed"

    async def _reply_to(self, text: str | None) -> Reply:
        listener = Listener(self._note_task, self._show if self._streams else lambda _: None, self._report)
        if text is None:
            return await self._agent.follow(str(self._task_id), listener)
        place = {"taskId": self._task_id} if self._task_id else {"contextId": self.context_id}
        reply = await self._agent.send({"messageId": str(uuid.uuid4()), "parts": [{"text": text}], **place}, listener)
        told = None
        while reply.awaits_sign_in and self._streams and sys.stdin.isatty():
            if told != (told := reply.text):
                self._report(f"{reply.text}\nWaiting for that. Ctrl-C cancels.")
            await asyncio.sleep(SIGN_IN_LOOK_SECONDS)
            reply = await self._agent.follow(str(reply.task_id), listener)
        return reply

    async def _note_task(self, task_id: str) -> None:
        self._task_id = task_id

    async def _cancel(self) -> Outcome:
        if task_id := self._task_id:
            self._task_id = None
            await asyncio.wait([asyncio.create_task(self._agent.cancel(task_id))], timeout=CANCEL_SECONDS)
        self._report(f"\nTask {task_id} was told to stop." if task_id else "\nStopped.")
        return "canceled"

    def _conclude(self, reply: Reply) -> Outcome:
        self._task_id = reply.task_id if reply.state in PARKED else None
        if reply.state == "completed" and not self._shown.endswith(reply.text):
            self._show(reply.text)
        if self._shown:
            print(flush=True)
        for each in reply.files:
            self._report(f"{each['name']}: {each['url']}")
        if reply.awaits_sign_in:
            self._report(f"{reply.text}\nThe Task then goes on, and --task {reply.task_id} gives its answer.")
            return "parked"
        if reply.state in PARKED:
            words = "yes or no" if reply.approvals else "it"
            self._report(f"{reply.text}\nAnswer {words}" + ("." if self._streams else f" with --task {reply.task_id}."))
            return "parked"
        if reply.state == "completed":
            return "answered"
        self._report(f"Task {reply.task_id} {reply.state}. {reply.text}".strip())
        return "canceled" if reply.state == "canceled" else "failed"

    def _show(self, text: str) -> None:
        news = text.removeprefix(self._shown) if text.startswith(self._shown) else f"\n{text}"
        print(harmless(news) if sys.stdout.isatty() else news, end="", flush=True)
        self._shown = text
