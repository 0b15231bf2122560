"""Having habitats check their projects against the repository that is Mounted in them as `standards`."""

import asyncio
import uuid
from collections.abc import AsyncIterator, Sequence
from typing import Any

from sqlalchemy import Connection

from umwelten.core.store import records
from umwelten.gaia.asks import Asker
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.member import Member
from umwelten.gaia.reaching import reach
from umwelten.infra.errors import InputError, UmweltenError
from umwelten.infra.threads import in_thread
from umwelten.infra.times import timestamp
from umwelten.protocols.a2a_client import Listener

MOUNT = "standards"
QUESTION = (
    f"Read the standards in agents/{MOUNT}/repo, and compare your own project and configuration with them. "
    "Change nothing. List what complies and what does not, with a remedy for each fault."
)
_LATEST = "standards-audit"


def to_audit(fleet: Fleet, wanted: str | None) -> list[Member]:
    members = [fleet.registry.find(wanted)] if wanted else fleet.registry.members.values()
    if found := [it for it in members if any(each.id == MOUNT for each in it.entry.habitat_config.agents)]:
        return found
    raise InputError(f"{wanted + ' has no' if wanted else 'No habitat has a'} mount with the id {MOUNT}")


async def audit(fleet: Fleet, members: Sequence[Member], asker: Asker) -> AsyncIterator[dict[str, Any]]:
    """Each pulls its repositories first. Gives each result as it comes."""

    async def ask(habitat_id: str) -> dict[str, Any]:
        try:
            await in_thread(lambda: fleet.refresh(habitat_id))
            async with await reach(fleet, habitat_id, asker) as remote:
                reply = await remote.send({"messageId": str(uuid.uuid4()), "parts": [{"text": QUESTION}]}, Listener())
        except UmweltenError as error:
            return {"habitatId": habitat_id, "state": "failed", "findings": str(error)}
        return {"habitatId": habitat_id, "taskId": reply.task_id, "state": reply.state, "findings": reply.text}

    results: list[dict[str, Any]] = []
    for coming in asyncio.as_completed([ask(each.id) for each in members]):
        results.append(await coming)
        summary = {"timestamp": timestamp(None), "asked": len(members), "results": results}
        await fleet.grounds.database.write(records.put, _LATEST, "", summary)
        yield results[-1]


def latest(tx: Connection) -> dict[str, Any] | None:
    found: dict[str, Any] | None = records.get(tx, _LATEST, "")
    return found
