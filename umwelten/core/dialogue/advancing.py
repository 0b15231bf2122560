"""One move of a Dialogue, as a worker carries it out."""

from sqlalchemy import Connection

from umwelten.core.dialogue import floor
from umwelten.core.engine import default_engine
from umwelten.core.host import Host
from umwelten.core.plan import DialoguePlan
from umwelten.core.store import dialogues, jobs
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import DialogueRow
from umwelten.core.turn.invocation import call_back
from umwelten.infra import telemetry
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread


async def advance(host: Host, dialogue_id: str) -> DialoguePlan:
    """Take in what has happened, and start whatever follows from it. Doing so twice changes nothing."""
    engine, database = await default_engine(), host.database
    dialogue = await database.write(floor.collect, dialogue_id)
    if not (dialogue.stop_reason or dialogue.floor.speaker or dialogue.floor.task_id):
        placement = jobs.Placement(host.lease.token, engine.queue_for(host))
        dialogue = await database.write(floor.hand_on, dialogue_id, placement, await _is_satisfied(host, dialogue))
        if dialogue.floor.task_id:
            await engine.start(host, dialogue.floor.task_id)
    elif dialogue.floor.stopping and dialogue.floor.task_id:
        await engine.cancel(host, dialogue.floor.task_id)
    await in_thread(lambda: host.copy_session(dialogue.session_id))
    if dialogue.stop_reason:
        await database.jot(_close, dialogue)
        host.equipped.pop(dialogue_id, None)
    host.feed.publish(dialogue_id)
    seconds = None if dialogue.floor.stopping else floor.seconds_left(dialogue)
    return DialoguePlan(dialogue.floor.turns, dialogue.floor.task_id, dialogue.stop_reason, seconds)


async def _is_satisfied(host: Host, dialogue: DialogueRow) -> bool:
    offer = host.equipped.get(dialogue.id) or host.offers.get(dialogue.session_id)
    if not (offer and offer.until and dialogue.floor.turns) or dialogue.floor.chosen is not None:
        return False
    entries = await host.database.read(dialogues.entries, dialogue.session_id)
    try:
        return bool(await call_back(offer.until, entries, offer.loop))
    except Exception as error:
        await host.database.write(dialogues.end, dialogue, "error", one_line(f"until raised {error!r}"))
        return False


def _close(tx: Connection, dialogue: DialogueRow) -> None:
    if telemetry.is_on() and JOBS.get(tx, dialogue.id).is_open:
        attributes = {"gen_ai.operation.name": "invoke_workflow", "gen_ai.workflow.name": "dialogue"}
        attributes |= dialogue.spec.envelope.span_attributes() | {"umwelten.stop_reason": str(dialogue.stop_reason)}
        span, error = telemetry.JobSpan(dialogue.id, dialogue.spec.traceparent), dialogue.error and dialogue.stop_reason
        span.write("invoke_workflow dialogue", attributes, dialogue.created_at, dialogue.ended_at or 0, error)
    jobs.close(tx, dialogue.id)
