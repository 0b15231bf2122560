"""The reconciler: makes Temporal agree with a store's open jobs, whatever was lost in between."""

import asyncio
import logging
import time
from collections.abc import Callable
from dataclasses import dataclass

from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey
from temporalio.service import RPCError, RPCStatusCode

from umwelten.activities.contracts import LOOK
from umwelten.core.host import Host
from umwelten.core.store import jobs
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import JobRow
from umwelten.infra.errors import one_line
from umwelten.infra.temporal_client import RPC_TIMEOUT
from umwelten.infra.temporal_server import SEARCH_ATTRIBUTES
from umwelten.workers.kinds import KINDS, Kind, Standing
from umwelten.workers.starting import start_workflow

log = logging.getLogger(__name__)

# A job of our own is asked after this often, and the pause keeps hundreds of them from crowding the server.
CHECK_SECONDS = 2
PAUSE_SECONDS = 0.02
PARKED_CHECK_SECONDS = 30
# More would keep a nudged job waiting for the next pass.
CHECKS_A_PASS = 25
LEFTOVER_SECONDS = 30

_STORE = SearchAttributeKey.for_keyword(SEARCH_ATTRIBUTES["store"])


@dataclass(frozen=True)
class _Run:
    """What Temporal knows of a job's workflow."""

    queue: str | None = None
    """Where it is running, if it is."""
    was_stopped: bool = False
    """Somebody canceled or terminated it, in the Temporal UI for example."""
    is_foreign: bool = False
    """Another store's job has the same id, as when two Habitats of one name are sent the same message id."""


class Reconciler:
    def __init__(self, host: Host) -> None:
        self.host = host
        self.starting: set[str] = set()
        self._next_check: dict[str, float] = {}
        self._nudges: dict[str, int] = {}
        """How many of a job's nudges its workflow has been told of."""
        self._told: set[str] = set()
        self._one_job = asyncio.Lock()

    async def due(self) -> list[JobRow]:
        """The jobs that need a look: our own from time to time, and orphans that we would adopt."""
        host, now = self.host, time.monotonic()
        found = await host.database.read(jobs.open_jobs)
        await self._forget_all_but({job.row.id for job in found})
        self._next_check |= dict.fromkeys(host.heard_from, now + CHECK_SECONDS)
        host.heard_from.clear()
        due, routine = [], []
        for job in found:
            if job.row.owner == host.lease.token:
                if job.row.nudges != self._nudges.get(job.row.id, 0):
                    due.append(job.row)
                elif now > self._next_check.setdefault(job.row.id, now + CHECK_SECONDS):
                    routine.append(job.row)
            elif job.is_orphan:
                standing = await host.database.read(KINDS[job.row.workflow].standing, host, job.row.id)
                due += [job.row] if standing.is_ours_to_adopt else []
        return due + sorted(routine, key=lambda job: self._next_check.get(job.id, 0))[:CHECKS_A_PASS]

    async def run(self, client: Client, queue_of: Callable[[JobRow], str], due: list[JobRow]) -> None:
        for job in due:
            if job.id not in self.starting:
                self._next_check[job.id] = time.monotonic() + CHECK_SECONDS
                try:
                    async with self._one_job:
                        await self._reconcile(client, queue_of(job), job.id)
                except RPCError as error:
                    if error.status == RPCStatusCode.INVALID_ARGUMENT:
                        log.warning("Temporal refuses Task %s: %s", job.id, one_line(error.message))
                    elif not _is_no_such_workflow(error):  # that one has just ended; any other error is about all jobs
                        raise
                await asyncio.sleep(PAUSE_SECONDS if job.owner == self.host.lease.token else 0)

    async def tell(self, client: Client, job_id: str) -> None:
        job = await self.host.database.read(JOBS.get, job_id)
        if job.is_open and job.owner == self.host.lease.token and job.nudges > self._nudges.get(job_id, 0):
            await client.get_workflow_handle(job.workflow_id).signal(LOOK, rpc_timeout=RPC_TIMEOUT)
            self._nudges[job_id] = max(job.nudges, self._nudges.get(job_id, 0))

    async def end_leftovers(self, client: Client) -> None:
        """End workflows whose worker died between closing the job and telling Temporal."""
        query = f"{SEARCH_ATTRIBUTES['store']} = '{self.host.store.identity}' AND ExecutionStatus = 'Running'"
        running = [each.id async for each in client.list_workflows(query, rpc_timeout=RPC_TIMEOUT)]
        for job in await self.host.database.read(jobs.closed_among, [each.split(".")[0] for each in running]):
            if time.time() - (job.closed_at or 0) > LEFTOVER_SECONDS:
                handle = client.get_workflow_handle(job.workflow_id)
                await handle.terminate(reason="its Task was delivered", rpc_timeout=RPC_TIMEOUT)

    async def _reconcile(self, client: Client, queue: str, job_id: str) -> None:
        host, database = self.host, self.host.database
        job = await database.read(JOBS.get, job_id)
        kind, run = KINDS[job.workflow], await _describe(client, host.store.identity, job)
        if run.is_foreign:
            await database.write(JOBS.update, job_id, workflow_id=f"{job_id}.{host.store.identity}")
        if run.was_stopped:
            await database.write(kind.request_cancel, job_id)
        standing = await database.read(kind.standing, host, job_id)
        is_orphan = job.owner != host.lease.token
        if is_orphan and not await self._adopt(job, kind, standing, queue):
            return
        job = await database.read(JOBS.get, job_id)
        if not job.is_open:
            return
        handle = client.get_workflow_handle(job.workflow_id)
        # Even on a shared queue, starting an orphan afresh is quicker than waiting out the dead worker's timeouts.
        if is_orphan or run.queue != job.queue:
            await database.write(kind.note_restart, job_id)  # first, in case this restart kills us too
            try:
                await start_workflow(client, host, job_id, replace=True)
            except RPCError:
                await database.write(JOBS.update, job_id, restarts=job.restarts, progress=job.progress)
                raise
        elif standing.reminder == "cancel" and not run.was_stopped:
            await handle.cancel(rpc_timeout=RPC_TIMEOUT)
        elif standing.reminder == "look" or job.nudges != self._nudges.get(job_id, 0):
            await handle.signal(LOOK, rpc_timeout=RPC_TIMEOUT)
        self._nudges[job_id] = job.nudges
        if standing.is_parked:
            self._next_check[job_id] = time.monotonic() + PARKED_CHECK_SECONDS

    async def _adopt(self, job: JobRow, kind: Kind, standing: Standing, queue: str) -> bool:
        host = self.host
        if job.is_held:
            obstacle: str | None = "this store was copied or moved; `umwelten tasks wait` with its id runs it here"
        else:
            obstacle = await kind.lacks(host, job.id) if standing.has_work else None
        if obstacle:
            if job.id not in self._told:
                self._told.add(job.id)
                title = await host.database.read(kind.title, job.id)
                log.warning("%s is waiting: %s. `umwelten tasks cancel` ends it.", title, obstacle)
            return False
        adopted = await host.database.write(jobs.adopt, job.id, jobs.Placement(host.lease.token, queue))
        if adopted and standing.reminder != "cancel":
            await kind.take_over(host, job.id)
            title = await host.database.read(kind.title, job.id)
            if job.queue != jobs.UNPLACED.queue and not standing.is_parked:
                log.warning("%s %s. Finishing it now.", title, "can go on" if job.nudges else "was interrupted")
        return adopted

    async def _forget_all_but(self, open_ids: set[str]) -> None:
        self._next_check = {job_id: when for job_id, when in self._next_check.items() if job_id in open_ids}
        self._nudges = {job_id: count for job_id, count in self._nudges.items() if job_id in open_ids}
        self._told &= open_ids
        # Another worker may have delivered a Task that was equipped here.
        if others := [task_id for task_id in list(self.host.equipped) if task_id not in open_ids]:
            for job in await self.host.database.read(jobs.closed_among, others):
                self.host.equipped.pop(job.id, None)


def _is_no_such_workflow(error: RPCError) -> bool:
    """A namespace that is missing has the same status."""
    return error.status == RPCStatusCode.NOT_FOUND and "amespace" not in error.message


async def _describe(client: Client, store: str, job: JobRow) -> _Run:
    try:
        found = await client.get_workflow_handle(job.workflow_id).describe(rpc_timeout=RPC_TIMEOUT)
    except RPCError as error:
        if _is_no_such_workflow(error):
            return _Run()
        raise
    if found.typed_search_attributes.get(_STORE, store) != store:
        return _Run(is_foreign=True)
    stopped = (WorkflowExecutionStatus.CANCELED, WorkflowExecutionStatus.TERMINATED)
    return _Run(
        queue=found.task_queue if found.status == WorkflowExecutionStatus.RUNNING else None,
        was_stopped=found.status in stopped or found.raw_description.workflow_extended_info.cancel_requested,
    )
