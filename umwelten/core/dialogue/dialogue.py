"""Dialogue, Participant and Moderator: setting a Dialogue up, and following it."""

import asyncio
import contextlib
import math
import uuid
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Literal, Never

from sqlalchemy import Connection

from umwelten.core import submission
from umwelten.core.budget import Budget
from umwelten.core.dialogue.leaving import bow_out
from umwelten.core.dialogue.spec import DialogueEntry, DialogueResult, DialogueSpec, Seat
from umwelten.core.engine import default_engine
from umwelten.core.handle import POLL_SECONDS, Decider, TaskHandle, settle
from umwelten.core.host import Equipment, Host, plain_host
from umwelten.core.interaction import Interaction
from umwelten.core.messages import checked_text
from umwelten.core.models.resolve import Model, details_of
from umwelten.core.stimulus import Stimulus
from umwelten.core.store import approvals, dialogues, jobs
from umwelten.core.store.rows import DIALOGUES, JOBS, TASKS
from umwelten.core.store.tables import DialogueRow
from umwelten.core.task import Approval, Envelope, checked_id
from umwelten.core.tool_context import running_tool
from umwelten.core.turn.invocation import call_back
from umwelten.infra import telemetry
from umwelten.infra.errors import InputError, refuse_unknown

Responder = Callable[[list[DialogueEntry]], str | Awaitable[str | None] | None]

_OPTIONS = (
    "id",
    "user_id",
    "policy",
    "max_turns",
    "max_duration",
    "stop_when",
    "until",
    "history_window",
    "budget",
    "on_approval",
)


@dataclass(frozen=True)
class Participant:
    """A model or, without one, somebody outside: a person or a remote agent.

    Args:
        respond: Gives an outsider's turn from the entries since their last, or None to leave. Without it,
            the Dialogue waits for `say`.
        leaves_by_tool: Whether the model gets the `bow_out` tool. Any model can leave by ending with `<done/>`.
    """

    name: str
    model: Model | None = None
    stimulus: Stimulus | None = None
    respond: Responder | None = None
    leaves_by_tool: bool = True

    def __post_init__(self) -> None:
        checked_id("A participant's name", self.name)
        if self.model is not None:
            details_of(self.model)
        if (self.respond and self.model is not None) or (self.stimulus and self.model is None):
            raise InputError(f"Participant {self.name} has either a model and a Stimulus, or a respond function")


@dataclass(frozen=True)
class Moderator:
    """A policy: a model chooses each speaker, and may end the Dialogue."""

    model: Model
    instructions: str = "Choose whoever can best move the conversation forward, and end it when it has run its course."


class Dialogue:
    """Two or more participants take turns on a topic. The same `id` picks up the same Dialogue in a later process.

    Args:
        policy: `"round-robin"`, the speakers' names in order, or a Moderator.
        max_duration: Seconds from its start. A turn that is under way then is canceled.
        stop_when: Whether it stops when all of the models have left, or when anybody has.
        until: Is given the entries after each turn, and stops it by returning true.
        history_window: How many of its own session's messages each model is sent.
        budget: For all turns together.
        on_approval: Decides calls that need a person's yes. Without it they raise ApprovalRequired.
    """

    def __init__(
        self,
        topic: str,
        participants: Sequence[Participant],
        *,
        id: str | None = None,
        user_id: str | None = None,
        policy: Literal["round-robin"] | Sequence[str] | Moderator = "round-robin",
        max_turns: int = 8,
        max_duration: float | timedelta | None = None,
        stop_when: Literal["all_done", "any_done"] = "all_done",
        until: Callable[[list[DialogueEntry]], bool | Awaitable[bool]] | None = None,
        history_window: int | None = None,
        budget: Budget | None = None,
        on_approval: Decider | None = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown("Dialogue", unknown, _OPTIONS)
        self.id = f"dialogue-{uuid.uuid4()}" if id is None else checked_id("A session id", id)
        self._participants = _checked_participants(participants)
        self._moderator = policy if isinstance(policy, Moderator) else None
        self._until, self._budget, self._on_approval = until, submission.merged(budget), on_approval
        self._user_id = None if user_id is None else checked_id("A user id", user_id)
        if stop_when not in ("all_done", "any_done"):
            raise InputError(f'stop_when must be "all_done" or "any_done", not {stop_when!r}')
        max_duration = max_duration.total_seconds() if isinstance(max_duration, timedelta) else max_duration
        self._topic = checked_text(topic)
        self._rules = {
            "script": None if self._moderator or policy == "round-robin" else self._checked_script(policy),
            "max_turns": _above_zero("max_turns", max_turns, int),
            "max_seconds": None if max_duration is None else _above_zero("max_duration", max_duration, int, float),
            "history_window": None if history_window is None else _above_zero("history_window", history_window, int),
            "stop_when": stop_when,
        }
        self._place: tuple[Host, str | None] | None = None
        """Set by a Habitat: its Host and its name."""
        self._started: tuple[Host, str] | None = None
        self._offer: Equipment | None = None

    async def run(self) -> DialogueResult:
        """Start or resume it, and wait until it stops. Canceling this call aborts it."""
        async for _ in self.stream():
            pass
        return await self.describe()

    async def stream(self) -> AsyncGenerator[DialogueEntry, None]:
        """Like `run`, giving each entry of the log, from the first."""
        host, dialogue_id = await self._start()
        given = 0
        with host.feed.subscribe(dialogue_id) as news:
            while True:
                async with self._aborting_with_the_caller():
                    dialogue, is_open, entries, parked = await host.database.read(_look, dialogue_id, given)
                    if is_open and not entries and not await self._serve(host, dialogue, parked):
                        await news.next(POLL_SECONDS)
                given += len(entries)
                for entry in entries:
                    yield entry
                if not is_open:
                    return

    async def describe(self) -> DialogueResult:
        """The Dialogue as it stands. Like the methods below, this starts it if need be."""
        host, dialogue_id = await self._start()
        return await host.database.read(dialogues.report, dialogue_id)

    async def say(self, name: str, text: str | None) -> bool:
        """Give an outsider's turn, or None to have them leave. False if it is not their turn."""
        return await self._change(dialogues.say, name, None if text is None else checked_text(text))

    async def post(self, event: str) -> bool:
        """Add something that happens around the participants. False if the Dialogue has stopped."""
        return await self._change(dialogues.post, checked_text(event))

    async def abort(self) -> None:
        """Ask it to stop, canceling any turn that is under way."""
        await self._change(dialogues.request_cancel)

    async def _change(self, change: Callable[..., bool | None], *arguments: object) -> bool:
        host, dialogue_id = await self._start()
        changed = await host.database.write(change, dialogue_id, *arguments)
        host.feed.publish(dialogue_id)
        await (await default_engine()).reconcile(host)
        return bool(changed)

    async def _serve(self, host: Host, dialogue: DialogueRow, parked: Sequence[Approval]) -> bool:
        """Do what the Dialogue needs from this program, if anything."""
        name, turn = dialogue.floor.speaker, dialogue.floor.turns
        if parked:
            await settle(TaskHandle(host, parked[0].task_id), parked[0], self._on_approval)
            return True
        respond = self._participants[name].respond if name else None
        if respond is None or dialogue.floor.task_id:
            return False
        entries = await host.database.read(dialogues.entries, self.id)
        since = max((place + 1 for place, entry in enumerate(entries) if entry.speaker == name), default=0)
        answering = asyncio.ensure_future(call_back(respond, entries[since:], asyncio.get_running_loop()))
        try:
            while not (await asyncio.wait([answering], timeout=POLL_SECONDS))[0]:
                if (await host.database.read(DIALOGUES.get, dialogue.id)).floor != dialogue.floor:
                    return True  # time ran out, or the turn was given elsewhere
        finally:
            answering.cancel()
        text = answering.result()
        await self._change(dialogues.say, name, text if text in (None, "") else checked_text(text), turn)
        return True

    @contextlib.asynccontextmanager
    async def _aborting_with_the_caller(self) -> AsyncGenerator[None, None]:
        try:
            yield
        except asyncio.CancelledError:
            with contextlib.suppress(Exception):
                await self.abort()
            raise

    async def _start(self) -> tuple[Host, str]:
        if self._started is None:
            (host, habitat), engine = self._place or (await plain_host(), None), await default_engine()
            spec = await self._spec(host, habitat)
            await host.lease.hold()
            placement = jobs.Placement(host.lease.token, engine.queue_for(host))
            dialogue_id = await host.database.write(dialogues.open_or_find, spec, placement)
            self._started = host, dialogue_id
            if dialogue_id == spec.envelope.task_id and self._offer:
                host.equipped[dialogue_id] = self._offer
                await engine.start(host, dialogue_id)
            elif (await host.database.read(JOBS.get, dialogue_id)).is_open:
                floor = (await host.database.read(DIALOGUES.get, dialogue_id)).floor
                for job_id in filter(None, (dialogue_id, floor.task_id)):
                    await host.database.write(jobs.release_hold, job_id)
                await engine.reconcile(host)
        return self._started

    async def _spec(self, host: Host, habitat: str | None) -> DialogueSpec:
        seats, offers, parent = [], [], running_tool.get()
        for name, model, stimulus, frame in self._roles():
            session_id = f"{self.id}.{name}" if name else f"{self.id}:moderator"
            task = None
            if model is not None:
                chat = Interaction(model, stimulus, id=session_id, user_id=self._user_id, on_approval=self._on_approval)
                task, equipment = await chat._ready(host, None)
                task = task.model_copy(
                    update={
                        "system": f"{task.system}\n\n{frame}".strip(),
                        "agent_name": name or "moderator",
                        "is_operator": parent is None or parent.is_operator,
                    }
                )
                offers.append(equipment)
                host.offers[session_id] = equipment
            seats.append(Seat(name=name, session_id=session_id, task=task))
        self._offer = host.offers[self.id] = Equipment(
            loop=asyncio.get_running_loop(), until=self._until, seats=tuple(offers)
        )
        runners = [runner for offer in offers for runner in offer.runners.values()]
        envelope = Envelope(
            task_id=str(uuid.uuid4()),
            session_id=self.id,
            context_id=self.id,
            channel=dialogues.CHANNEL,
            habitat=habitat,
            user_id=self._user_id,
            parent_task_id=parent.task_id if parent else None,
        )
        return DialogueSpec(
            topic=self._topic,
            envelope=envelope,
            moderator=seats.pop() if self._moderator else None,
            seats=tuple(seats),
            has_until=self._until is not None,
            limits=await submission.limits_of(envelope.task_id, self._budget, runners),
            traceparent=telemetry.traceparent(),
            **self._rules,
        )

    def _roles(self) -> list[tuple[str, Model | None, Stimulus, str]]:
        """Each seat's name, model and Stimulus, and what it is told of the Dialogue. The moderator has no name."""
        setting = (
            f"The topic: {self._topic}\nThe participants: {', '.join(self._participants)}\n"
            "What others say reaches you as `[Name]: text`, and what happens around you as `(text)`."
        )
        roles: list[tuple[str, Model | None, Stimulus, str]] = []
        for each in self._participants.values():
            stimulus = (each.stimulus or Stimulus()).copy()
            if each.leaves_by_tool:
                stimulus.add_tool(bow_out)
            leaving = f"call {bow_out.name} or " if each.leaves_by_tool else ""
            frame = (
                f"# Dialogue\nYou are {each.name}. {setting}\nWrite only your own next turn, without your name. "
                f"When you have nothing more to add, {leaving}end your turn with <done/>."
            )
            roles.append((each.name, each.model, stimulus, frame))
        if self._moderator:
            frame = f"# Dialogue\nYou moderate, and do not speak. {setting}\n{self._moderator.instructions}"
            roles.append(("", self._moderator.model, Stimulus(), frame))
        return roles

    def _checked_script(self, policy: object) -> tuple[str, ...]:
        if not isinstance(policy, list | tuple) or not policy:
            raise InputError(f'policy must be "round-robin", a list of speakers or a Moderator, not {policy!r}')
        for name in policy:
            if name not in self._participants:
                raise InputError(f"The script names {name!r}, and the participants are {', '.join(self._participants)}")
        return tuple(policy)


def _look(
    tx: Connection, dialogue_id: str, start: int
) -> tuple[DialogueRow, bool, list[DialogueEntry], Sequence[Approval]]:
    is_open, dialogue = JOBS.get(tx, dialogue_id).is_open, DIALOGUES.get(tx, dialogue_id)
    parked = approvals.pending(tx, TASKS.get(tx, dialogue.floor.task_id)) if dialogue.floor.task_id else ()
    return dialogue, is_open, dialogues.entries(tx, dialogue.session_id, start), parked


def _checked_participants(given: Sequence[Participant]) -> dict[str, Participant]:
    if (
        not isinstance(given, list | tuple)
        or len(given) < 2
        or not all(isinstance(each, Participant) for each in given)
    ):
        raise InputError("A Dialogue needs a list of two or more Participants")
    by_name = {each.name: each for each in given}
    if len(by_name) < len(given):
        raise InputError(f"Participants need different names, not {', '.join(each.name for each in given)}")
    return by_name


def _above_zero(option: str, value: float, *kinds: type) -> float:
    if type(value) not in kinds or not 0 < value < math.inf:
        raise InputError(f"{option} must be a {'number' if float in kinds else 'whole number'} above 0, not {value!r}")
    return value
