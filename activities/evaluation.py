"""The activities of the Evaluation workflow."""

from collections.abc import Mapping

from temporalio import activity

from umwelten.activities.contracts import BatchInput, BatchRound, EvaluationRound
from umwelten.activities.failures import host_of
from umwelten.activities.heartbeat import heartbeating
from umwelten.core.host import Host


class EvaluationActivities:
    """They import the library only when they run, since most workers never evaluate."""

    def __init__(self, hosts: Mapping[str, Host]) -> None:
        self._hosts = hosts

    @activity.defn
    async def next_cases(self, batch: BatchInput) -> EvaluationRound:
        from umwelten.evaluation.running import batch as running

        due, most = await running.next_round(host_of(self._hosts, batch.store), batch.batch_id)
        return EvaluationRound({provider: BatchRound(*each) for provider, each in due.items()}, most)

    @activity.defn
    async def evaluate(self, batch: BatchInput) -> bool:
        """False if the run is to stop."""
        from umwelten.evaluation.running import batch as running

        return await heartbeating(running.do_item(batch.batch_id, batch.position))
