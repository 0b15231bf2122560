"""The activity of the Lifecycle and Announcing workflows."""

from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import StewardInput
from umwelten.activities.failures import UnknownStore, host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host
from umwelten.core.steward import Move


class StewardActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def take_step(self, job: StewardInput) -> Move:
        if (steward := host_of(self._hosts, job.store).steward) is None:
            raise UnknownStore
        return await heartbeating(steward.take(job.job_id, job.step))
