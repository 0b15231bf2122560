"""The settings that every Temporal worker of ours has, and keeping one running."""

import asyncio
import contextlib
import logging
import sys
import warnings
from collections.abc import Awaitable, Callable, Sequence
from datetime import timedelta
from typing import Any

from temporalio.client import Client
from temporalio.worker import Interceptor, UnsandboxedWorkflowRunner, Worker

from umwelten.activities.policies import HEARTBEAT_SECONDS, SILENCE
from umwelten.infra.errors import one_line

log = logging.getLogger(__name__)
# After a pause, the server may cancel an activity that has just ended.
warnings.filterwarnings("ignore", "Cannot find activity to cancel", UserWarning)

# A slot is held for as long as a model streams, so the default of 100 would queue a busy Habitat's turns.
ACTIVITY_SLOTS = 1000
# Few, so that in a burst the rest wait at the server, where their timeout has not begun.
WORKFLOW_TASK_SLOTS = 32
SHUTDOWN_SECONDS = 3
ABANDONED_SECONDS = 600


def new_worker(
    client: Client, queue: str, workflows: Sequence[type], activities: Sequence[Any], *interceptors: Interceptor
) -> Worker:
    programs_hook = sys.breakpointhook
    worker = Worker(
        client,
        task_queue=queue,
        workflows=workflows,
        activities=activities,
        # Our workflows keep nothing between runs. The tests replay them in the sandbox, so a worker is spared its cost.
        workflow_runner=UnsandboxedWorkflowRunner(),
        # This runs workflow code on the loop, without a watch for deadlocks. Ours never blocks, and handing each
        # activation to a thread and back took a seventh of a turn's processor time.
        debug_mode=True,
        interceptors=interceptors,
        build_id="umwelten",  # the default is a hash of every loaded module, which is slow to take
        max_concurrent_workflow_tasks=WORKFLOW_TASK_SLOTS,
        max_concurrent_activities=ACTIVITY_SLOTS,
        max_concurrent_local_activities=ACTIVITY_SLOTS,
        max_heartbeat_throttle_interval=timedelta(seconds=HEARTBEAT_SECONDS),
        sticky_queue_schedule_to_start_timeout=SILENCE,
        # Steps have had their grace period by the time that a worker is shut down; this is for reporting them.
        graceful_shutdown_timeout=timedelta(seconds=1),
    )
    sys.breakpointhook = programs_hook  # debug mode has put in its own
    return worker


class RunningWorker:
    """A worker on one queue. One that the SDK gives up on, as when a namespace vanishes, is replaced."""

    def __init__(
        self, client: Client, assemble: Callable[[Client], Worker], reconnect: Callable[[], Awaitable[Client]]
    ) -> None:
        self._assemble = assemble
        self._reconnect = reconnect
        self._worker: Worker | None = assemble(client)
        self._stopping = False
        self._running = asyncio.create_task(self._run())

    def use(self, client: Client) -> None:
        if self._worker:
            self._worker.client = client

    async def stop(self) -> None:
        """Report what has finished, without waiting long for a server that may be down."""
        self._stopping = True
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SHUTDOWN_SECONDS):
                if self._worker:
                    await self._worker.shutdown()
        if not self._running.done():  # nothing else refers to it now, and collecting it at exit prints tracebacks
            asyncio.get_running_loop().call_later(ABANDONED_SECONDS, self._running.cancel)

    async def _run(self) -> None:
        while not self._stopping:
            try:
                if self._worker is None:
                    # A worker that failed as it started stays registered with its client, in the next one's way.
                    client = await self._reconnect()
                    if self._stopping:
                        return
                    self._worker = self._assemble(client)
                await self._worker.run()
                return
            except Exception as error:
                log.debug("A worker stopped: %s", one_line(error))
            self._worker = None
            await asyncio.sleep(1)
