"""Whether a Habitat can be put to sleep, and when it then has to be woken."""

import contextlib
import json
import time
from dataclasses import dataclass

from sqlalchemy import Connection

from umwelten.core.store import jobs, replies, steps, tasks, webhooks
from umwelten.core.store.rows import REPLIES, TASKS, WEBHOOKS
from umwelten.core.store.tables import JobRow, StepRow
from umwelten.habitat.agents.roster import find_agent
from umwelten.habitat.config import HabitatConfig
from umwelten.infra.errors import ConfigError

# A delivery that somebody else's service refuses is tried for a day, which is not worth staying awake for.
RETRY_SECONDS = 600


@dataclass(frozen=True)
class Workload:
    is_busy: bool
    only_waits: bool
    """All that it is busy with is waiting for habitats of its fleet."""
    retry_at: float | None


def workload(tx: Connection, config: HabitatConfig) -> Workload:
    doing = {_doing(tx, job.row, config) for job in jobs.open_jobs(tx) if not job.row.is_held}
    retry_at = time.time() + RETRY_SECONDS if "retrying" in doing else None
    return Workload(bool(doing & {"working", "waiting"}), "waiting" in doing and "working" not in doing, retry_at)


def _doing(tx: Connection, job: JobRow, config: HabitatConfig) -> str | None:
    if job.workflow in (webhooks.WORKFLOW, replies.WORKFLOW):
        owed = WEBHOOKS.get(tx, job.id) if job.workflow == webhooks.WORKFLOW else REPLIES.get(tx, job.id)
        task = TASKS.find(tx, owed.task_id)
        return "retrying" if owed.failures else "working" if task and task.ended_at else None
    if job.workflow != tasks.WORKFLOW:
        return "working"
    task = TASKS.get(tx, job.id)
    if not task.cancel_requested and (task.state == "input-required" or tasks.ahead_of(tx, task)):
        return None
    # A sub-agent's Task, and one that is ahead of this, speak for themselves.
    unfinished = steps.unfinished(tx, job.id)
    at_work = [each for each in unfinished if each.kind == "tool" and each.state not in ("delegated", "parked")]
    if at_work or not any(each.state == "delegated" for each in unfinished):
        return "waiting" if at_work and all(_asks_a_peer(each, config) for each in at_work) else "working"
    return "waiting"


def _asks_a_peer(step: StepRow, config: HabitatConfig) -> bool:
    if step.call and step.call.name in ("ask_remote_agent", "agent_ask"):
        with contextlib.suppress(ConfigError, ValueError, KeyError, TypeError):
            return find_agent(config, str(json.loads(step.call.arguments)["agentId"])).is_in_the_fleet
    return False
