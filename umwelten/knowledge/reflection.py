"""Reflection: a question about some sessions, answered from their messages and citing them."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from umwelten.core.context import tokens_in
from umwelten.core.messages import Frozen
from umwelten.core.response import Cost, ModelResponse, TokenUsage
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.knowledge.reader import Estimate, Reader, clipped, packed
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceMessage

TOOL_TOKENS = 1000
PIECES_AT_ONCE = 4
QUOTE_CHARS = 200
MAX_QUESTION_CHARS = 20_000
NOTHING = "NOTHING"
# For an estimate.
OVERHEAD_TOKENS, ANSWER_TOKENS = 200, 400

_CITING = "After each claim, cite the messages that it rests on by their labels, as in [S1#12]."
# A small model that is not told so copies what it was given.
_REMINDER = "Do not repeat the history. Write your own sentences, each followed by the label of its message."
ANSWER = f"""\
You answer a question about sessions between a person and AI agents, from their messages alone.
{_CITING} If the messages do not answer the question, say so."""
TAKE_NOTES = f"""\
You read one piece of some sessions between a person and AI agents, and take notes for answering a question.
Note all that bears on the question, with exact names and values. {_CITING}
If nothing in this piece bears on it, reply with the one word {NOTHING}."""
MERGE = "You merge notes that were taken for answering a question into shorter ones. Keep every label, as in [S1#12]."
ANSWER_FROM_NOTES = f"""\
You answer a question about sessions between a person and AI agents, from notes that were taken while reading them.
{_CITING} Use only labels that the notes have. If the notes do not answer the question, say so."""

_CITATION = re.compile(r" ?[\[(]S\d+#\d+(?:[-\u2013,; ]+(?:S\d+)?#?\d+)*[\])]| ?\bS\d+#\d+\b")
FOOTNOTE = re.compile(r" ?\[\^\d+\](?!:)")


class Citation(Frozen):
    number: int
    """The answer refers to it as `[^number]`."""
    session_id: str
    message: int
    role: str
    quote: str


class Reflection(Frozen):
    question: str
    answer: str
    citations: tuple[Citation, ...]
    unfounded: int
    """How many citations named no message that was read. They are taken out of the answer."""
    session_ids: tuple[str, ...]
    pieces: int
    shortened: int
    """How many tool calls and results were read only at their beginning and end."""
    is_cut_off: bool
    token_usage: TokenUsage
    cost: Cost | None
    task_id: str

    @property
    def markdown(self) -> str:
        """The answer with its footnotes."""
        notes = (f"[^{it.number}]: {it.session_id}, message {it.message}: {it.quote}" for it in self.citations)
        return f"{self.answer}\n\n" + "\n".join(notes) if self.citations else self.answer


@dataclass
class Material:
    """The sessions as text for a model, without their secrets and their reasoning."""

    transcripts: Sequence[Transcript]
    whole: bool = False
    shortened: int = 0

    def pieces(self, room: int) -> list[str]:
        self.shortened = 0
        parts = (
            "\n".join([heading, *pack])
            for number, transcript in enumerate(self.transcripts, 1)
            for heading in [_heading(number, transcript)]
            for pack in packed(self._lines(number, transcript, room * 0.8), room - tokens_in(heading))
        )
        return ["\n\n".join(pack) for pack in packed(parts, room)]

    def _lines(self, number: int, transcript: Transcript, room: float) -> Iterator[str]:
        for message in transcript.messages:
            label = f"[S{number}#{message.index}] {_speaker(message)}: "
            calls = (f"(calls {call.name} {self._of_tool(plain_arguments(call.arguments))})" for call in message.calls)
            said = self._of_tool(message.text) if message.role == "tool" else scrubbed(message.text)
            if text := "\n".join(filter(None, [said, *calls])):
                step = max(int(len(text) * room / tokens_in(text)), 1) if text.isascii() else int(room * 4 / 3)
                yield from (label + text[start : start + step] for start in range(0, len(text), step))

    def _of_tool(self, text: str) -> str:
        if self.whole or tokens_in(text) <= TOOL_TOKENS:
            return scrubbed(text)
        self.shortened += 1
        return clipped(text, TOOL_TOKENS)


def _heading(number: int, transcript: Transcript) -> str:
    session = transcript.session
    day = session.started.date() if session.started else "no date"
    return f"# Session S{number} ({session.source}, {day}): {one_line(scrubbed(session.name), 100)}"


def _speaker(message: SourceMessage) -> str:
    if message.role == "tool":
        return f"{'error' if message.is_error else 'result'} of {message.tool or 'a tool'}"
    return {"user": "person", "assistant": "agent", "system": "summary"}[message.role]


def is_nothing(answer: str) -> bool:
    return answer.strip(" .\n*").upper() == NOTHING


def checked_question(question: str) -> str:
    if not isinstance(question, str) or not question.strip():
        raise InputError("There is no question")
    if len(question) > MAX_QUESTION_CHARS:
        raise InputError(f"The question has {len(question):,} characters; the limit is {MAX_QUESTION_CHARS:,}")
    return question.strip()


async def estimate(reader: Reader, material: Material) -> Estimate:
    room = await reader.room()
    pieces = await in_thread(lambda: material.pieces(room))
    calls = len(pieces) + (len(pieces) > 1)
    read = sum(map(tokens_in, pieces)) + OVERHEAD_TOKENS * calls + ANSWER_TOKENS * (calls - 1)
    return await reader.estimate(calls, read, ANSWER_TOKENS * calls)


async def reflect(reader: Reader, question: str, material: Material) -> Reflection:
    question, slots = checked_question(question), asyncio.Semaphore(PIECES_AT_ONCE)

    async def ask(instructions: str, text: str) -> ModelResponse:
        async with slots:  # the question comes last, so that a provider's cache serves the next one too
            return await reader.ask(instructions, f"<history>\n{text}\n</history>\n\n{_REMINDER}\nQuestion: {question}")

    async def ask_all(instructions: str, texts: Sequence[str]) -> list[str]:
        try:
            async with asyncio.TaskGroup() as group:
                asked = [group.create_task(ask(instructions, text)) for text in texts]
        except ExceptionGroup as failures:
            raise failures.exceptions[0] from None
        return [each.result().content for each in asked if not is_nothing(each.result().content)]

    async def read(room: int) -> tuple[ModelResponse, int]:
        if not (pieces := await in_thread(lambda: material.pieces(room))):
            raise InputError("Those sessions have no messages")
        if len(pieces) == 1:
            return await ask(ANSWER, pieces[0]), 1
        notes = await ask_all(TAKE_NOTES, pieces)
        while tokens_in("\n\n".join(notes)) > room:
            packs = ["\n\n".join(pack) for pack in packed((clipped(each, room * 0.45) for each in notes), room)]
            notes = packs if len(packs) == 1 else await ask_all(MERGE, packs)
        return await ask(ANSWER_FROM_NOTES, "\n\n".join(notes) or "No piece bore on the question."), len(pieces)

    response, pieces = await reader.within_window(read)
    answer, citations, unfounded = _with_footnotes(scrubbed(response.content.strip()), material.transcripts)
    return Reflection(
        question=question,
        answer=answer,
        citations=citations,
        unfounded=unfounded,
        session_ids=tuple(each.session.id for each in material.transcripts),
        pieces=pieces,
        shortened=material.shortened,
        is_cut_off=response.metadata.finish_reason == "length",
        token_usage=reader.spend.usage,
        cost=reader.spend.cost,
        task_id=response.metadata.task_id,
    )


def _with_footnotes(answer: str, transcripts: Sequence[Transcript]) -> tuple[str, tuple[Citation, ...], int]:
    cited: dict[tuple[int, int], Citation] = {}
    unfounded = set()

    def footnotes(found: re.Match[str]) -> str:
        marks = []
        for place in dict.fromkeys(_places_in(found[0])):
            number, index = place
            if not (0 < number <= len(transcripts) and index < len(transcripts[number - 1].messages)):
                unfounded.add(place)
                continue
            if place not in cited:
                message, claim = (
                    transcripts[number - 1].messages[index],
                    answer[max(found.start() - 300, 0) : found.start()],
                )
                cited[place] = Citation(
                    number=len(cited) + 1,
                    session_id=transcripts[number - 1].session.id,
                    message=index,
                    role=message.role,
                    quote=_quote(message, claim),
                )
            marks.append(f"[^{cited[place].number}]")
        return "".join(marks)

    return _CITATION.sub(footnotes, answer), tuple(cited.values()), len(unfounded)


def _places_in(citation: str) -> Iterator[tuple[int, int]]:
    """`[S1#4, #7]` is two messages of one session, and a range is cited by its ends."""
    number = 0
    for session, index in re.findall(r"(?:S(\d+)#|#?)(\d+)", citation):
        number = int(session[:9] or number)
        yield number, int(index[:12])


def _quote(message: SourceMessage, claim: str) -> str:
    """The part of the message that has most words in common with the claim."""
    calls = (f"{call.name} {plain_arguments(call.arguments)}" for call in message.calls)
    words = set(re.findall(r"\w{4,}", claim.lower()))
    parts = re.split(r"(?<=[.!?])\s+|\n+", scrubbed("\n".join([message.text, *calls])).strip())
    return one_line(max(parts, key=lambda part: len(words & set(re.findall(r"\w{4,}", part.lower())))), QUOTE_CHARS)
