"""What starting and reconciling need to know of each kind of job."""

from dataclasses import dataclass
from typing import Literal, Protocol

from sqlalchemy import Connection

from umwelten.activities.contracts import BatchInput, DialogueInput, PushInput, StewardInput, TurnInput
from umwelten.core import steward
from umwelten.core.host import Equipment, Host
from umwelten.core.spec import ModelSpec
from umwelten.core.store import batches, dialogues, history, jobs, replies, tasks, turns, webhooks
from umwelten.core.store.rows import BATCHES, DIALOGUES, JOBS, REPLIES, TASKS, WEBHOOKS
from umwelten.core.task import OPEN_STATES, Envelope
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.settings import settings


@dataclass(frozen=True)
class Standing:
    has_work: bool
    """False if all that is left is to wind it down, which any process can do."""
    is_ours_to_adopt: bool
    reminder: Literal["look", "cancel"] | None = None
    """What its workflow should have been told."""
    is_parked: bool = False
    """It may wait for long, so Temporal is seldom asked after it, and adopting it is not reported."""


class Kind(Protocol):
    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, object]:
        """The job's envelope, and its workflow's input."""

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing: ...

    def title(self, tx: Connection, job_id: str) -> str: ...

    async def lacks(self, host: Host, job_id: str) -> str | None:
        """Why this process cannot go on with the job, if it cannot."""

    async def take_over(self, host: Host, job_id: str) -> None: ...

    def request_cancel(self, tx: Connection, job_id: str) -> object: ...

    def note_restart(self, tx: Connection, job_id: str) -> None: ...


def _bare_envelope(own_id: str, channel: str) -> Envelope:
    """For what has no session."""
    return Envelope(task_id=own_id, session_id=own_id, context_id=own_id, channel=channel)


class _Turns:
    request_cancel = staticmethod(tasks.request_cancel)
    note_restart = staticmethod(turns.note_restart)

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, TurnInput]:
        """A Task that has nothing to wait for is admitted here, and after a restart this finds where it stood."""
        task = tasks.lock(tx, job_id)
        plan = None if tasks.ahead_of(tx, task) else turns.admit(tx, job_id)
        return tasks.envelope_of(task), TurnInput(store, job_id, settings().rounds_per_run, plan)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        task = TASKS.get(tx, job_id)
        if task.cancel_requested:
            return Standing(False, True, "cancel")
        # A name does not prove that two programs' tools are the same, so a script keeps to its sessions.
        # A parked Task needs no process until somebody has decided.
        is_parked = task.state == "input-required"
        sessions = (task.session_id, *(task.spec.origin.sessions if task.spec.origin else ()))
        is_ours = (host.adopts_all or any(each in host.offers for each in sessions)) and not is_parked
        is_next = task.state == "submitted" and not tasks.ahead_of(tx, task)
        return Standing(task.state in OPEN_STATES, is_ours, "look" if is_next else None, is_parked)

    def title(self, tx: Connection, job_id: str) -> str:
        prompt = one_line(history.prompt_of(tx, job_id), 50)
        return f'Task {job_id} ("{prompt}", session {TASKS.get(tx, job_id).session_id})'

    async def lacks(self, host: Host, job_id: str) -> str | None:
        task = await host.database.read(TASKS.get, job_id)
        return await host.lacks(task.session_id, task.spec, needs_tools=not task.course.superseded)

    async def take_over(self, host: Host, job_id: str) -> None:
        host.equipped.pop(job_id, None)
        await host.equip(job_id)
        if (await host.database.read(TASKS.get, job_id)).spec.origin is None:
            host.adopted.append(job_id)


class _Dialogues:
    request_cancel = staticmethod(dialogues.request_cancel)
    note_restart = staticmethod(dialogues.note_restart)

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, DialogueInput]:
        return DIALOGUES.get(tx, job_id).spec.envelope, DialogueInput(store, job_id, settings().rounds_per_run)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        dialogue = DIALOGUES.get(tx, job_id)
        has_work = not (dialogue.stop_reason or dialogue.cancel_requested)
        return Standing(has_work, host.is_served or dialogue.session_id in host.offers or not has_work)

    def title(self, tx: Connection, job_id: str) -> str:
        dialogue = DIALOGUES.get(tx, job_id)
        return f'Dialogue {dialogue.session_id} ("{one_line(dialogue.spec.topic, 50)}")'

    async def lacks(self, host: Host, job_id: str) -> str | None:
        spec = (await host.database.read(DIALOGUES.get, job_id)).spec
        offer = host.offers.get(spec.envelope.session_id)
        if spec.has_until and not (offer and offer.until):
            return "its `until` function belongs to the program that started it"
        for seat in filter(None, [*spec.seats, spec.moderator]):
            if seat.task and (obstacle := await host.lacks(seat.session_id, seat.task)):
                return obstacle
        return None

    async def take_over(self, host: Host, job_id: str) -> None:
        if offer := host.offers.get((await host.database.read(DIALOGUES.get, job_id)).session_id):
            host.equipped[job_id] = offer


class _Pushes:
    request_cancel = staticmethod(webhooks.cancel)

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, PushInput]:
        task_id = WEBHOOKS.get(tx, job_id).task_id
        envelope = tasks.envelope_of(task) if (task := TASKS.find(tx, task_id)) else _bare_envelope(task_id, "a2a")
        return envelope.model_copy(update={"parent_task_id": task_id}), PushInput(store, job_id)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        """In a copy of the store it stays silent, unless its Task goes on there."""
        return Standing(True, host.is_served and not JOBS.get(tx, job_id).is_held, is_parked=True)

    def title(self, tx: Connection, job_id: str) -> str:
        return f"The webhook of Task {WEBHOOKS.get(tx, job_id).task_id}"

    def note_restart(self, tx: Connection, job_id: str) -> None:
        """Its failures are counted where they happen."""

    async def lacks(self, host: Host, job_id: str) -> str | None:
        return None

    async def take_over(self, host: Host, job_id: str) -> None:
        """All that it needs is in the store."""


class _Replies(_Pushes):
    request_cancel = staticmethod(replies.close)

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, PushInput]:
        task = TASKS.get(tx, REPLIES.get(tx, job_id).task_id)
        return tasks.envelope_of(task).model_copy(update={"parent_task_id": task.id}), PushInput(store, job_id)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        platform = REPLIES.get(tx, job_id).address.platform
        return Standing(True, not JOBS.get(tx, job_id).is_held and host.sends_to(platform), is_parked=True)

    def title(self, tx: Connection, job_id: str) -> str:
        reply = REPLIES.get(tx, job_id)
        return f"The reply of Task {reply.task_id} to {reply.channel}"


class _Stewarded:
    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, StewardInput]:
        return _bare_envelope(job_id, "gaia"), StewardInput(store, job_id)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        return Standing(True, host.steward is not None, is_parked=True)

    def title(self, tx: Connection, job_id: str) -> str:
        return f"The job {job_id}"

    def request_cancel(self, tx: Connection, job_id: str) -> None:
        """One that is ended in the Temporal UI is started again, since its container would have no keeper."""

    def note_restart(self, tx: Connection, job_id: str) -> None:
        """It is restarted whenever Gaia is."""

    async def lacks(self, host: Host, job_id: str) -> str | None:
        return None

    async def take_over(self, host: Host, job_id: str) -> None:
        """Its next step compares the store with the world."""


class _Digests:
    request_cancel = staticmethod(batches.stop)
    note_restart = staticmethod(batches.note_restart)

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, BatchInput]:
        return _bare_envelope(job_id, "digest"), BatchInput(store, job_id)

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        has_work = BATCHES.get(tx, job_id).stop_reason is None
        if not has_work and jobs.is_orphan(tx, job_id):
            return Standing(False, True, "cancel")
        return Standing(has_work, host.is_served or job_id in host.offers)

    def title(self, tx: Connection, job_id: str) -> str:
        return f"The digest of {BATCHES.get(tx, job_id).spec['project']}"

    async def lacks(self, host: Host, job_id: str) -> str | None:
        model = ModelSpec.model_validate((await host.database.read(BATCHES.get, job_id)).spec["model"])
        try:
            host.runner(model, host.offers.get(job_id) or Equipment())
        except ConfigError as error:
            return str(error).rstrip(".")
        return None

    async def take_over(self, host: Host, job_id: str) -> None:
        if offer := host.offers.get(job_id):
            host.equipped[job_id] = offer


class _Evaluations(_Digests):
    """A suite has functions, so only its own process can go on with it. Running it again does what is left."""

    def prepare(self, tx: Connection, store: str, job_id: str) -> tuple[Envelope, BatchInput]:
        envelope, batch = super().prepare(tx, store, job_id)
        run_id = str(BATCHES.get(tx, job_id).spec["run_id"])
        return envelope.model_copy(update={"channel": "evaluation", "run_id": run_id}), batch

    def standing(self, tx: Connection, host: Host, job_id: str) -> Standing:
        if jobs.is_orphan(tx, job_id):
            return Standing(False, not JOBS.get(tx, job_id).is_held, "cancel")
        return Standing(BATCHES.get(tx, job_id).stop_reason is None, False)

    def title(self, tx: Connection, job_id: str) -> str:
        return f"The evaluation {BATCHES.get(tx, job_id).spec['run_id']}"

    async def lacks(self, host: Host, job_id: str) -> str | None:
        return None


KINDS: dict[str, Kind] = {
    tasks.WORKFLOW: _Turns(),
    dialogues.WORKFLOW: _Dialogues(),
    webhooks.WORKFLOW: _Pushes(),
    replies.WORKFLOW: _Replies(),
    steward.LIFECYCLE: _Stewarded(),
    steward.ANNOUNCING: _Stewarded(),
    batches.DIGEST: _Digests(),
    batches.EVALUATION: _Evaluations(),
}
PRIVATE = (replies.WORKFLOW, steward.LIFECYCLE, steward.ANNOUNCING, batches.EVALUATION)
"""These run on their owner's private queue, since another worker may lack the bot's token, the fleet or the suite."""
