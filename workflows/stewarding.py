"""The Lifecycle workflow of one of Gaia's habitats, and the Announcing workflow of its outbox.

The store says which step is next, so a signal only has the workflow look again.
"""

from temporalio import workflow

from umwelten.activities.contracts import StewardInput
from umwelten.activities.policies import WATCHED
from umwelten.activities.steward import StewardActivities as Do
from umwelten.core import steward
from umwelten.core.steward import Move
from umwelten.workflows.signalled import Signalled

STEPS_PER_RUN = 200


class Stewarding(Signalled):
    async def _until_ended(self, job: StewardInput) -> None:
        move = Move(steward.LOOK)
        for _ in range(STEPS_PER_RUN):
            self._store_changed = False
            step = StewardInput(job.store, job.job_id, move.step)
            move = await workflow.execute_activity_method(Do.take_step, step, summary=move.step, **WATCHED)
            if move.step == steward.END:
                return
            if move.step == steward.WAIT:
                await self._until_signalled(move.seconds)
                move = Move(steward.LOOK)
        workflow.continue_as_new(job)


@workflow.defn(name=steward.LIFECYCLE)
class Lifecycle(Stewarding):
    """start → get ready → deliver and watch → drain → stop, and again when it is asked, until it is removed."""

    @workflow.run
    async def run(self, job: StewardInput) -> None:
        await self._until_ended(job)


@workflow.defn(name=steward.ANNOUNCING)
class Announcing(Stewarding):
    @workflow.run
    async def run(self, job: StewardInput) -> None:
        await self._until_ended(job)
