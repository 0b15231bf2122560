"""What every surface of a Habitat's server shares: one way to send a message, and to find and await its Task."""

import asyncio
import contextlib
import hashlib
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from fastapi import Depends, Request

from umwelten.api.common.identity import Doorkeeper, User
from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.common.turnstile import Turnstile
from umwelten.core.handle import TaskHandle
from umwelten.core.interaction import Interaction
from umwelten.core.messages import Attachment
from umwelten.core.spec import Webhook
from umwelten.core.store import records, tasks, visibility
from umwelten.core.store.rows import TASKS
from umwelten.core.task import checked_id, task_id_for
from umwelten.habitat.bridge import Caller, ChannelBridge
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.threads import checked_context
from umwelten.habitat.tools.room_history import GRANT
from umwelten.habitat.webhooks import register_webhook, withdraw_webhook
from umwelten.infra.errors import ConfigError, ServiceError
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread
from umwelten.infra.tokens import OwnKey
from umwelten.shell.manifest import ShellEntry

CANCEL_SECONDS = 10
RETRY_SOON = {"retry-after": "2"}
ASLEEP = "x-umwelten-asleep"
"""The header of a refusal after which the request can be sent again whatever it is."""


@dataclass(frozen=True)
class Letter:
    """A message, whichever protocol brought it."""

    platform: str
    context_id: str
    text: str
    attachments: Sequence[Attachment] = ()
    message_id: str | None = None
    run_id: str | None = None
    chain: tuple[str, ...] = ()
    agent: str | None = None
    webhook: Webhook | None = None
    prepare: Callable[[Interaction], None] | None = None


class Door:
    def __init__(self, habitat: Habitat) -> None:
        self.habitat, self.host = habitat, habitat._host
        self.directory, self.database = self.host.directory, self.host.database
        self.keeper = Doorkeeper(self.directory.environ(), self.directory.env_prefix, OwnKey(self.directory.token_key))
        self.bridge = ChannelBridge(habitat)
        self.started_at = time.time()
        self.last_request_at: float | None = None
        self.is_draining = False
        self.is_in_a_fleet = bool(self.directory.environ().get(f"{self.directory.env_prefix}_GAIA_PUBLIC_KEY"))
        self.is_asleep = False
        """It has told Gaia that it stops, so nothing more may change."""
        self.stopping = asyncio.Event()
        self.changing: set[object] = set()
        """One for each request in hand that is no GET."""
        self.waiting: set[asyncio.Task[Any]] = set()
        """One for each request that follows a Task."""
        self.more_panels: Sequence[ShellEntry] = ()
        """For operators."""
        self._is_closed = False
        self._turnstile = Turnstile()
        self._entering: Counter[str] = Counter()

    @property
    def is_in_use(self) -> bool:
        return bool(self.changing or self._entering)

    async def send(self, user: User, letter: Letter) -> str | TaskHandle:
        """The reply to a slash command, or else the message's Task."""
        message_id = letter.message_id or str(uuid.uuid4())
        task_id = self.task_id(user, message_id)
        if letter.message_id and await self._exists(task_id):
            return await self.handle(user, task_id)
        caller = replace(caller_for(user, letter.platform, letter.context_id), agent=letter.agent, chain=letter.chain)
        async with self.admitting(user, task_id), self._turnstile.passing():
            hook = letter.webhook and await register_webhook(self.host, task_id, letter.webhook)
            try:
                return await self.bridge.handle_message(
                    caller,
                    letter.text,
                    attachments=letter.attachments,
                    message_id=message_id,
                    run_id=letter.run_id,
                    prepare=letter.prepare,
                )
            except (ConfigError, ServiceError):
                # Once it is stored, the Task itself says that it has failed or what it waits for.
                if await self.database.read(visibility.find_task, user.viewer, task_id):
                    return TaskHandle(self.host, task_id)
                raise
            finally:
                if hook and not await self._exists(task_id):
                    await withdraw_webhook(self.host, hook)

    def task_id(self, user: User, message_id: str) -> str:
        return task_id_for(self.habitat._identity, user.id, message_id)

    async def session(self, user: User, context_id: str) -> str:
        return await in_thread(lambda: self.bridge._session_of(caller_for(user, "web", context_id)))

    async def handle(self, user: User, task_id: str) -> TaskHandle:
        if await self.database.read(visibility.find_task, user.viewer, task_id) is None:
            raise not_found("Task", task_id)
        return TaskHandle(self.host, task_id)

    @contextlib.asynccontextmanager
    async def admitting(self, user: User, task_id: str) -> AsyncIterator[None]:
        """Around the making of a Task, which counts against the limits from here on."""
        self._entering[user.id] += 1
        try:
            await self.check_room(user, self._entering.total() - 1, self._entering[user.id] - 1)
            if user.issuer and user.expires_at:
                grant = {"issuer": user.issuer, "token": user.token}
                await self.database.write(records.put, GRANT, task_id, grant, user.expires_at - time.time())
            yield
        finally:
            self._entering -= Counter([user.id])

    async def check_room(self, user: User, entering: int = 0, theirs_entering: int = 0) -> None:
        if self.is_draining:
            raise Refusal(503, "This server is stopping; send the message again", RETRY_SOON)
        limits = settings()
        in_all, theirs = await self.database.read(tasks.count_unfinished, user.id)
        if in_all + entering >= limits.max_tasks:
            raise Refusal(429, f"{limits.max_tasks} Tasks are under way, which is this server's limit", RETRY_SOON)
        if not user.is_operator and theirs + theirs_entering >= limits.max_tasks_of_a_user:
            most = limits.max_tasks_of_a_user
            raise Refusal(
                429, f"You have {most} unfinished Tasks, which is the limit; wait, or cancel some", RETRY_SOON
            )

    async def rest(self, handle: TaskHandle, seconds: float | None = None) -> None:
        """Wait until the Task has ended or needs a person, the time is up, or the server closes."""
        await self._wait(handle.wait_for_approvals(), seconds)

    async def cancel(self, handle: TaskHandle) -> None:
        await handle.cancel()
        await self._wait(handle.wait(), CANCEL_SECONDS)

    def watch(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """Run something that a drain waits for, and cancels when its time is up."""
        self.waiting.add(task := asyncio.create_task(work))
        task.add_done_callback(self.waiting.discard)
        if self._is_closed:
            task.cancel()
        return task

    async def drain(self) -> None:
        """Take no new Task, and give those that callers are following the grace period."""
        self.is_draining = True
        deadline = time.monotonic() + (0 if self.is_asleep else settings().grace_seconds)  # Gaia answers for it then
        while (self.waiting or self._entering) and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        self._is_closed = True
        for task in self.waiting:
            task.cancel()

    async def _exists(self, task_id: str) -> bool:
        return await self.database.read(TASKS.find, task_id) is not None

    async def _wait(self, work: Coroutine[Any, Any, Any], seconds: float | None) -> None:
        task = self.watch(work)
        try:
            if (await asyncio.wait([task], timeout=seconds))[0] and not task.cancelled():
                task.result()
        finally:
            task.cancel()


def caller_for(user: User, platform: str, context_id: str) -> Caller:
    channel = f"{platform}:{checked_context(context_id)}"
    return Caller(channel, user_id=user.id, display_name=user.name, is_operator=user.is_operator)


@dataclass(frozen=True)
class _Visit:
    door: Door
    user: User
    origin: str
    run_id: str | None

    def for_operators(self, deed: str) -> None:
        if not self.user.is_operator:
            raise Refusal(403, f"Only an operator may {deed}")


async def visit_of(request: Request) -> _Visit:
    run_id = request.headers.get("x-run-id", "").strip() or None
    return _Visit(
        request.app.state.door, request.state.user, request.state.origin, run_id and checked_id("X-Run-Id", run_id)
    )


async def _door_of(request: Request) -> Door:
    return request.app.state.door  # type: ignore[no-any-return]


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:40]


Visit = Annotated[_Visit, Depends(visit_of)]
TheDoor = Annotated[Door, Depends(_door_of)]
