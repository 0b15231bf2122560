"""The Engine: the little that the library asks of Temporal, and the entry point by which it gets one."""

import threading
from typing import TYPE_CHECKING, Protocol

from umwelten.infra.entry_points import provided
from umwelten.infra.threads import in_thread

if TYPE_CHECKING:
    from umwelten.core.host import Host


class Engine(Protocol):
    """Its methods may be awaited from any event loop."""

    private_queue: str
    """For jobs that no other process should be given while this one lives."""

    def queue_for(self, host: "Host") -> str:
        """The queue on which this process runs the host's jobs."""

    async def start(self, host: "Host", job_id: str) -> None:
        """Start the workflow that a new job names, and look after the host's jobs from now on."""

    async def cancel(self, host: "Host", job_id: str) -> None:
        """Tell a workflow of its cancel flag. If this is lost, the reconciler tells it."""

    async def signal(self, host: "Host", job_id: str) -> None:
        """Tell a workflow at once that its job has been nudged. If this is lost, the reconciler tells it."""

    async def reconcile(self, host: "Host") -> None:
        """Adopt and restart the host's jobs now, and look after them from now on."""

    async def serve(self, host: "Host") -> None:
        """Use the host's shared queue from now on. If it runs steps, poll that and keep its schedules firing."""

    async def check(self) -> None:
        """Raise ServiceError unless workflows can be started now."""

    async def release(self, host: "Host") -> None:
        """Let running steps finish, and leave the host's open jobs to other processes."""


_engine: Engine | None = None
_loading = threading.Lock()


async def default_engine() -> Engine:
    """This process's Engine. Loading it imports the Temporal SDK, so that waits until it is needed."""
    return _engine or await in_thread(_load)


def loaded_engine() -> Engine | None:
    return _engine


def _load() -> Engine:
    global _engine
    with _loading:
        if _engine is None:
            _engine = provided("umwelten.engine", "default")()
    return _engine
