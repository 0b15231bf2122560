"""What the Reply activity does: one Telling at a time for each reply, and what becomes of its failures."""

import asyncio
import logging

from umwelten.channels.bots.connecting import with_outlet
from umwelten.channels.bots.outlet import Busy, Refused
from umwelten.channels.bots.telling import Disowned, Telling
from umwelten.core.host import Host
from umwelten.core.store import replies
from umwelten.core.store.rows import JOBS, REPLIES
from umwelten.habitat.host import HabitatHost
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import UmweltenError

log = logging.getLogger(__name__)

LONGEST_PAUSE_SECONDS = 60
# About a day.
MOST_FAILURES = 1440

_running: dict[tuple[Host, str], asyncio.Task[bool]] = {}


class NotYet(Exception):
    def __init__(self, retry_in_seconds: float) -> None:
        self.retry_in_seconds = retry_in_seconds


async def tell_chat(host: Host, job_id: str) -> bool:
    """True once there is nothing more to tell. An attempt outlives its timeout, and the next one joins it."""
    assert isinstance(host, HabitatHost)
    if (key := (host, job_id)) not in _running:
        _running[key] = asyncio.create_task(_tell(host, job_id))
        _running[key].add_done_callback(lambda done: (_running.pop(key), done.cancelled() or done.exception()))
    return await asyncio.shield(_running[key])


async def _tell(host: HabitatHost, job_id: str) -> bool:
    job, reply = await host.database.read(lambda tx: (JOBS.get(tx, job_id), REPLIES.get(tx, job_id)))
    if not job.is_open:
        return True
    whose = f"The reply of Task {reply.task_id} to {reply.channel}"
    try:
        if not await with_outlet(host, reply.address.platform, lambda outlet: Telling(host, outlet, reply).run()):
            return False
    except Disowned:
        raise NotYet(1) from None
    except DatabaseError:
        raise
    except Refused as refusal:
        log.warning("%s was refused: %s. `umwelten tasks show` has the answer.", whose, refusal)
    except Exception as error:
        failures = (await host.database.read(REPLIES.get, job_id)).failures
        if failures < MOST_FAILURES:
            await host.database.write(REPLIES.update, job_id, failures=failures + 1)
            asked = error.seconds if isinstance(error, Busy) else None
            if asked is None and not failures:
                is_a_bug = not isinstance(error, UmweltenError)
                log.warning("%s failed, and is tried for a day: %s", whose, error, exc_info=is_a_bug)
            raise NotYet(asked or min(0.5 * 2 ** min(failures, 10), LONGEST_PAUSE_SECONDS)) from None
        log.warning("%s is given up: %s", whose, error)
    await host.database.write(replies.close, job_id)
    return True
