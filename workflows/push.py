"""The Push workflow: tell one webhook of each state of its Task, until it has heard of the last."""

from temporalio import workflow

from umwelten.activities.contracts import PushInput
from umwelten.activities.policies import WATCHED
from umwelten.activities.push import PushActivities as Do
from umwelten.workflows.telling import Telling


@workflow.defn(name="Push")
class Push(Telling):
    @workflow.run
    async def run(self, push: PushInput) -> None:
        await self._until_told(push, lambda: workflow.execute_activity_method(Do.push, push, summary="push", **WATCHED))
