"""A Dialogue's row and its log."""

import time

from sqlalchemy import Connection, select

from umwelten.core.dialogue.leaving import Speech
from umwelten.core.dialogue.spec import DialogueEntry, DialogueResult, DialogueSpec, Floor, StopReason
from umwelten.core.messages import Message, well_formed
from umwelten.core.store import history, jobs, reports, sessions
from umwelten.core.store.rows import DIALOGUES, STEPS, TASKS
from umwelten.core.store.tables import DialogueRow
from umwelten.infra.errors import InputError, one_line

WORKFLOW = "Dialogue"
CHANNEL = "dialogue"


def of_session(tx: Connection, session_id: str) -> DialogueRow | None:
    return next(iter(DIALOGUES.query(tx, DIALOGUES.table.select().where(DIALOGUES.c.session_id == session_id))), None)


def open_or_find(tx: Connection, spec: DialogueSpec, placement: jobs.Placement) -> str:
    """The id of the session's Dialogue, which is created unless this very one was begun before."""
    session_id, dialogue_id = spec.envelope.session_id, spec.envelope.task_id
    sessions.open_and_lock(tx, session_id, CHANNEL)
    found = of_session(tx, session_id)
    if found and _essence(found.spec) == _essence(spec):
        return found.id
    if found or history.length(tx, session_id):
        raise InputError(f"Session {session_id} already holds another conversation; a new Dialogue needs a new id")
    if parent := spec.envelope.parent_task_id and TASKS.find(tx, spec.envelope.parent_task_id):
        spec = spec.model_copy(update={"limits": parent.spec.limits + spec.limits})
    row = {"id": dialogue_id, "session_id": session_id, "spec": spec, "floor": Floor()}
    DIALOGUES.insert(tx, row | {"cancel_requested": False, "created_at": time.time()})
    jobs.create(tx, dialogue_id, WORKFLOW, placement)
    log(tx, session_id, None, f"Topic: {spec.topic}")
    return dialogue_id


def _essence(spec: DialogueSpec) -> object:
    return spec.topic, [seat.name for seat in spec.seats]


def lock(tx: Connection, dialogue_id: str) -> DialogueRow:
    sessions.lock(tx, DIALOGUES.get(tx, dialogue_id).session_id)
    return DIALOGUES.get(tx, dialogue_id)


def move(tx: Connection, dialogue: DialogueRow, **changes: object) -> DialogueRow:
    DIALOGUES.update(tx, dialogue.id, floor=dialogue.floor.model_copy(update=changes))
    return DIALOGUES.get(tx, dialogue.id)


def log(tx: Connection, session_id: str, speaker: str | None, text: str) -> None:
    message = Message(role="assistant" if speaker else "user", name=speaker, content=well_formed(text))
    history.append(tx, session_id, None, message)


def entries(tx: Connection, session_id: str, start: int = 0) -> list[DialogueEntry]:
    rows = history.rows_from(tx, session_id, start)
    return [DialogueEntry(speaker=row.message.name, text=row.message.content) for row in rows]


def take_down(tx: Connection, dialogue: DialogueRow, speech: Speech) -> DialogueRow:
    """Log the speaker's turn and free the floor, in one commit, which is why no turn is repeated or lost."""
    floor, name = dialogue.floor, dialogue.floor.speaker
    if speech.text:
        log(tx, dialogue.session_id, name, speech.text)
    if speech.leaves:
        log(
            tx,
            dialogue.session_id,
            None,
            f"{name} has left" + (f": {one_line(speech.reason)}" if speech.reason else ""),
        )
    gone = (*floor.gone, name) if speech.leaves else floor.gone
    return move(tx, dialogue, turns=floor.turns + 1, speaker=None, task_id=None, gone=gone)


def say(tx: Connection, dialogue_id: str, name: str, text: str | None, turn: int | None = None) -> bool:
    """The turn of somebody outside. None leaves. False if the floor is not theirs, or no longer for `turn`."""
    dialogue = lock(tx, dialogue_id)
    floor = dialogue.floor
    if dialogue.stop_reason or floor.speaker != name or floor.task_id or turn not in (None, floor.turns):
        return False
    take_down(tx, dialogue, Speech(text or "", leaves=text is None))
    jobs.nudge(tx, dialogue_id)
    return True


def post(tx: Connection, dialogue_id: str, text: str) -> bool:
    dialogue = lock(tx, dialogue_id)
    if not dialogue.stop_reason:
        log(tx, dialogue.session_id, None, text)
    return not dialogue.stop_reason


def request_cancel(tx: Connection, dialogue_id: str) -> None:
    DIALOGUES.update(tx, lock(tx, dialogue_id).id, cancel_requested=True)
    jobs.release_hold(tx, dialogue_id)
    jobs.nudge(tx, dialogue_id)


def end(tx: Connection, dialogue: DialogueRow, reason: StopReason, error: str | None = None) -> DialogueRow:
    DIALOGUES.update(tx, dialogue.id, stop_reason=reason, error=error, ended_at=time.time())
    return move(tx, dialogue, speaker=None, task_id=None)


def note_restart(tx: Connection, dialogue_id: str) -> None:
    """While it waits for a Task or a person it is not stuck, and a Task counts its own restarts."""
    dialogue = lock(tx, dialogue_id)
    floor = dialogue.floor
    if not (dialogue.stop_reason or floor.task_id or floor.speaker or jobs.count_restart(tx, dialogue_id, floor.turns)):
        end(tx, dialogue, "error", f"It was restarted {jobs.MAX_RESTARTS} times without getting any further")


def report(tx: Connection, dialogue_id: str) -> DialogueResult:
    dialogue = DIALOGUES.get(tx, dialogue_id)
    turns = select(TASKS.c.id).where(TASKS.c.parent_task_id == dialogue_id)
    spend = reports.total_spend(STEPS.query(tx, STEPS.table.select().where(STEPS.c.task_id.in_(turns))))
    return DialogueResult(
        id=dialogue.session_id,
        topic=dialogue.spec.topic,
        participants=tuple(seat.name for seat in dialogue.spec.seats),
        entries=tuple(entries(tx, dialogue.session_id)),
        turns=dialogue.floor.turns,
        stop_reason=dialogue.stop_reason,
        error=dialogue.error,
        waiting_for=dialogue.floor.speaker,
        start_time=reports.moment(dialogue.created_at),
        end_time=reports.moment(dialogue.ended_at) if dialogue.ended_at else None,
        token_usage=spend.usage,
        cost=spend.cost,
    )
