"""The activity of the Reply workflow."""

import importlib
from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import PushInput
from umwelten.activities.failures import TryLater, host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host
from umwelten.infra.threads import in_thread


class ReplyActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def reply(self, job: PushInput) -> bool:
        """Whether there is nothing more to tell."""
        return await heartbeating(self._reply(job))

    async def _reply(self, job: PushInput) -> bool:
        # Most workers never need it.
        await in_thread(lambda: importlib.import_module("umwelten.channels.bots.replying"))
        from umwelten.channels.bots.replying import NotYet, tell_chat

        try:
            return await tell_chat(host_of(self._hosts, job.store), job.job_id)
        except NotYet as failure:
            raise TryLater(failure.retry_in_seconds) from None
