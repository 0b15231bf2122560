"""The Push workflow: tell one webhook of each state of its Task, until it has heard of the last."""

from temporalio import workflow

from umwelten.activities.contracts import LOOK, PushInput
from umwelten.activities.policies import WATCHED
from umwelten.activities.push import PushActivities as Do


@workflow.defn(name="Push")
class Push:
    def __init__(self) -> None:
        self._store_changed = False

    @workflow.run
    async def run(self, push: PushInput) -> None:
        while True:
            self._store_changed = False
            if await workflow.execute_activity_method(Do.push, push, summary="push", **WATCHED):
                return
            await workflow.wait_condition(lambda: self._store_changed)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(push)

    @workflow.signal(name=LOOK)
    def look(self) -> None:
        self._store_changed = True
