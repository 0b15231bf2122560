"""The Reply workflow: show a chat its Task's progress, approvals and outcome. No activity runs while the Task waits."""

from temporalio import workflow

from umwelten.activities.contracts import PushInput
from umwelten.activities.policies import WATCHED
from umwelten.activities.reply import ReplyActivities as Do
from umwelten.workflows.telling import Telling


@workflow.defn(name="Reply")
class Reply(Telling):
    @workflow.run
    async def run(self, job: PushInput) -> None:
        await self._until_told(job, lambda: workflow.execute_activity_method(Do.reply, job, summary="reply", **WATCHED))
