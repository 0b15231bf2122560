"""What Push and Reply share: tell somebody of a Task whenever it has changed, until nothing is left to tell."""

from collections.abc import Awaitable, Callable

from temporalio import workflow

from umwelten.activities.contracts import PushInput
from umwelten.workflows.signalled import Signalled


class Telling(Signalled):
    async def _until_told(self, job: PushInput, tell: Callable[[], Awaitable[bool]]) -> None:
        while True:
            self._store_changed = False
            if await tell():
                return
            await self._until_signalled()
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job)
