"""Getting a Case answered in real turns, with tools, by a Habitat or a Stimulus whose store is a scratch one.

Each model call of those turns goes through the run's Caller, and so has its cache, its limits and its budget.
"""

import asyncio
import contextlib
import fnmatch
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sqlalchemy import Connection

from umwelten.core.errors import TaskError
from umwelten.core.handle import TaskHandle, outcome
from umwelten.core.host import Equipment, Host
from umwelten.core.interaction import Interaction
from umwelten.core.messages import Message
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import Facts
from umwelten.core.models.runner import ModelRequest, ModelRunner, Piece
from umwelten.core.output import Output
from umwelten.core.response import Spend
from umwelten.core.skills.skill import Skill
from umwelten.core.store import history, records, sessions
from umwelten.core.store.opening import open_sqlite
from umwelten.core.task import Approval, Task
from umwelten.core.turn.executions import until_saved
from umwelten.evaluation.answer import Answer, Work
from umwelten.evaluation.cases import Case, Variant
from umwelten.evaluation.keys import as_sent, key_of, model_key
from umwelten.evaluation.running import scratch
from umwelten.evaluation.running.allowance import Stopped
from umwelten.evaluation.running.caller import OUT_OF_TIME, Caller, CallFailed
from umwelten.evaluation.running.direct import Frame, first_message
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import UmweltenError
from umwelten.infra.files import lock_file
from umwelten.infra.threads import in_thread

KIND = "evaluated-case"
SESSION = "case"
LOOK_SECONDS = 0.2
STOP_SECONDS = 10


@dataclass(frozen=True)
class Turns:
    """What the cases of a run have in common."""

    caller: Caller
    approve: Sequence[str]
    loop: asyncio.AbstractEventLoop
    snapshot: scratch.Snapshot | None
    snapshot_key: str

    async def answer(self, variant: Variant, runner: ModelRunner, frame: Frame, case: Case, sample: str) -> Answer:
        first, database = await first_message(case), self.caller.database
        asked = list(map(as_sent, [*case.history, first])), case.turns
        place = key_of(model_key(runner), frame.key, variant._changes(), self.approve, asked, sample)
        key = key_of(place, self.snapshot_key)
        # A case always has the same folder, so a process can take up the Task that another has left, and a path in
        # a tool's result does not change with the Habitat.
        folder = scratch.scratch_folder() / place[:24]
        with await in_thread(lambda: lock_file(folder.parent / "locks" / place[:3])):
            if known := await database.read(records.get, KIND, key):
                return Answer(case, variant.label, Work.model_validate(known), is_cached=True)
            if self.caller.stop_reason:
                raise Stopped(self.caller.stop_reason)
            await in_thread(lambda: scratch.claim(folder, key))
            relay = _Relay(self.caller, runner, sample, folder / "calls")
            try:
                async with self._conversation(folder, relay, frame, variant) as (chat, root):
                    work = await self._hold(chat, relay, case, first)
                    if self.snapshot:
                        files = await in_thread(lambda: self.snapshot and self.snapshot.changes_in(root))
                        work = work.model_copy(update={"files": files})
                if work.finish_reason != OUT_OF_TIME:
                    await until_saved(lambda: database.write(records.put, KIND, key, work.model_dump(mode="json")))
            except (CallFailed, Stopped):
                await in_thread(lambda: scratch.discard(folder))
                raise
            await in_thread(lambda: scratch.discard(folder))
        return Answer(case, variant.label, work, work.finish_reason == OUT_OF_TIME, relay.is_cached)

    @contextlib.asynccontextmanager
    async def _conversation(
        self, folder: Path, relay: "_Relay", frame: Frame, variant: Variant
    ) -> AsyncIterator[tuple[Interaction, Path]]:
        root, snapshot = folder / "habitat", self.snapshot

        def open_host() -> Host:
            if snapshot is None:
                return Host(open_sqlite(root))
            snapshot.copy_to(root)
            return HabitatHost(
                WorkDirectory(root, folder / "sessions", root / "config.json", "SCRATCH"), is_scratch=True
            )

        host = await in_thread(open_host)
        try:
            chat: Interaction
            if isinstance(host, HabitatHost):
                chat = await Habitat(host, None, relay).create_interaction(SESSION, channel=_Scratch._channel)
                variant._apply(chat.stimulus)
            else:
                chat = _Scratch(relay, frame.stimulus.copy(), id=SESSION)
                chat.stimulus.memory_dir, chat._place = root / "memory", (host, self.loop)
            yield chat, root
        finally:
            await host.close()

    async def _hold(self, chat: Interaction, relay: "_Relay", case: Case, first: Message) -> Work:
        await (host := await chat._host()).database.write(_begin_with, case.history)
        tasks: list[Task] = []
        for number, text in enumerate(case.turns):
            files = () if number else first.attachments
            # A Task is named after its Habitat and this id, and all the copies have one name.
            task = await chat.send(text, message_id=f"{host.store.identity} {number}", attachments=files)
            reason = await self._finish(task, relay)
            tasks.append(await task.describe())
            if reason == OUT_OF_TIME:
                break
        messages = [each for each in await chat.history() if each.role != "system"]
        if reason == OUT_OF_TIME and not (messages[-1].role == "assistant" and messages[-1].content.strip()):
            raise CallFailed(f"It gave no answer within {self.caller.timeout:g} s")
        steps = (step for task in tasks for step in task.steps if step.kind == "tool" and not step.child_task_id)
        return Work(
            system=relay.system,
            messages=tuple(messages),
            spend=sum((Spend(usage=task.token_usage, cost=task.cost) for task in tasks), Spend()),
            seconds=relay.seconds() + sum(step.seconds or 0 for step in steps),
            finish_reason=reason,
        )

    async def _finish(self, task: TaskHandle, relay: "_Relay") -> str:
        """Its finish reason. Time that it spends waiting for a slot or for the budget does not count."""
        ending, left = asyncio.ensure_future(outcome(task, self._decide)), self.caller.timeout
        ending.add_done_callback(lambda done: done.cancelled() or done.exception())
        # A call that runs out of time brings its text along a moment later.
        while not ending.done() and left > (-1 if relay.calling else 0):
            began = time.monotonic()
            await asyncio.wait([ending], timeout=LOOK_SECONDS)
            left -= 0 if relay.waiting else time.monotonic() - began
        if not ending.done():
            await task.cancel()
            await asyncio.wait([ending], timeout=STOP_SECONDS)
            ending.cancel()
            return OUT_OF_TIME
        try:
            finish_reason = ending.result().metadata.finish_reason
        except TaskError as error:
            if relay.failure and not relay.stopped:
                self.caller.note_failure(relay, relay.failure)
            raise relay.stopped or CallFailed(str(error)) from None
        if relay.stopped:  # a sub-agent met the budget, and the answer would be another without that
            raise relay.stopped
        return OUT_OF_TIME if relay.is_partial else finish_reason

    def _decide(self, approval: Approval) -> bool | str:
        is_allowed = not approval.connect and any(fnmatch.fnmatchcase(approval.tool, each) for each in self.approve)
        return is_allowed or "nobody is here to approve it"


def _begin_with(tx: Connection, earlier: Sequence[Message]) -> None:
    for message in () if history.length(tx, SESSION) else earlier:
        sessions.add_message(tx, SESSION, _Scratch._channel, message)


class _Scratch(Interaction):
    _channel = "evaluation"
    _place: tuple[Host, asyncio.AbstractEventLoop]

    async def _host(self) -> Host:
        return self._place[0]

    async def _gather(self, output: Output | None) -> tuple[Equipment, list[Skill]]:
        """Async tools belong on the loop of the program that runs the suite."""
        offer, skills = await super()._gather(output)
        return replace(offer, loops=dict.fromkeys(offer.loops, self._place[1])), skills


class _Relay(ModelRunner):
    """The model, as one case's turns see it."""

    def __init__(self, caller: Caller, inner: ModelRunner, sample: str, log: Path) -> None:
        self._caller, self._inner, self._sample, self._log = caller, inner, sample, log
        self.details, self.caps, self.base_url = inner.details, inner.caps, inner.base_url
        self.system, self.is_cached, self.is_partial = "", True, False
        self.waiting = self.calling = 0
        self.failure: ProviderError | None = None
        self.stopped: Stopped | None = None

    async def facts(self) -> Facts:
        return await self._inner.facts()

    def explain(self, error: ProviderError) -> str:
        return self._inner.explain(error)

    def seconds(self) -> float:
        """Of all its calls, also those that an earlier process made."""
        lines = self._log.read_text().splitlines() if self._log.exists() else []
        return sum(map(float, dict(line.split() for line in lines if " " in line).values()))

    async def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        self.system, waits = self.system or request.system, [True]

        def begin() -> None:
            self.waiting -= bool(waits and waits.pop())

        self.waiting, self.calling, self.failure = self.waiting + 1, self.calling + 1, None
        try:
            called = await self._caller.ask(self._inner, request, self._sample, begin=begin)
        except ProviderError as error:
            self.failure = error
            raise
        except (CallFailed, Stopped) as error:
            self.stopped = error if isinstance(error, Stopped) else self.stopped
            raise UmweltenError(str(error)) from None
        finally:
            begin()
            self.calling -= 1
        got = called.completion
        self.is_cached &= called.is_cached
        self.is_partial |= got.finish_reason == OUT_OF_TIME
        with self._log.open("a") as log:
            log.write(f"{called.key} {got.seconds}\n")
        yield got.message.model_copy(update={"tool_calls": ()}) if self.is_partial else got.message
        yield got.spend.usage
        cost = {"cost": got.spend.cost.total_cost} if got.spend.cost else None
        yield {"choices": [{"finish_reason": got.finish_reason}], "usage": cost}
