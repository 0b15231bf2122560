"""The Firing workflow, which a Temporal Schedule starts. It makes the slot's Task, and does not wait for it."""

from dataclasses import replace

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from umwelten.activities.contracts import FiringInput
from umwelten.activities.firing import FiringActivities as Do
from umwelten.activities.policies import WATCHED

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name="Firing")
class Firing:
    @workflow.run
    async def run(self, firing: FiringInput) -> str | None:
        due = workflow.info().typed_search_attributes.get(_DUE) or workflow.info().workflow_start_time
        dated = replace(firing, due=due.isoformat())
        return await workflow.execute_activity_method(Do.fire, dated, summary=f"fire {firing.schedule}", **WATCHED)
