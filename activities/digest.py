"""The activities of the Digest workflow."""

from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import BatchInput, BatchRound
from umwelten.activities.failures import host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host


class DigestActivities:
    """They import the library only when they run, since most workers never digest."""

    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def next_sessions(self, batch: BatchInput) -> BatchRound:
        from umwelten.knowledge import digest_runs

        return BatchRound(*await digest_runs.next_sessions(host_of(self._hosts, batch.store), batch.batch_id))

    @activity.defn
    async def digest_session(self, batch: BatchInput) -> bool:
        """False if the run is to stop."""
        from umwelten.knowledge import digest_runs

        host = host_of(self._hosts, batch.store)
        return await heartbeating(digest_runs.digest_session(host, batch.batch_id, batch.position))
