"""Umwelten with its defaults: SQLite with full syncs, streaming, and a `read` tool."""

import asyncio
import contextlib
import os
import time
from collections import deque
from collections.abc import AsyncIterator
from typing import Any

from sqlalchemy import Connection
from temporalio.client import WorkflowHandle

from benchmarks.turn_rules import MODEL, PROMPT, Prepare, Turn, add
from umwelten import Interaction, Message, Stimulus, tool
from umwelten.core.host import plain_host
from umwelten.core.store import history
from umwelten.core.store.rows import SESSIONS
from umwelten.infra.temporal_client import connect

_recent: deque[WorkflowHandle[Any, Any]] = deque(maxlen=32)


def seed(tx: Connection, session_id: str, earlier: list[tuple[str, str]]) -> None:
    SESSIONS.insert_if_new(tx, id=session_id, channel="python", created_at=time.time())
    for role, text in earlier:
        history.append(tx, session_id, None, Message(role=role, content=text))


@contextlib.asynccontextmanager
async def contestant(provider: str, activities: str = "") -> AsyncIterator[Prepare]:
    if activities == "regular":
        os.environ["UMWELTEN_QUICK_MODEL_SECONDS"] = "0"
    stimulus = Stimulus(tools=[tool(add, effect="read")])
    client = await connect()

    async def prepare(earlier: list[tuple[str, str]]) -> Turn:
        # A new session each time, so that reading the conversation from the store is part of the turn.
        chat = Interaction(f"{provider}:{MODEL}", stimulus, context_window=10_000_000)
        await (await plain_host()).database.write(seed, chat.id, earlier)

        async def turn() -> str:
            reply = await chat.chat(PROMPT)
            _recent.append(client.get_workflow_handle(reply.metadata.task_id))
            return reply.content

        return turn

    yield prepare


async def settle() -> None:
    """A caller has its answer when that is stored. This waits for the last workflows to end too."""
    await asyncio.gather(*(workflow.result() for workflow in _recent))
    _recent.clear()
