"""What Push and Reply share: tell somebody of a Task whenever it has changed, until nothing is left to tell."""

from collections.abc import Awaitable, Callable

from temporalio import workflow

from umwelten.activities.contracts import LOOK, PushInput


class Telling:
    def __init__(self) -> None:
        self._store_changed = False

    @workflow.signal(name=LOOK)
    def look(self) -> None:
        self._store_changed = True

    async def _until_told(self, job: PushInput, tell: Callable[[], Awaitable[bool]]) -> None:
        while True:
            self._store_changed = False
            if await tell():
                return
            await workflow.wait_condition(lambda: self._store_changed)
            if workflow.info().is_continue_as_new_suggested():
                workflow.continue_as_new(job)
