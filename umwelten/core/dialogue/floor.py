"""Who speaks next in a Dialogue, and when it stops. Each model turn is an ordinary Task in that speaker's session."""

import time
import uuid

from sqlalchemy import Connection

from umwelten.core.dialogue.leaving import speech_in
from umwelten.core.dialogue.spec import DialogueEntry, Seat, StopReason
from umwelten.core.messages import Message
from umwelten.core.output import REPAIRS, Output
from umwelten.core.spec import OutputSpec
from umwelten.core.store import dialogues, history, jobs, tasks
from umwelten.core.store.rows import TASKS
from umwelten.core.store.tables import DialogueRow, TaskRow
from umwelten.core.task import OPEN_STATES
from umwelten.infra.telemetry import JobSpan

SILENCE = DialogueEntry(speaker=None, text="Nobody else has spoken. Go on, or leave")


def collect(tx: Connection, dialogue_id: str) -> DialogueRow:
    """Take in the outcome of the Task that has the floor, or stop it if the Dialogue must."""
    dialogue = dialogues.lock(tx, dialogue_id)
    if dialogue.stop_reason:
        return dialogue
    stopping = dialogue.floor.stopping or _interruption(tx, dialogue)
    task = TASKS.get(tx, dialogue.floor.task_id) if dialogue.floor.task_id else None
    if task and task.state in OPEN_STATES:
        if stopping and not dialogue.floor.stopping:
            tasks.request_cancel(tx, task.id)
            return dialogues.move(tx, dialogue, stopping=stopping)
        return dialogue
    if task and dialogue.floor.speaker and task.state == "completed":
        dialogue = dialogues.take_down(tx, dialogue, speech_in(dialogue.floor.speaker, history.of_task(tx, task.id)))
    elif task and not stopping:
        dialogue = _after_other_task(tx, dialogue, task)
    return dialogues.end(tx, dialogue, stopping) if stopping else dialogue


def hand_on(tx: Connection, dialogue_id: str, placement: jobs.Placement, is_satisfied: bool) -> DialogueRow:
    """Stop, or give a free floor to the next speaker or to the moderator."""
    dialogue = dialogues.lock(tx, dialogue_id)
    spec, floor = dialogue.spec, dialogue.floor
    if dialogue.stop_reason or floor.speaker or floor.task_id:
        return dialogue
    if reason := "until" if is_satisfied else _natural_stop(dialogue):
        return dialogues.end(tx, dialogue, reason)
    present = [seat.name for seat in spec.seats if seat.name not in floor.gone]
    if spec.moderator and floor.chosen is None:
        return _ask(tx, dialogue, spec.moderator, placement, present)
    order = spec.script or [seat.name for seat in spec.seats]
    places = range(floor.position, len(order) if spec.script else floor.position + len(order))
    fitting = [floor.chosen] if floor.chosen else present
    place = next((place for place in places if order[place % len(order)] in fitting), None)
    if place is None:
        return dialogues.end(tx, dialogue, "policy")
    seat = next(seat for seat in spec.seats if seat.name == order[place % len(order)])
    dialogue = dialogues.move(tx, dialogue, speaker=seat.name, position=place + 1, chosen=None)
    return _ask(tx, dialogue, seat, placement) if seat.task else dialogue


def seconds_left(dialogue: DialogueRow) -> float | None:
    limit = dialogue.spec.max_seconds
    return None if limit is None else dialogue.created_at + limit - time.time()


def _interruption(tx: Connection, dialogue: DialogueRow) -> StopReason | None:
    parent = TASKS.find(tx, parent_id) if (parent_id := dialogue.spec.envelope.parent_task_id) else None
    if dialogue.cancel_requested or (parent and parent.cancel_requested):
        return "abort"
    left = seconds_left(dialogue)
    return "max_duration" if left is not None and left <= 0 else None


def _natural_stop(dialogue: DialogueRow) -> StopReason | None:
    spec, floor = dialogue.spec, dialogue.floor
    if floor.gone and spec.stop_when == "any_done":
        return "any_done"
    # People need not say goodbye to an empty room.
    if all(seat.name in floor.gone for seat in [seat for seat in spec.seats if seat.task] or spec.seats):
        return "all_done"
    return "max_turns" if floor.turns >= spec.max_turns else None


def _after_other_task(tx: Connection, dialogue: DialogueRow, task: TaskRow) -> DialogueRow:
    """The moderator has chosen, or some Task has ended without an answer."""
    if task.state == "completed":
        assert task.spec.output is not None
        _, choice = Output(task.spec.output.json_schema).parse(history.answer_of(history.of_task(tx, task.id)).content)
        return (
            dialogues.end(tx, dialogue, "policy")
            if choice["end"]
            else dialogues.move(tx, dialogue, task_id=None, chosen=choice["next"])
        )
    if task.finish_reason == "invalid_object":  # a moderator that cannot choose leaves it to the round
        return dialogues.move(tx, dialogue, task_id=None, chosen="")
    if task.state == "canceled":
        return dialogues.end(tx, dialogue, "abort")
    error = f"{dialogue.floor.speaker or 'The moderator'}: {task.error}"
    return dialogues.end(tx, dialogue, "budget" if task.finish_reason == "budget" else "error", error)


def _ask(
    tx: Connection, dialogue: DialogueRow, seat: Seat, placement: jobs.Placement, choices: list[str] | None = None
) -> DialogueRow:
    """Submit the Task that tells a seat what it has not heard yet."""
    assert seat.task is not None
    spec, seen = dialogue.spec, dialogue.floor.seen.get(seat.session_id, 0)
    unseen = dialogues.entries(tx, dialogue.session_id, seen)
    heard = [entry for entry in unseen if choices or entry.speaker != seat.name] or [SILENCE]
    changes: dict[str, object] = {
        "limits": spec.limits,
        "traceparent": JobSpan(dialogue.id, spec.traceparent).parenthood(),
    }
    if spec.history_window is not None:
        changes["first_message"] = max(history.length(tx, seat.session_id) + 1 - spec.history_window, 0)
    if choices:
        heard.append(DialogueEntry(speaker=None, text=f"Who speaks next: {' or '.join(choices)}?"))
        changes["output"] = _choice_among(choices)
    task_id = str(uuid.uuid4())
    ids = {"task_id": task_id, "session_id": seat.session_id, "parent_task_id": dialogue.id}
    prompt = Message(role="user", content="\n\n".join(map(str, heard)))
    tasks.submit(tx, spec.envelope.model_copy(update=ids), seat.task.model_copy(update=changes), prompt, placement)
    return dialogues.move(
        tx, dialogue, task_id=task_id, seen=dialogue.floor.seen | {seat.session_id: seen + len(unseen)}
    )


def _choice_among(names: list[str]) -> OutputSpec:
    end = {"type": "boolean", "description": "True if the conversation should end instead."}
    fields = {"next": {"type": "string", "enum": names}, "end": end}
    schema = {"type": "object", "properties": fields, "required": ["next", "end"]}
    return OutputSpec(name="next_speaker", json_schema=schema, repairs=REPAIRS)
