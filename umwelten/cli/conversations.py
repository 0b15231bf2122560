"""A Source Session as a conversation that a model can go on with."""

import uuid
from collections.abc import Sequence
from pathlib import Path

from sqlalchemy import Connection

from umwelten.core.interaction import Interaction
from umwelten.core.messages import Message
from umwelten.core.models.choice import model_for
from umwelten.core.store import sessions
from umwelten.core.task import READING
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.threads import in_thread
from umwelten.sessions.passages import plain_arguments
from umwelten.sessions.reading import Transcript
from umwelten.sessions.records import SourceMessage
from umwelten.sessions.sources.habitat import LIVE, NAME

TOOL_CHARS = 1000


def habitat_of(transcript: Transcript) -> tuple[Path, Path] | None:
    """Its work directory and sessions folder, if it is the session of a Habitat on this machine."""
    session, path = transcript.session, Path(transcript.session.path)
    if (
        session.source == NAME
        and path.name == LIVE
        and session.project
        and Path(session.project, "config.json").exists()
    ):
        return Path(session.project), path.parent.parent
    return None


async def conversation_of(transcript: Transcript, model: str | None) -> Interaction:
    """A Habitat's session is itself. Another tool's is copied, without its secrets and with its calls as text."""
    if place := habitat_of(transcript):
        return await (await _open(place, model)).create_interaction(transcript.session.native_id)
    return await copy_of(transcript.messages, model, None)


async def copy_of(messages: Sequence[SourceMessage], model: str | None, place: tuple[Path, Path] | None) -> Interaction:
    """With the persona and the model of the Habitat at `place`, if there is one. It can call no tool."""
    name, copies = f"{READING}-{uuid.uuid4()}", list[Message]()
    if place:
        chat = await (await _open(place, model)).create_interaction(name, channel=READING)
    else:
        chat = Interaction(await in_thread(lambda: model_for(model=model)), id=name)
    chat._channel = READING
    chat.set_max_steps(0)
    for message in messages:
        calls = (f"(calls {it.name} {_short(plain_arguments(it.arguments))})" for it in message.calls)
        said = f"(result: {_short(message.text)})" if message.role == "tool" else scrubbed(message.text)
        text, is_users = "\n".join(filter(None, [said, *calls])), message.role in ("user", "system")
        if copies and not is_users and copies[-1].role == "assistant":
            text = f"{copies.pop().content}\n{text}"
        if text.strip():
            copies.append(Message(role="user" if is_users else "assistant", content=text))

    def store(tx: Connection) -> None:
        for each in copies:
            sessions.add_message(tx, chat.id, READING, each)

    await (await chat._host()).database.write(store)
    return chat


async def _open(place: tuple[Path, Path], model: str | None) -> Habitat:
    return await Habitat.create(place[0], model=model, sessions_dir=place[1], skip_onboard=True)


def _short(text: str) -> str:
    return one_line(scrubbed(text), TOOL_CHARS)
