"""Compaction as steps of a Task: when it is due, where the history is cut, and writing the summary."""

import itertools
import logging
from collections.abc import Sequence

from umwelten.core import context
from umwelten.core.compaction import Replacement, Segment, Summarise, find_strategy
from umwelten.core.context import CHARS_PER_TOKEN, Caps, tokens_in, tokens_of
from umwelten.core.events import CompactionEvent, RetryEvent
from umwelten.core.messages import SUMMARY_HEADING, Compaction, Message, well_formed
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.runner import ModelRequest
from umwelten.core.response import Spend
from umwelten.core.spec import StepKind
from umwelten.core.store.turns import End, Outcome
from umwelten.core.turn.invocation import call_back
from umwelten.core.turn.model_call import GiveUp, ModelCall, StrategyFailed
from umwelten.infra.errors import InputError, one_line

log = logging.getLogger(__name__)

# Shares of the window.
DUE_AT = 0.8
WORTHWHILE = 0.1
KEPT = 0.25
PIECE = 0.5
SUMMARY = 0.15

ASSUMED_WINDOW = 100_000
SUMMARY_WORDS = 1000
# Each refusal cuts our idea of the window to this share of the request that was refused.
SHRINK = 0.75
MAX_OVERFLOWS = 12
# A provider counts at most this many times the tokens that we estimate.
WORST_ESTIMATE = 8

_NONE = Compaction(strategy="", start=0, summary="", covered=0)


def size_of(request: ModelRequest, history: Sequence[Message], model: str) -> int:
    """Our estimate, or the provider's last count together with what has come since, whichever is more."""
    # A system message after that count may be a compaction, which has made it void.
    last = next((message for message in reversed(history) if message.role in ("assistant", "system")), None)
    if last is None or last.model != model or last.context_tokens is None:
        return request.estimate_tokens()
    since = itertools.takewhile(lambda message: message.role != "assistant", reversed(request.messages))
    return max(request.estimate_tokens(), last.context_tokens + round(sum(map(tokens_of, since))))


def before_overflow(call: ModelCall, history: Sequence[Message], request: ModelRequest, size: int) -> Outcome | None:
    window, spec = call.window, call.claim.task.spec
    if window is None or spec.compaction is None:
        return None
    if size <= max(min(window * DUE_AT, window - (spec.options.max_tokens or 0)), window / 2):
        return None
    estimate = request.estimate_tokens()
    # Where the provider counts more than we do, the window is that much smaller by our count.
    start, cut = _start(call, history), _cut(call, history, min(window * estimate / size, estimate))
    saved = sum(_weight(message, call.caps) for message in history[start:cut])
    # Where the system prompt and the tools are what fills the window, compacting at every step would gain nothing.
    is_worthwhile = cut > start and saved >= min(window, estimate) * WORTHWHILE
    return Outcome("compact", course={"compact_until": cut}) if is_worthwhile else None


def after_overflow(call: ModelCall, history: Sequence[Message], request: ModelRequest, error: ProviderError) -> Outcome:
    """Compact if there is something to compact, else cap long messages harder, else give up."""
    known, reply = error.stated_window, request.options.max_tokens or 0
    # Compaction would cost the session its detail and mend nothing.
    if known and (reply >= known or size_of(request, history, call.model) + reply < known / WORST_ESTIMATE):
        raise GiveUp(call.runner.explain(error), "context_overflow")
    window, course = _smaller_window(call, request, error)
    event = RetryEvent(step=call.claim.step.number, attempt=call.claim.attempt, reason=call.runner.explain(error))
    cut = _cut(call, history, window)
    if call.claim.task.spec.compaction and cut > _start(call, history):
        return Outcome("compact", events=[event], course=course | {"compact_until": cut})
    task, caps = call.claim.task, call.runner.caps.within(window)
    capped = context.prepare(history, call.model, caps, task.spec.first_message, task.course.left_out)
    if capped.messages != request.messages and not task.spec.keeps_whole:
        return Outcome("model", events=[event], course=course)
    raise GiveUp(call.runner.explain(error), "context_overflow")


async def compact(call: ModelCall) -> Outcome:
    history, spec = await call.history(), call.claim.task.spec
    last, until = _latest(history), _until(call, history)
    if last.covered >= until or not any(message.role != "system" for message in history[last.covered : until]):
        return Outcome(_afterwards(call))
    start = max(last.covered, spec.first_message)
    replacement = await _replacement(call, history[start:until], last.summary)
    if not isinstance(replacement, Summarise):
        call.spend, call.succeeded = Spend(), True
        return _compacted(call, history, until, replacement)
    window = call.window or ASSUMED_WINDOW
    text, end = _piece(history, start, until, int(window * PIECE))
    words = max(min(SUMMARY_WORDS, int(window * SUMMARY / 2)), 30)
    earlier = (
        f"<earlier_summary>\n{_clipped(last.summary, window * SUMMARY)}\n</earlier_summary>\n" if last.summary else ""
    )
    ask = f"{earlier}<conversation>\n{text}\n</conversation>\nWrite the summary, in at most {words} words."
    request = ModelRequest(replacement.instructions, [Message(role="user", content=ask)])
    try:
        summary = (await call.ask(request)).content.strip()
    except ProviderError as error:
        if call.refused_field(error) or not error.is_overflow:
            raise
        return Outcome("compact", course=_smaller_window(call, request, error)[1])
    if not summary:
        raise GiveUp(f"{call.model} wrote an empty summary")
    return _compacted(call, history, end, _clipped(summary, window * SUMMARY))


async def without_summary(call: ModelCall, problem: str) -> Outcome:
    """The turn goes on with the messages left out. The next compaction that succeeds takes them in."""
    log.warning("Earlier messages are left out for now, because they could not be summarised: %s", problem)
    history = await call.history()
    return _compacted(call, history, _until(call, history), None, problem)


def _compacted(
    call: ModelCall, history: Sequence[Message], end: int, summary: str | None, problem: str | None = None
) -> Outcome:
    last, strategy = _latest(history), str(call.claim.task.spec.compaction)
    start = max(end, last.start)
    summary, covered = (last.summary, last.covered) if summary is None else (summary, end)
    parts = [f"{SUMMARY_HEADING}\n{summary}"] if summary else []
    if left_out := sum(message.role != "system" for message in history[covered:start]):
        parts.append(f"[{left_out} earlier messages of this conversation are left out.]")
    record = Compaction(strategy=strategy, start=start, summary=summary, covered=covered)
    note = Message(role="system", content="\n\n".join(parts), compaction=record)
    until = _until(call, history)
    if end < until:
        return Outcome("compact", [note], course={"compact_until": until, "learned": ()})
    event = CompactionEvent(strategy=strategy, messages=start, problem=problem)
    return Outcome(_afterwards(call), [note], [event], course={"learned": ()})


def _afterwards(call: ModelCall) -> End | StepKind:
    return End("completed", "stop") if call.claim.task.spec.purpose == "compact" else "model"


def _latest(history: Sequence[Message]) -> Compaction:
    return next((message.compaction for message in reversed(history) if message.compaction), _NONE)


def _start(call: ModelCall, history: Sequence[Message]) -> int:
    return max(_latest(history).start, call.claim.task.spec.first_message)


def _until(call: ModelCall, history: Sequence[Message]) -> int:
    """A compaction that was asked for goes through the last reply, with any results of its calls."""
    replies = (place + 1 for place in reversed(range(len(history))) if history[place].role in ("assistant", "tool"))
    return call.claim.task.course.compact_until or next(replies, 0)


def _cut(call: ModelCall, history: Sequence[Message], window: float) -> int:
    """Where the messages begin that stay as they are: as early as fits, and at a user's message if one is near."""
    start, caps = _start(call, history), call.caps
    question = context.question_before(history, len(history))
    # A model that is not shown its latest calls with their results would make them again.
    latest = next((place for place in reversed(range(len(history))) if history[place].role == "assistant"), -1)
    cut = max(question.start, latest)
    weights = [_weight(message, caps) for message in history[start:]]
    kept, at_user = sum(weights[max(cut - start, 0) :]), None
    for place in reversed(range(start + 1, cut)):
        kept += weights[place - start]
        if kept > window * KEPT:
            break
        if history[place].role == "assistant" and place > question.start:  # any other would bring its question along
            cut = place
        elif history[place].role == "user" and not history[place].is_error:
            cut = at_user = context.question_before(history, place + 1).start
    return cut if at_user is None else at_user


def _weight(message: Message, caps: Caps) -> float:
    if message.role == "system":
        return 0
    most = (caps.tool_result if message.role == "tool" else caps.user_message) / CHARS_PER_TOKEN
    texts = sum(tokens_in(each.text) for each in message.attachments if not each.data)
    return min(tokens_of(message) + texts, most) if message.role != "assistant" else tokens_of(message)


def _smaller_window(call: ModelCall, request: ModelRequest, error: ProviderError) -> tuple[int, dict[str, object]]:
    overflows = call.claim.task.course.overflows + 1
    if overflows > MAX_OVERFLOWS:
        raise GiveUp(call.runner.explain(error), "context_overflow")
    sizes = (request.estimate_tokens() * SHRINK, error.stated_window, call.window and call.window * SHRINK)
    window = max(int(min(filter(None, sizes), default=1)), 1)
    return window, {"window": window, "overflows": overflows}


async def _replacement(call: ModelCall, messages: Sequence[Message], summary: str) -> Replacement:
    name = str(call.claim.task.spec.compaction)
    segment = Segment([message for message in messages if message.role != "system"], summary)
    try:
        replacement = await call_back(find_strategy(name), segment, call.equipment.loop)
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"The compaction strategy {name} raised {error!r}"
        raise StrategyFailed(one_line(cause)) from None
    if not isinstance(replacement, str | Summarise | None):
        raise StrategyFailed(f"The compaction strategy {name} must give a str, a Summarise or None")
    return well_formed(replacement) if isinstance(replacement, str) else replacement


def _piece(history: Sequence[Message], start: int, until: int, tokens: int) -> tuple[str, int]:
    """As many messages as one request can take, as text, and the position after them."""
    lines: list[str] = []
    used = 0.0
    for place in range(start, until):
        line = _clipped(_as_line(history[place]), tokens / 2)
        used += tokens_in(line)
        if used > tokens and lines:
            return "\n".join(lines), place
        if line:
            lines.append(line)
    return "\n".join(lines), until


def _as_line(message: Message) -> str:
    if message.role == "system":
        return ""
    calls = "".join(f"\n(calls {call.name} with {call.arguments})" for call in message.tool_calls)
    speaker = "tool error" if message.role == "tool" and message.is_error else message.role
    return f"[{speaker}] {context.whole_text(message, Caps(), is_withheld=True)}{calls}"


def _clipped(text: str, tokens: float) -> str:
    """The beginning and the end."""
    if tokens_in(text) <= max(tokens, 100):
        return text
    keep = int(len(text) * max(tokens, 100) / tokens_in(text))
    return f"{text[: keep * 3 // 4]} […] {text[-keep // 4 :]}"
