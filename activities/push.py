"""The activity of the Push workflow."""

import importlib
from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import PushInput
from umwelten.activities.failures import TryLater, host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host
from umwelten.infra.threads import in_thread


class PushActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def push(self, push: PushInput) -> bool:
        """Whether there is nothing more to tell."""
        return await heartbeating(self._push(push))

    async def _push(self, push: PushInput) -> bool:
        # The A2A SDK is slow to import, and most workers never need it.
        await in_thread(lambda: importlib.import_module("umwelten.habitat.pushing"))
        from umwelten.habitat.pushing import NotDelivered, tell_webhook

        try:
            return await tell_webhook(host_of(self._hosts, push.store), push.job_id)
        except NotDelivered as failure:
            raise TryLater(failure.retry_in_seconds) from None
