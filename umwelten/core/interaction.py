"""Interaction: one conversation, each turn of which is a durable Task."""

import asyncio
import contextlib
import copy
import functools
import uuid
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, Never, Self, TypedDict, TypeVar, Unpack

from pydantic import JsonValue

from umwelten.core import submission
from umwelten.core.attachments import File
from umwelten.core.blocking import run_sync
from umwelten.core.budget import Budget
from umwelten.core.compaction import DEFAULT_STRATEGY, find_strategy
from umwelten.core.engine import default_engine
from umwelten.core.events import Event
from umwelten.core.handle import Decider, TaskHandle
from umwelten.core.host import Equipment, Host, plain_host, plain_host_now
from umwelten.core.memory import memory_file
from umwelten.core.messages import Message, checked_text
from umwelten.core.models.resolve import Model, details_of, runner_for
from umwelten.core.models.runner import ModelRunner
from umwelten.core.output import REPAIRS, Output
from umwelten.core.reply import ChatAddress
from umwelten.core.response import ModelResponse, ObjectResponse
from umwelten.core.response_stream import ResponseStream, as_events, as_partial_objects, as_text
from umwelten.core.skills.loading import SKILL_TOOL, for_the_model, skill_tool
from umwelten.core.skills.skill import Skill
from umwelten.core.spec import ModelSpec, TaskSpec
from umwelten.core.stimulus import Stimulus, checked_steps, prompt_of
from umwelten.core.store import reports, sessions, tasks
from umwelten.core.task import Envelope, Task, checked_id, task_id_for
from umwelten.core.tool_context import running_tool
from umwelten.infra import telemetry
from umwelten.infra.errors import ConfigError, InputError, refuse_unknown
from umwelten.infra.settings import settings
from umwelten.infra.threads import in_thread

T = TypeVar("T")
Schema = type[T] | Mapping[str, Any] | None

_OPTIONS = ("model", "stimulus", "id", "user_id", "fallbacks", "budget", "on_approval", "compaction", "context_window")


class TurnOptions(TypedDict, total=False):
    attachments: Sequence[File] | File
    budget: Budget | None
    """Its limits replace those of the conversation's budget, whose others still apply."""
    run_id: str | None
    """An outside system's name for the work that the Task is part of."""
    message_id: str | None
    """The sender's name for the message. Sent again by the same user, it gives the same Task."""


class Interaction:
    """A conversation with a model, under a Stimulus. Every argument is an attribute too.

    Args:
        model: `provider:name`, such as `ollama:qwen3:4b`, or a ModelRunner.
        id: Names the session. The same id continues the same conversation, in any later process.
        user_id: Who is speaking. Facts are remembered, and spend is reported, by this name.
        fallbacks: Models to turn to, in order, when the one before has failed.
        budget: The most that each turn may use.
        on_approval: Decides calls that need a person's yes. Without it they raise ApprovalRequired.
        compaction: The strategy that makes room in the window, or None for no automatic compaction.
        context_window: The model's window in tokens, where it is unknown or less of it is to be used.
    """

    _channel = "python"
    _is_operator = True
    _context_id: str | None = None
    """The caller's name for the conversation, if it is not the session's id."""
    _chain: tuple[str, ...] = ()
    _reply_to: ChatAddress | None = None

    def __init__(
        self,
        model: Model,
        stimulus: Stimulus | None = None,
        *,
        id: str | None = None,
        user_id: str | None = None,
        fallbacks: Sequence[Model] = (),
        budget: Budget | None = None,
        on_approval: Decider | None = None,
        compaction: str | None = DEFAULT_STRATEGY,
        context_window: int | None = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown("Interaction", unknown, _OPTIONS)
        self.model = model
        self.stimulus = Stimulus() if stimulus is None else stimulus
        self.id = str(uuid.uuid4()) if id is None else id
        self.user_id = user_id
        self.fallbacks = fallbacks
        self.budget = budget
        self.on_approval = on_approval
        self.compaction = compaction
        self.context_window = context_window
        self._output: Output | None = None
        self._max_steps: int | None = None
        self._offer: Equipment | None = None
        self._check_options()

    def __setattr__(self, option: str, value: Any) -> None:
        if option in ("id", "user_id") and (value is not None or option == "id"):
            checked_id("A session id" if option == "id" else "A user id", value)
        elif option == "stimulus" and not isinstance(value, Stimulus):
            raise InputError(f"An Interaction takes a Stimulus after the model, not a {type(value).__name__}")
        elif type(self).__module__.startswith("umwelten.") and not (option.startswith("_") or option in _OPTIONS):
            refuse_unknown("Interaction", [option], _OPTIONS)
        super().__setattr__(option, value)

    async def chat(self, message: str, **options: Unpack[TurnOptions]) -> ModelResponse:
        """Send a message and wait for the answer. Canceling this call cancels the turn."""
        return await self.stream_text(message if options.get("attachments") else checked_text(message), **options)

    def chat_sync(self, message: str, **options: Unpack[TurnOptions]) -> ModelResponse:
        """`chat` for code that is not async. `run_sync` does the same for every other method."""
        return run_sync(self.chat(message, **options))

    async def generate_text(self, message: str | None = None, **options: Unpack[TurnOptions]) -> ModelResponse:
        """Take a turn. Without a message, the model answers the conversation as it stands."""
        return await self.stream_text(message, **options)

    def stream_text(
        self, message: str | None = None, **options: Unpack[TurnOptions]
    ) -> ResponseStream[str, ModelResponse]:
        """`generate_text`, to be iterated for the text as it comes and awaited for the response."""
        return ResponseStream(functools.partial(self._send, message, options, self._output), as_text, self._decider())

    def stream(
        self, message: str | None = None, **options: Unpack[TurnOptions]
    ) -> ResponseStream[Event, ModelResponse]:
        """Like `stream_text`, giving every event. Without `on_approval` it waits at an ApprovalEvent."""
        send = functools.partial(self._send, message, options, self._output)
        return ResponseStream(send, as_events, self._decider(), waits=True)

    async def generate_object(
        self,
        schema: Schema[T] = None,
        message: str | None = None,
        *,
        repairs: int = REPAIRS,
        **options: Unpack[TurnOptions],
    ) -> ObjectResponse[T]:
        """Take a turn whose answer, `response.object`, fits a schema.

        Args:
            schema: A Pydantic model, another type or a JSON Schema. By default that of `set_output_format`.
            repairs: How often a reply that does not fit is sent back with the reason.
        """
        return await self.stream_object(schema, message, repairs=repairs, **options)

    def stream_object(
        self,
        schema: Schema[T] = None,
        message: str | None = None,
        *,
        repairs: int = REPAIRS,
        **options: Unpack[TurnOptions],
    ) -> ResponseStream[JsonValue, ObjectResponse[T]]:
        """`generate_object`, to be iterated for the partial object and awaited for the response."""
        output = self._output if schema is None else Output(schema, repairs)
        if output is None:
            raise InputError("An object needs a schema; pass one, or call set_output_format first")
        return ResponseStream(
            functools.partial(self._send, message, options, output), as_partial_objects, self._decider()
        )

    async def send(self, message: str | None = None, **options: Unpack[TurnOptions]) -> TaskHandle:
        """Store a message and start its Task without waiting for the answer. Approvals are for the handle to decide."""
        return await self._send(message, options, self._output, is_attended=False)

    async def resume(self) -> list[TaskHandle]:
        """Go on with this session's unfinished Tasks, oldest first. `chat` does so too, before its own."""
        host = await self._host()
        await self._equip(host, self._output)
        unfinished = await host.database.read(tasks.undelivered, self.id)
        if unfinished:
            await (await default_engine()).reconcile(host)
        return [TaskHandle(host, task_id, self._output) for task_id in unfinished]

    def set_output_format(self, schema: Any, *, repairs: int = REPAIRS) -> None:
        """Have every answer from now on fit a schema. None goes back to text."""
        self._output = None if schema is None else Output(schema, repairs)

    def set_max_steps(self, steps: int) -> None:
        """`max_tool_steps` for this conversation alone, since a Stimulus may be shared."""
        self._max_steps = checked_steps(steps)

    def add_message(self, message: Message | Mapping[str, Any] | None = None, /, **fields: Any) -> None:
        """Store a message without taking a turn. While turns are under way, it joins the history after them."""
        checked, host = submission.message_from(fields if message is None else message), self._host_now()
        with host.database.transaction("write") as tx:
            sessions.add_message(tx, self.id, self._channel, checked)
        host.copy_session(self.id)

    async def add_attachment_from_path(self, path: File) -> None:
        """Add an image, a PDF or a text file, which goes to the model with the next message."""
        message = await submission.prompt_from(None, [path])
        assert message is not None
        host = await self._host()
        with contextlib.suppress(ConfigError):  # the turn will report it
            submission.check_readable(message.attachments, runner_for(self.model, host.environ()))
        await host.database.write(sessions.add_message, self.id, self._channel, message)
        await in_thread(lambda: host.copy_session(self.id))

    def get_messages(self) -> list[Message]:
        """Everything that is stored, whatever has been compacted. The system prompt is not a message."""
        host = self._host_now()
        with host.database.transaction("read") as tx:
            return list(host.history.load(tx, self.id))

    async def history(self) -> list[Message]:
        """`get_messages` without blocking the event loop."""
        host = await self._host()
        return list(await host.database.read(host.history.load, self.id))

    async def tasks(self, *, limit: int | None = None) -> list[Task]:
        """This session's Tasks, newest first."""
        return await (await self._host()).database.read(reports.newest, limit, self.id)

    async def compact_context(self, strategy: str | None = None, *, budget: Budget | None = None) -> ModelResponse:
        """From now on, send the model a summary instead of all up to its last reply. The response holds the summary."""
        return await ResponseStream[str, ModelResponse](lambda: self._compact(strategy, budget), as_text, None)

    async def fork(self, at: int | None = None, *, id: str | None = None) -> Self:
        """A new conversation that starts as `get_messages()[:at]`, with the same model and options."""
        other = copy.copy(self)
        other.id, other._offer = str(uuid.uuid4()) if id is None else id, None
        other.stimulus = self.stimulus.copy()
        host = await self._host()
        await host.database.write(sessions.fork, self.id, other.id, self._channel, at)
        await in_thread(lambda: host.copy_session(other.id))
        return other

    async def _compact(self, strategy: str | None, budget: Budget | None) -> TaskHandle:
        strategy = strategy or self.compaction or DEFAULT_STRATEGY
        find_strategy(strategy)
        return await self._send(
            None, {"budget": budget}, None, purpose="compact", compaction=strategy, memory_file=None
        )

    async def _send(self, text: str | None, options: TurnOptions, output: Output | None, **changes: Any) -> TaskHandle:
        budget = submission.merged(self.budget, options.get("budget"))
        prompt, host = await submission.prompt_from(text, options.get("attachments", ())), await self._host()
        envelope = self._envelope(host, options)
        try:
            (spec, equipment), refusal = await self._ready(host, output), None
        except ConfigError as error:
            spec, equipment, refusal = self._spec(host, Equipment(), []), Equipment(), error
        runners = list(equipment.runners.values())
        if prompt and runners:
            submission.check_readable(prompt.attachments, runners[0])
        if limits := await submission.limits_of(envelope.task_id, budget, runners):
            changes["limits"] = limits
        if message_id := options.get("message_id"):
            changes["message_id"] = message_id
        spec = spec.model_copy(update=changes) if changes else spec
        return await submission.submit(host, envelope, spec, equipment, prompt, refusal, self._reply_to)

    def _envelope(self, host: Host, options: TurnOptions) -> Envelope:
        refuse_unknown("A turn", options.keys() - TurnOptions.__optional_keys__, TurnOptions.__optional_keys__)
        parent, run_id, message_id = running_tool.get(), options.get("run_id"), options.get("message_id")
        habitat = self._habitat_name()
        return Envelope(
            task_id=str(uuid.uuid4())
            if message_id is None
            else task_id_for(habitat or host.store.identity, self.user_id, message_id),
            session_id=self.id,
            context_id=self._context_id or self.id,
            channel=self._channel,
            habitat=habitat,
            user_id=self.user_id,
            run_id=None if run_id is None else checked_id("A run id", run_id),
            parent_task_id=parent.task_id if parent else None,
        )

    async def _ready(self, host: Host, output: Output | None) -> tuple[TaskSpec, Equipment]:
        """How a Task of this conversation would be run now."""
        return self._with_runners(host, *await self._equip(host, output))

    def _with_runners(self, host: Host, offer: Equipment, skills: Sequence[Skill]) -> tuple[TaskSpec, Equipment]:
        environ = host.environ()
        runners = {str(details_of(model)): runner_for(model, environ) for model in self._check_options()}
        equipment = replace(offer, runners=runners)
        return self._spec(host, equipment, skills), equipment

    async def _equip(self, host: Host, output: Output | None) -> tuple[Equipment, list[Skill]]:
        """Offer this conversation's tools and model, for its new Task and for any that was left behind."""
        self._offer, skills = await self._gather(output)
        host.offers[self.id] = self._offer
        return self._offer, skills

    async def _gather(self, output: Output | None) -> tuple[Equipment, list[Skill]]:
        loops = dict.fromkeys(await self._callers_tools(), asyncio.get_running_loop())
        stimulus, tools = self.stimulus, dict(self.stimulus.tools)
        skills = (
            await in_thread(stimulus.get_skills)
            if stimulus.skills or stimulus.skills_dirs or stimulus.skills_from_git
            else []
        )
        if for_the_model(skills):
            if SKILL_TOOL in tools:
                raise InputError(f"The tool name {SKILL_TOOL} is taken by the one that loads skills; rename yours")
            tools[SKILL_TOOL] = skill_tool(skills)
        runners = {str(details_of(model)): model for model in self._check_options() if isinstance(model, ModelRunner)}
        return Equipment(runners, tools, loops, output, asyncio.get_running_loop(), self._decider()), skills

    def _spec(self, host: Host, equipment: Equipment, skills: Sequence[Skill]) -> TaskSpec:
        stimulus = self.stimulus
        models = [ModelSpec(name=name, base_url=runner.base_url) for name, runner in equipment.runners.items()]
        remembers = stimulus.runner_type == "memory"
        return TaskSpec(
            models=tuple(models or [ModelSpec(name=str(details_of(self.model)))]),
            system=prompt_of(stimulus, skills),
            tools=tuple(equipment.tools),
            asking=tuple(name for name, tool in equipment.tools.items() if tool.needs_approval),
            skill_tools={each.name: tuple(each.allowed_tools) for each in skills if each.allowed_tools is not None},
            is_attended=equipment.decider is not None,
            is_operator=self._is_operator,
            chain=self._chain,
            options=stimulus.model_options(),
            max_tool_steps=stimulus.max_tool_steps if self._max_steps is None else self._max_steps,
            model_attempts=settings().model_attempts,
            output=equipment.output.spec if equipment.output else None,
            compaction=self.compaction,
            context_window=self.context_window,
            memory_file=str(memory_file(stimulus.memory_dir or host.memory_folder(), self.user_id))
            if remembers
            else None,
            agent_name=stimulus.name,
            agent_id=stimulus.id,
            agent_description=stimulus.description,
            traceparent=telemetry.traceparent(),
        )

    def _decider(self) -> Decider | None:
        """A conversation that a tool holds asks whoever decides for the tool's own turn."""
        return self.on_approval or ((parent := running_tool.get()) and parent._call.equipment.decider) or None

    def _check_options(self) -> list[Model]:
        """They can be assigned at any time. Gives the model and its fallbacks."""
        models = [self.model, *(self.fallbacks if isinstance(self.fallbacks, list | tuple) else [self.fallbacks])]
        names = [str(details_of(model)) for model in models]
        if len(set(names)) < len(names):
            raise InputError(f"A model and its fallbacks need different names, not {', '.join(names)}")
        if self.compaction is not None:
            find_strategy(self.compaction)
        if self.context_window is not None and (type(self.context_window) is not int or self.context_window < 1):
            raise InputError(f"context_window must be a number of tokens, not {self.context_window!r}")
        if self.on_approval is not None and not callable(self.on_approval):
            raise InputError("on_approval must be a function that takes an Approval")
        return models

    # A Habitat's conversations differ in these.

    def _answerer(self) -> str:
        return str(details_of(self.model))

    async def _host(self) -> Host:
        return await plain_host()

    def _host_now(self) -> Host:
        return plain_host_now()

    async def _callers_tools(self) -> Collection[str]:
        return self.stimulus.tools

    def _habitat_name(self) -> str | None:
        return None
