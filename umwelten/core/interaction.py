"""Interaction: one conversation, each turn of which is a durable Task."""

import asyncio
import contextlib
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from dataclasses import replace

from umwelten.core.engine import default_engine
from umwelten.core.events import Event
from umwelten.core.handle import TaskHandle
from umwelten.core.host import Equipment, Host, plain_host
from umwelten.core.messages import Message, checked_text
from umwelten.core.models.resolve import Model, details_of, runner_for
from umwelten.core.models.runner import ModelRunner
from umwelten.core.response import ModelResponse
from umwelten.core.stimulus import Stimulus
from umwelten.core.store import jobs, tasks, turns
from umwelten.core.task import Envelope, TaskSpec, checked_id
from umwelten.core.tool_context import running_tool
from umwelten.core.turn.delivery import deliver
from umwelten.infra import telemetry
from umwelten.infra.errors import ConfigError, InputError, ServiceError
from umwelten.infra.settings import settings


class Interaction:
    """A conversation with a model, under a Stimulus.

    Args:
        model: `provider:name`, such as `ollama:qwen3:4b`.
        id: Names the session. The same id continues the same conversation, in any later process.
        user_id: Who is speaking, for finding their Tasks later.
    """

    _channel = "python"

    def __init__(
        self,
        model: Model,
        stimulus: Stimulus | None = None,
        *,
        id: str | None = None,
        user_id: str | None = None,
    ) -> None:
        if stimulus is not None and not isinstance(stimulus, Stimulus):
            raise InputError(f"An Interaction takes a Stimulus after the model, not a {type(stimulus).__name__}")
        details_of(model)
        self.model = model
        self.stimulus = stimulus or Stimulus()
        self.id = str(uuid.uuid4()) if id is None else checked_id("A session id", id)
        self.user_id = None if user_id is None else checked_id("A user id", user_id)
        self._offer: Equipment | None = None

    async def chat(self, message: str) -> ModelResponse:
        """Send a message and wait for the answer. Canceling this call cancels the turn."""
        sending = asyncio.ensure_future(self.send(message))
        async with _canceling_with_the_caller(sending) as task:
            return await task.result()

    async def stream(self, message: str) -> AsyncGenerator[Event, None]:
        """Like `chat`, giving the turn's events as they happen. The last one has the response."""
        sending = asyncio.ensure_future(self.send(message))
        async with _canceling_with_the_caller(sending) as task:
            events = task.events()
        async with contextlib.aclosing(events):
            while True:
                # Not around the yield: a generator that was left behind is canceled there when its loop ends.
                async with _canceling_with_the_caller(sending):
                    event = await anext(events, None)
                if event is None:
                    return
                yield event

    async def send(self, message: str, *, run_id: str | None = None) -> TaskHandle:
        """Store a message and start its Task without waiting for the answer.

        Args:
            run_id: An outside system's name for the work that this Task is part of.
        """
        message = checked_text(message)
        host, engine = await self._host(), await default_engine()
        equipment, refusal = Equipment(None, {}), None
        try:
            equipment = replace(await self._equip(host), runner=runner_for(self.model, host.environ()))
        except ConfigError as error:
            refusal = error
        parent = running_tool.get()
        envelope = Envelope(
            task_id=str(uuid.uuid4()),
            session_id=self.id,
            context_id=self.id,
            channel=self._channel,
            habitat=self._habitat_name(),
            user_id=self.user_id,
            run_id=None if run_id is None else checked_id("A run id", run_id),
            parent_task_id=parent.task_id if parent else None,
        )
        task_id = envelope.task_id
        with telemetry.span("submit turn", envelope.span_attributes()):
            spec = self._spec(equipment.runner)
            await host.lease.hold()
            placement = jobs.Placement(host.lease.token, engine.queue_for(host))
            host.equipped[task_id] = equipment
            try:
                await host.database.write(tasks.submit, envelope, spec, message, placement)
            except Exception:
                del host.equipped[task_id]
                raise
        if refusal:
            # The message is kept even so, and the session goes on from it once the key or file is mended.
            await host.database.write(turns.stop, task_id, str(refusal))
            await deliver(host, task_id)
            raise refusal
        try:
            await engine.start(host, task_id)
        except ServiceError as error:
            raise type(error)(f"{error}. The message is kept as Task {task_id}.") from None
        return TaskHandle(host, task_id)

    async def resume(self) -> list[TaskHandle]:
        """Go on with this session's unfinished Tasks, oldest first. `chat` does so too, before its own."""
        host = await self._host()
        await self._equip(host)
        unfinished = await host.database.read(tasks.undelivered, self.id)
        if unfinished:
            await (await default_engine()).reconcile(host)
        return [TaskHandle(host, task_id) for task_id in unfinished]

    async def history(self) -> list[Message]:
        """The session's messages as they are stored, tool calls and results included."""
        host = await self._host()
        return list(await host.database.read(host.history.load, self.id))

    def _spec(self, runner: ModelRunner | None) -> TaskSpec:
        return TaskSpec(
            model=str(details_of(self.model)),
            base_url=runner.base_url if runner else None,
            system=self.stimulus.get_prompt(),
            tools=tuple(self.stimulus.tools),
            options=self.stimulus.model_options(),
            max_tool_steps=self.stimulus.max_tool_steps,
            model_attempts=settings().model_attempts,
            traceparent=telemetry.traceparent(),
        )

    async def _equip(self, host: Host) -> Equipment:
        """Offer this conversation's tools and model, for its new Task and for any that was left behind."""
        loops = dict.fromkeys(await self._callers_tools(), asyncio.get_running_loop())
        runner = self.model if isinstance(self.model, ModelRunner) else None
        self._offer = host.offers[self.id] = Equipment(runner, dict(self.stimulus.tools), loops)
        return self._offer

    # A Habitat's conversations differ in these three.

    async def _host(self) -> Host:
        return await plain_host()

    async def _callers_tools(self) -> Collection[str]:
        return self.stimulus.tools

    def _habitat_name(self) -> str | None:
        return None


@contextlib.asynccontextmanager
async def _canceling_with_the_caller(sending: asyncio.Future[TaskHandle]) -> AsyncIterator[TaskHandle]:
    try:
        yield await asyncio.shield(sending)
    except asyncio.CancelledError:
        with contextlib.suppress(Exception):
            await (await sending).cancel()
        raise
