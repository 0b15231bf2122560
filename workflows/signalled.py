"""The base of workflows that sleep until they are told that the store has changed."""

import contextlib

from temporalio import workflow

from umwelten.activities.contracts import LOOK


class Signalled:
    """Clear `_store_changed` before each look at the store, so that a signal which comes during it is not lost."""

    def __init__(self) -> None:
        self._store_changed = False

    @workflow.signal(name=LOOK)
    def look(self) -> None:
        """A signal carries nothing and permits nothing. It only says that the store is worth a look."""
        self._store_changed = True

    async def _until_signalled(self, at_most_seconds: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            await workflow.wait_condition(lambda: self._store_changed, timeout=at_most_seconds)
