"""The activity of the Reply workflow."""

from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import PushInput
from umwelten.activities.failures import TryLater, host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host


class ReplyActivities:
    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def reply(self, job: PushInput) -> bool:
        """Whether there is nothing more to tell."""
        from umwelten.channels.bots.outlet import Busy
        from umwelten.channels.bots.replying import tell_chat

        try:
            return await heartbeating(tell_chat(host_of(self._hosts, job.store), job.job_id))
        except Busy as busy:
            raise TryLater(busy.seconds) from None
