"""The activity of the Firing workflow."""

from collections.abc import Mapping
from datetime import datetime

from temporalio import activity

from umwelten.activities.contracts import FiringInput
from umwelten.activities.failures import host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host


class FiringActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def fire(self, firing: FiringInput) -> str | None:
        host = host_of(self._hosts, firing.store)
        return await heartbeating(host.fire(firing.schedule, datetime.fromisoformat(str(firing.due))))
