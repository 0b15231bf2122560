"""Making one digest: the model reads five beats at a time, then finds the phases and classifies the session."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Literal

import pydantic_core
from pydantic import BaseModel, Field, JsonValue, StringConstraints, create_model

from umwelten.core.context import tokens_in
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.infra.times import iso
from umwelten.knowledge.digest import Analysis, Digest, name_of
from umwelten.knowledge.kinds import LearningKind
from umwelten.knowledge.reader import Reader, clipped, packed
from umwelten.sessions.beats import Beat, beats_of
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.reading import Transcript

BEATS_A_CALL = 5
BEAT_TOKENS = 1500
MOST_FILES = 30
# For an estimate: what the instructions and the schema add to a call, and how long an answer tends to be.
OVERHEAD_TOKENS, ANSWER_TOKENS, LINE_TOKENS = 450, 300, 40

READ_BEATS = """\
You read part of a session between a person and an AI agent. A beat is one message of the person's and what followed.
Give one line for each beat, in order, that says what was wanted and what came of it.
Give the through-line of these beats in a sentence or two.
Give the learnings that would help in a later session on this project, each a sentence that stands alone. Often there \
are none. Their kinds are facts (true of the project), preferences (how the person wants things done), mistakes (what \
went wrong, and why), open_loops (left unfinished) and skill_candidates (a procedure that would work again)."""
SHORTEN = "You are given an outline of part of a session. Retell it in a few sentences, keeping the beats' numbers."
CLASSIFY = """\
You are given the outline of a session between a person and an AI agent, by numbered beats.
Sum it up in two or three sentences, divide its beats into phases, and classify it. Topics are short phrases, and tags \
single lower-case words. successIndicators says whether the person got what they wanted."""

Sentence = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class Learned(BaseModel):
    kind: LearningKind
    text: Sentence


class Segment(BaseModel):
    lines: list[Sentence]
    throughLine: Sentence
    learnings: list[Learned]


class Phase(BaseModel):
    name: Sentence
    firstBeat: int
    lastBeat: int


class Classified(BaseModel):
    summary: Sentence
    phases: list[Phase]
    topics: list[str]
    tags: list[str]
    keyLearnings: list[str]
    codeLanguages: list[str]
    solutionType: Literal["bug-fix", "feature", "refactor", "exploration", "question", "other"]
    successIndicators: Literal["yes", "partial", "no", "unclear"]


_SEGMENTS = {
    count: create_model("Segment", __base__=Segment, lines=(list[Sentence], Field(min_length=count, max_length=count)))
    for count in range(1, BEATS_A_CALL + 1)
}


def groups_of(transcript: Transcript) -> list[list[Beat]]:
    beats = [beat for beat in beats_of(transcript.messages) if not beat.is_noise]
    return [beats[start : start + BEATS_A_CALL] for start in range(0, len(beats), BEATS_A_CALL)]


def size_of(transcript: Transcript, room: int) -> tuple[int, float, float]:
    """How many calls its digest takes, with about how many tokens in and out."""
    if not (groups := groups_of(transcript)):
        return 0, 0, 0
    read = sum(tokens_in(_as_text(group, room)) + LINE_TOKENS * len(group) for group in groups)
    calls = len(groups) + 1
    return calls, read + OVERHEAD_TOKENS * calls, ANSWER_TOKENS * calls


async def make_digest(reader: Reader, transcript: Transcript) -> tuple[Digest, list[Learned]]:
    """Raises TaskError if any call fails. Nothing stands in for an answer."""
    if not (groups := groups_of(transcript)):
        raise InputError(f"Nothing was asked in {transcript.session.id}, so there is nothing to digest")

    async def read(room: int) -> tuple[list[Segment], Classified]:
        texts = await in_thread(lambda: [_as_text(group, room) for group in groups])
        pairs = zip(groups, texts, strict=True)
        segments = [(await reader.ask(READ_BEATS, text, _SEGMENTS[len(group)])).object for group, text in pairs]
        outline = await _outline(reader, groups, segments, room)
        return segments, (await reader.ask(CLASSIFY, outline, Classified)).object

    segments, classified = await reader.within_window(read)
    learned = {each.text: each for segment in segments for each in segment.learnings}
    digest = await in_thread(lambda: _assembled(transcript, groups, segments, classified))
    digest.model = str(reader.runner.details)
    masked = [Learned(kind=each.kind, text=scrubbed(each.text)) for each in learned.values()]
    return Digest.model_validate(scrubbed(digest.model_dump())), masked


def _as_text(group: Sequence[Beat], room: int) -> str:
    share = min(room / BEATS_A_CALL, BEAT_TOKENS)
    parts = []
    for beat in group:
        done = "\n".join(_doings(beat))
        lines = [f"Person: {clipped(beat.prompt, share * 0.3)}", clipped(done, share * 0.3)]
        lines.append(f"Agent: {clipped(beat.answer, share * 0.35)}" if beat.answer else "(no answer)")
        parts.append("\n".join([f"## Beat {beat.index}", *filter(None, lines)]))
    return "\n\n".join(parts)


def _doings(beat: Beat) -> Iterator[str]:
    """What lies between the question and the answer: the agent's remarks, its calls, and how their results begin."""
    answer = beat.answer
    for message in beat.messages[1:]:
        if message.role == "tool":
            yield f"({'failed' if message.is_error else 'result'}: {_beginning(message.text)})"
        elif message.role == "assistant" and message.text and message.text is not answer:
            yield f"Agent: {message.text}"
        yield from (f"(calls {call.name} {_beginning(plain_arguments(call.arguments))})" for call in message.calls)


def _beginning(text: str) -> str:
    return one_line(scrubbed(text[:1000]), 160)


async def _outline(reader: Reader, groups: Sequence[Sequence[Beat]], segments: Sequence[Segment], room: int) -> str:
    """A line for each beat if that fits, else for each five, else shortened by the model until it does."""
    pairs = list(zip(groups, segments, strict=True))
    lines = [f"Beat {beat.index}: {line}" for group, it in pairs for beat, line in zip(group, it.lines, strict=True)]
    lines += [f"Learned: {each.text}" for segment in segments for each in segment.learnings]
    if tokens_in("\n".join(lines)) > room:
        lines = [f"Beats {group[0].index} to {group[-1].index}: {it.throughLine}" for group, it in pairs]
    while len(packs := list(packed((clipped(line, room / 3) for line in lines), room))) > 1:
        lines = [(await reader.ask(SHORTEN, "\n".join(pack))).content for pack in packs]
    return "\n".join(packs[0])


def _assembled(
    transcript: Transcript, groups: Sequence[Sequence[Beat]], segments: Sequence[Segment], classified: Classified
) -> Digest:
    session, pairs = transcript.session, list(zip(groups, segments, strict=True))
    first, last = groups[0][0].index, groups[-1][-1].index
    seconds = round((session.ended - session.started).total_seconds()) if session.started and session.ended else None
    facts = (each.text for segment in segments for each in segment.learnings if each.kind == "facts")
    return Digest(
        session_id=name_of(session),
        project_path=session.project,
        source=session.source,
        digested_at=iso(),
        overall_summary=classified.summary,
        all_facts=list(dict.fromkeys(facts)),
        segments=[
            {"index": index, "beatRange": [group[0].index, group[-1].index], "throughLine": segment.throughLine}
            for index, (group, segment) in enumerate(pairs)
        ],
        beats=[_beat(beat, line) for group, it in pairs for beat, line in zip(group, it.lines, strict=True)],
        phases=[
            {"name": each.name, "beatRange": [max(each.firstBeat, first), min(each.lastBeat, last)]}
            for each in classified.phases
            if max(each.firstBeat, first) <= min(each.lastBeat, last)
        ],
        metrics={
            "messageCount": session.messages,
            "beatCount": sum(map(len, groups)),
            "toolCallCount": sum(session.tools.values()),
            "durationSeconds": seconds,
        },
        analysis=Analysis(
            **classified.model_dump(exclude={"phases"}),
            tools_used=[name for name, _ in Counter(session.tools).most_common()],
            related_files=[name for name, _ in Counter(_files_in(transcript)).most_common(MOST_FILES)],
        ),
        title=session.name,
        ended_at=session.ended and iso(session.ended),
        session_fingerprint=session.fingerprint,
    )


def _beat(beat: Beat, line: str) -> dict[str, JsonValue]:
    asked = beat.messages[0]
    found: dict[str, JsonValue] = {"index": beat.index, "message": asked.index, "user": _beginning(asked.text)}
    return found | {"outcome": line, "tools": list(dict.fromkeys(beat.tools))}


def _files_in(transcript: Transcript) -> Iterator[str]:
    for call in itertools.chain.from_iterable(each.calls for each in transcript.messages):
        with contextlib.suppress(ValueError, AttributeError):
            for name, value in pydantic_core.from_json(call.arguments).items():
                if isinstance(value, str) and name.lower().replace("_", "") in ("path", "filepath", "targetfile"):
                    yield one_line(value.strip('"'), 300)
