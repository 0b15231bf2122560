"""Fan-out: several Probes at once after a turn, each in a fork that begins exactly as the conversation does."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from umwelten.core import submission
from umwelten.core.compaction import DEFAULT_STRATEGY, Segment, Summarise, find_strategy
from umwelten.core.interaction import Interaction
from umwelten.core.messages import SUMMARY_HEADING, Compaction, Message, checked_text
from umwelten.core.response import Cost, TokenUsage
from umwelten.core.store import sessions
from umwelten.core.task import READING
from umwelten.core.turn.invocation import call_back
from umwelten.infra.errors import InputError, UmweltenError, one_line
from umwelten.infra.threads import in_thread

_ASIDE = "This is a question about our conversation so far, and no part of it. Call no tool."


@dataclass(frozen=True)
class Annotation:
    """A Probe that adds one question to the conversation."""

    name: str
    question: str


@dataclass(frozen=True)
class Baseline:
    """A Probe that offers a replacement for the conversation up to its last reply. It is named after its strategy."""

    name: str = DEFAULT_STRATEGY


Probe = Annotation | Baseline
DEFAULT_PROBES: tuple[Probe, ...] = (
    Annotation("title", "Give it a title of at most eight words, and nothing else."),
    Annotation("intent", "In one sentence, what am I trying to get done?"),
    Annotation("done", "Is what I asked for done? Begin with yes or no, and give the reason in one sentence."),
    Annotation("open-loops", "List what was raised and is still open, one to a line. If nothing is, say None."),
    Baseline(DEFAULT_STRATEGY),
    Baseline("truncate"),
)


@dataclass(frozen=True)
class ProbeResult:
    name: str
    kind: Literal["annotation", "baseline"]
    text: str = ""
    seconds: float = 0
    token_usage: TokenUsage = field(default_factory=TokenUsage)
    cost: Cost | None = field(default_factory=Cost)
    shared_prefix: bool = False
    """Its request had the conversation's system prompt, tools and messages, so a provider's cache could serve it."""
    error: str | None = None
    _offer: tuple[Interaction, Message] | None = field(default=None, repr=False, compare=False)

    async def accept(self) -> None:
        """Have the model be sent this baseline in place of what it covers. No message is deleted."""
        if self._offer is None:
            raise InputError(f"The Probe {self.name} offers no replacement")
        chat, note = self._offer
        host = await chat._host()
        await host.database.write(sessions.add_message, chat.id, chat._channel, note)
        await in_thread(lambda: host.copy_session(chat.id))


async def fan_out(chat: Interaction, probes: Sequence[Probe] = DEFAULT_PROBES) -> list[ProbeResult]:
    """The results in the order of the Probes. The conversation stays as it is, and a failure costs only its Probe."""
    if not all(isinstance(each, Annotation | Baseline) for each in probes):
        raise InputError("A Probe is an Annotation or a Baseline")
    messages = await chat.history()
    replies = [place for place, each in enumerate(messages) if each.role == "assistant" and not each.tool_calls]
    if not replies:
        raise InputError(f"Session {chat.id} has no reply yet, so there is nothing to probe")
    end = replies[-1] + 1
    while end < len(messages) and messages[end].role == "system":
        end += 1
    return await asyncio.gather(*(_run(chat, messages[:end], probe) for probe in probes))


async def _run(chat: Interaction, messages: Sequence[Message], probe: Probe) -> ProbeResult:
    began = time.monotonic()
    result = ProbeResult(probe.name, "annotation" if isinstance(probe, Annotation) else "baseline")
    try:
        if isinstance(probe, Annotation):
            result = await _ask(chat, len(messages), checked_text(probe.question), result)
        else:
            result = await _baseline(chat, messages, result)
    except Exception as error:  # a strategy is the user's own code
        result = replace(result, error=one_line(error if isinstance(error, UmweltenError) else repr(error)))
    return replace(result, seconds=round(time.monotonic() - began, 3))


async def _baseline(chat: Interaction, messages: Sequence[Message], result: ProbeResult) -> ProbeResult:
    last = next((each.compaction for each in reversed(messages) if each.compaction), None)
    covered, summary = (last.covered, last.summary) if last else (0, "")
    segment = Segment([each for each in messages[covered:] if each.role != "system"], summary)
    replacement = await call_back(find_strategy(result.name), segment, asyncio.get_running_loop())
    if isinstance(replacement, Summarise):
        result = await _ask(chat, len(messages), replacement.instructions, result)
        if result.error:
            return result
        replacement = result.text
    if replacement is not None:
        covered, summary = len(messages), checked_text(replacement)
    left_out = f"[{len(segment.messages)} earlier messages of this conversation are left out.]" * (replacement is None)
    record = Compaction(strategy=result.name, start=len(messages), summary=summary, covered=covered)
    content = "\n\n".join(filter(None, [summary and f"{SUMMARY_HEADING}\n{summary}", left_out]))
    note = Message(role="system", content=content, compaction=record)
    return replace(result, text="\n\n".join(filter(None, [summary, left_out])), _offer=(chat, note))


async def _ask(chat: Interaction, end: int, question: str, result: ProbeResult) -> ProbeResult:
    host, fork = await chat._host(), f"{READING}-{uuid.uuid4()}"
    spec, equipment = await chat._ready(host, None)
    envelope = chat._envelope(host, {}).model_copy(update={"session_id": fork, "channel": READING})
    limits = await submission.limits_of(envelope.task_id, chat.budget, list(equipment.runners.values()))
    changes = {"refuses_calls": True, "max_tool_steps": min(spec.max_tool_steps, 1), "memory_file": None}
    aside = spec.model_copy(update=changes | {"limits": limits})
    await host.database.write(sessions.fork, chat.id, fork, READING, end)
    prompt = Message(role="user", content=f"{_ASIDE}\n{question}")
    task = await submission.submit(host, envelope, aside, equipment, prompt, None)
    await task.wait()
    ended = await task.describe()
    # Remembered facts and an output format are part of the system prompt, and a Probe goes without them.
    is_alike = spec.memory_file is None and chat._output is None and ended.model == spec.models[0].name
    text = (ended.answer or "").strip()
    return replace(
        result,
        text=text,
        token_usage=ended.token_usage,
        cost=ended.cost,
        shared_prefix=is_alike and all(step.kind != "compact" for step in ended.steps),
        error=None if text else ended.error or ("it was canceled" if ended.answer is None else "the answer was empty"),
    )
