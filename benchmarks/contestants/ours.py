"""Umwelten with its defaults: SQLite with full syncs, streaming, and a `read` tool."""

import contextlib
import time
from collections.abc import AsyncIterator

from sqlalchemy import Connection

from benchmarks.turn_rules import MODEL, PROMPT, Prepare, Turn, add
from umwelten import Interaction, Message, Stimulus, tool
from umwelten.core.host import plain_host
from umwelten.core.store import history
from umwelten.core.store.rows import SESSIONS


def seed(tx: Connection, session_id: str, earlier: list[tuple[str, str]]) -> None:
    SESSIONS.insert_if_new(tx, id=session_id, channel="python", created_at=time.time())
    for role, text in earlier:
        history.append(tx, session_id, None, Message(role=role, content=text))


@contextlib.asynccontextmanager
async def contestant(provider: str) -> AsyncIterator[Prepare]:
    stimulus = Stimulus(tools=[tool(add, effect="read")])

    async def prepare(earlier: list[tuple[str, str]]) -> Turn:
        # A new session each time, so that reading the conversation from the store is part of the turn.
        chat = Interaction(f"{provider}:{MODEL}", stimulus, context_window=1_000_000)
        await (await plain_host()).database.write(seed, chat.id, earlier)

        async def turn() -> str:
            return (await chat.chat(PROMPT)).content

        return turn

    yield prepare
