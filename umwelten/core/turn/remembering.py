"""The `memory` runner: recalling a user's facts before a reply, and extracting new ones after it."""

import itertools
import logging
from collections.abc import Sequence
from pathlib import Path

from umwelten.core import memory
from umwelten.core.messages import Message
from umwelten.core.models.runner import ModelRequest
from umwelten.core.output import Misfit, Output, instruction
from umwelten.core.store import history
from umwelten.core.store.turns import End, Outcome
from umwelten.core.turn.model_call import GiveUp, ModelCall
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

FACTS_CHARS = 40_000
EXCHANGE_CHARS = 8000

INSTRUCTIONS = """\
You keep a short list of lasting facts about a user. You are given the list and the latest exchange.
Take facts only from what the user said about themselves. Questions, small talk and passing requests give none.
- "add" a fact that the list lacks, as one short sentence. Its number is null.
- "update" a fact, by its number, when the user has changed it or added detail to it. Give the whole new sentence.
- "delete" a fact, by its number, when it is no longer true, repeats another, or the user asks you to forget it.
Prefer an update to a second fact on the same subject. Never keep passwords or keys. Mostly nothing changes."""


async def recall(call: ModelCall) -> str | None:
    """Facts from this very conversation are left out: the model has them, and the prompt's prefix stays the same."""
    task = call.claim.task
    if task.spec.memory_file is None:
        return None
    try:
        facts = [fact for fact in await _facts(call) if fact not in task.course.learned]
    except ConfigError as error:
        log.warning("%s. Nothing is recalled.", error)
        return None
    return "\n".join(["# What You Remember About the User", *(f"- {fact}" for fact in facts)]) if facts else None


async def remember(call: ModelCall) -> Outcome:
    task, facts = call.claim.task, await _facts(call)
    own = await call.host.database.read(history.of_task, task.id)
    everything = await call.history()
    # What was added since the last answer belongs to this exchange too.
    added = itertools.takewhile(
        lambda each: each.role != "assistant", reversed(everything[: len(everything) - len(own)])
    )
    said = [message for message in [*reversed(list(added)), *own] if message.role == "user" and not message.is_error]
    output = Output(memory.Changes)
    question = Message(role="user", content=_exchange(facts, said, history.answer_of(own)))
    reply = await call.ask(
        ModelRequest(f"{INSTRUCTIONS}\n\n{instruction(output.spec)}", [question], output=output.spec)
    )
    try:
        changes = output.parse(reply.content)[1].changes
        written = (
            await in_thread(lambda: memory.apply(Path(str(task.spec.memory_file)), facts, changes)) if changes else []
        )
    except Misfit as misfit:
        raise GiveUp(f"{call.model} gave no usable list: {misfit}") from None
    except OSError as error:
        return without_facts(call, f"{task.spec.memory_file} cannot be written: {error.strerror}")
    return Outcome(End("completed"), course={"learned": (*task.course.learned, *written)})


def without_facts(call: ModelCall, problem: str) -> Outcome:
    log.warning("Nothing was remembered from Task %s: %s", call.claim.task.id, problem)
    return Outcome(End("completed"))


async def _facts(call: ModelCall) -> list[str]:
    path = Path(str(call.claim.task.spec.memory_file))
    facts, room = await in_thread(lambda: memory.read_facts(path)), min(FACTS_CHARS, call.caps.tool_result)
    for count, fact in enumerate(facts):
        if (room := room - len(fact)) < 0:
            log.warning("%s is too long for %s, which gets only its first %d facts.", path, call.model, count)
            return facts[:count]
    return facts


def _exchange(facts: Sequence[str], said: Sequence[Message], answer: Message) -> str:
    """Tool results and attachments are left out, so that a web page cannot write itself into the memory."""
    known = "\n".join(f"{number}. {fact}" for number, fact in enumerate(facts, 1)) or "(none yet)"
    words = one_line("\n".join(message.content for message in said), EXCHANGE_CHARS)
    parts = {"facts": known, "user": words, "assistant": one_line(answer.content, 1000)}
    return "\n".join(f"<{tag}>\n{text}\n</{tag}>" for tag, text in parts.items())
