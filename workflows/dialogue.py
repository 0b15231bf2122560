"""The Dialogue workflow: hand the floor on, wait until it is free again, and keep the time.

Each model turn is a Task with a Turn workflow of its own, which names this Dialogue as its parent. The
log and the floor are in the store, so this workflow can be lost and started again like any other.
"""

from temporalio import workflow

from umwelten.activities.contracts import DialogueInput
from umwelten.activities.dialogue import DialogueActivities as Do
from umwelten.activities.policies import WATCHED
from umwelten.core.plan import DialoguePlan
from umwelten.workflows.signalled import Signalled

LEAST_WAIT_SECONDS = 0.05


@workflow.defn(name="Dialogue")
class Dialogue(Signalled):
    @workflow.run
    async def run(self, dialogue: DialogueInput) -> DialoguePlan:
        moves = 0
        while True:
            moves += 1
            self._store_changed = False
            plan = await workflow.execute_activity_method(Do.advance, dialogue, summary="advance", **WATCHED)
            if plan.stop_reason:
                return plan
            timeout = None if plan.seconds_left is None else max(plan.seconds_left, LEAST_WAIT_SECONDS)
            await self._until_signalled(timeout)
            if moves >= dialogue.moves_per_run:
                workflow.continue_as_new(dialogue)
