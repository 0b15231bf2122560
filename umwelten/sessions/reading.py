"""Reading a session through its adapter: numbering its messages, pairing calls with results, and adding it up."""

import hashlib
import itertools
import os
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions.lines import moment, records
from umwelten.sessions.records import SourceMessage, SourceSession
from umwelten.sessions.source import find_source, sources
from umwelten.sessions.sources.habitat import LIVE, NAME

PROMPT_CHARS = 300
UNREADABLE = "file that cannot be read: "
RECORDS_TO_RECOGNISE = 50


@dataclass(frozen=True)
class Transcript:
    session: SourceSession
    messages: list[SourceMessage]


def blank(source: str, path: str, key: str = "", project: str | None = None) -> SourceSession:
    name = Path(printable(path)).name.removesuffix(".zst")
    return SourceSession(source=source, native_id=Path(name).stem, path=path, key=key, project=project)


def printable(path: str) -> str:
    return os.fsencode(path).decode(errors="replace")


def stream(session: SourceSession) -> Iterator[SourceMessage]:
    """The messages of a blank session, which is complete once they have all been taken."""
    tally = _Tally(session)
    try:
        for message in find_source(session.source).read(session):
            yield tally.add(message)
    except OSError as error:
        session.add_problem(f"{UNREADABLE}{error.strerror or error}")
    except Exception as error:  # an adapter's own fault, which must not cost the other sessions
        session.add_problem(f"file that broke its adapter: {one_line(repr(error), 100)}")
    tally.finish()


def again(session: SourceSession) -> SourceSession:
    """A blank for reading the session as it is now."""
    return blank(session.source, session.path, session.key, session.project if session.source == NAME else None)


def load(session: SourceSession) -> Transcript:
    fresh = again(session)
    messages = list(stream(fresh))
    if not messages and (cause := failure_of(fresh)):
        raise InputError(f"{printable(session.path)} cannot be read: {cause}")
    return Transcript(fresh, messages)


def failure_of(session: SourceSession) -> str | None:
    return next((each.removeprefix(UNREADABLE) for each in session.problems if each.startswith(UNREADABLE)), None)


def load_file(given: str | os.PathLike[str], source: str | None = None) -> Transcript:
    """A history file of any tool, or the folder of a Habitat's session."""
    path = Path(given).expanduser().absolute()
    path = path / LIVE if path.is_dir() else path
    try:
        first = list(itertools.islice(records(path), RECORDS_TO_RECOGNISE))
    except OSError as error:
        raise InputError(f"{printable(str(path))} cannot be read: {error.strerror}") from None
    name = source or next((name for name, each in sources().items() if each.recognises(path, first)), None)
    if name is None and path.name == LIVE and not path.stat().st_size:
        name = NAME
    if name is None:
        raise InputError(f"{printable(str(path))} has no JSON lines of {', '.join(sources())}")
    project = str(path.parents[2]) if path.name == LIVE and path.parent.parent.name == "sessions" else None
    return load(blank(find_source(name).name, str(path), project=project))


class _Tally:
    def __init__(self, session: SourceSession) -> None:
        self._session = session
        self._names: dict[str, str] = {}
        self._unanswered: deque[str] = deque()
        self._digest = hashlib.blake2b(digest_size=12)

    def add(self, message: SourceMessage) -> SourceMessage:
        session = self._session
        message.index = session.messages
        session.messages += 1
        if message.role == "tool":
            self._pair(message)
        elif message.role == "user":
            session.prompts += 1
            # A command such as /clear says little of what a session was about.
            if not session.first_prompt or (session.first_prompt[0] == "/" and " " not in session.first_prompt):
                session.first_prompt = one_line(scrubbed(message.text[: PROMPT_CHARS * 10]), PROMPT_CHARS)
        if message.calls:
            self._unanswered.clear()
        for place, call in enumerate(message.calls):
            call.id, call.name = call.id or f"call-{message.index}-{place}", call.name or "unnamed"
            self._names[call.id] = call.name
            self._unanswered.append(call.id)
            session.tools[call.name] = session.tools.get(call.name, 0) + 1
        if time := message.time:
            if session.started is None or time < session.started:
                session.started = time
            if session.ended is None or time > session.ended:
                session.ended = time
        self._digest.update(f"{message.role}{len(message.text)}{message.text[:200]}{len(message.calls)}".encode())
        return message

    def _pair(self, result: SourceMessage) -> None:
        if not result.call_id and self._unanswered:
            result.call_id = self._unanswered[0]
        if result.call_id in self._unanswered:
            self._unanswered.remove(result.call_id)
        result.tool = self._names.get(result.call_id, result.tool)

    def finish(self) -> None:
        session = self._session
        session.fingerprint, session.title = self._digest.hexdigest(), one_line(session.title, PROMPT_CHARS)
        if session.ended is None and (path := Path(session.path)).exists():
            session.ended = moment(path.stat().st_mtime)
        session.started = session.started or session.ended
