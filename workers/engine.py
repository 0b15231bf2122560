"""The Engine on Temporal. It lives on a thread of its own, so nothing that a program does can stall it."""

import asyncio
import contextlib
import functools
import logging
import os
import secrets
import threading
import time
from collections.abc import Sequence

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from umwelten.core.host import Host
from umwelten.core.models.direct import close_connections
from umwelten.core.store import replies, tasks
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import JobRow
from umwelten.infra import temporal_client
from umwelten.infra.database import DatabaseError
from umwelten.infra.errors import ConfigError, ServiceError, UmweltenError, one_line
from umwelten.infra.settings import settings
from umwelten.infra.temporal_client import RPC_TIMEOUT
from umwelten.infra.threads import BackgroundLoop, in_thread
from umwelten.workers.assembly import assemble
from umwelten.workers.kinds import PRIVATE
from umwelten.workers.reconciler import LEFTOVER_SECONDS, Reconciler
from umwelten.workers.running import RunningWorker
from umwelten.workers.schedules import keep_schedules
from umwelten.workers.starting import start_workflow

log = logging.getLogger(__name__)
# The SDK warns, with a traceback, of things that are routine here. A program that sets up logging sees them.
logging.getLogger("temporalio").addHandler(logging.NullHandler())

OUTAGE_NOTICE_SECONDS = 15
DELIVERY_SECONDS = 5
_REFUSALS = (RPCStatusCode.PERMISSION_DENIED, RPCStatusCode.UNAUTHENTICATED, RPCStatusCode.INVALID_ARGUMENT)


class TemporalEngine:
    def __init__(self) -> None:
        self._pid = os.getpid()
        self._background = BackgroundLoop("umwelten-engine")
        self.private_queue = f"umwelten-private-{secrets.token_hex(6)}"
        self._shared_queues: dict[str, str] = {}
        self._hosts: dict[str, Host] = {}
        self._minding: dict[str, tuple[Reconciler, asyncio.Task[None]]] = {}
        self._scheduling: dict[str, asyncio.Task[None]] = {}
        self._workers: dict[str, RunningWorker] = {}
        self._client: Client | None = None
        self._address: str | None = None
        self._connecting = asyncio.Lock()
        # `atexit` is too late: by then the thread pools that a worker needs in order to finish are closed.
        threading._register_atexit(self._leave)  # type: ignore[attr-defined]

    def queue_for(self, host: Host) -> str:
        if os.getpid() != self._pid:
            raise ConfigError('A process forked after a turn cannot take turns; use the start method "spawn"')
        return self._shared_queues.get(host.store.identity, self.private_queue)

    async def start(self, host: Host, job_id: str) -> None:
        await self._background.run(self._start(host, job_id))

    async def cancel(self, host: Host, job_id: str) -> None:
        await self._background.run(self._cancel(host, job_id))

    async def signal(self, host: Host, job_id: str) -> None:
        await self._background.run(self._signal(host, job_id))

    async def reconcile(self, host: Host) -> None:
        await self._background.run(self._reconcile(host))

    async def serve(self, host: Host) -> None:
        host.is_served = True
        self._shared_queues[host.store.identity] = f"umwelten-{host.store.identity}"
        await self._background.run(self._serve(host))

    async def check(self) -> None:
        await self._background.run(self._check())

    async def release(self, host: Host) -> None:
        await self._background.run(self._release([host]))

    async def _start(self, host: Host, job_id: str) -> None:
        reconciler = await self._mind(host)
        reconciler.starting.add(job_id)
        try:
            job = [await host.database.read(JOBS.get, job_id)] if host.is_served else []
            await start_workflow(await self._worker_for(host, job), host, job_id)
        except RPCError as error:
            if error.status in _REFUSALS:
                raise ServiceError(f"Temporal refused the turn: {one_line(error.message)}") from None
            log.debug("Job %s is left to the reconciler: %s", job_id, error)
        finally:
            reconciler.starting.discard(job_id)

    async def _cancel(self, host: Host, job_id: str) -> None:
        await self._mind(host)  # if its owner is gone, winding it down takes no tools and falls to us
        job = await host.database.read(JOBS.get, job_id)
        with contextlib.suppress(RPCError):
            client = self._client or await self._connect()
            await client.get_workflow_handle(job.workflow_id).cancel(rpc_timeout=RPC_TIMEOUT)

    async def _signal(self, host: Host, job_id: str) -> None:
        if self._client and (minding := self._minding.get(host.store.identity)):
            with contextlib.suppress(RPCError):
                await minding[0].tell(self._client, job_id)

    async def _reconcile(self, host: Host) -> None:
        with contextlib.suppress(RPCError):  # the next pass tries again
            await self._pass(await self._mind(host))

    async def _check(self) -> None:
        try:
            await (self._client or await self._connect()).service_client.check_health(timeout=RPC_TIMEOUT)
        except RPCError as error:
            raise ServiceError(f"Temporal does not answer: {one_line(error.message)}") from None

    async def _serve(self, host: Host) -> None:
        await self._mind(host)
        await self._worker_for(host)
        if host.runs_steps and host.store.identity not in self._scheduling:
            keeping = keep_schedules(host, self.queue_for(host), lambda: self._client)
            self._scheduling[host.store.identity] = asyncio.create_task(keeping)

    async def _mind(self, host: Host) -> Reconciler:
        """Look after a host's jobs until it is released."""
        await host.lease.hold()
        identity = host.store.identity
        if identity not in self._minding:
            self._hosts[identity] = host
            host.executions.accepting = True
            reconciler = Reconciler(host)
            self._minding[identity] = reconciler, asyncio.create_task(self._keep_reconciling(reconciler))
        return self._minding[identity][0]

    async def _pass(self, reconciler: Reconciler) -> None:
        host = reconciler.host
        await host.lease.hold()  # in case a release crossed with a new turn
        if due := await reconciler.due():
            await reconciler.run(await self._worker_for(host, due), lambda job: self._queue_of(host, job), due)

    async def _keep_reconciling(self, reconciler: Reconciler) -> None:
        host, interval = reconciler.host, settings().reconcile_seconds
        swept = last_success = time.monotonic()
        warned = False
        while True:
            await host.store.until_there(interval)
            try:
                await self._pass(reconciler)
                last_success, warned = time.monotonic(), False
                if self._client and last_success - swept > LEFTOVER_SECONDS:
                    swept = last_success
                    with contextlib.suppress(RPCError):
                        await reconciler.end_leftovers(self._client)
            except (RPCError, UmweltenError) as error:
                if not warned and time.monotonic() - last_success > OUTAGE_NOTICE_SECONDS:
                    warned = True
                    log.warning("Unfinished Tasks are safe, and wait for this to pass: %s", one_line(error))
                if isinstance(error, RPCError):
                    with contextlib.suppress(ServiceError):
                        await self._connect()
            except Exception:
                log.exception("The reconciler broke, and will try again")
            await asyncio.sleep(interval)

    def _queue_of(self, host: Host, job: JobRow) -> str:
        return self.private_queue if job.workflow in PRIVATE else self.queue_for(host)

    async def _worker_for(self, host: Host, jobs: Sequence[JobRow] = ()) -> Client:
        """The client, with workers polling the host's queue and these jobs', unless that is left to other processes."""
        client = self._client or await self._connect()
        for queue in {self.queue_for(host), *(self._queue_of(host, job) for job in jobs)}:
            if host.runs_steps and queue not in self._workers:
                making = functools.partial(assemble, queue=queue, hosts=self._hosts)
                self._workers[queue] = RunningWorker(client, making, lambda: self._connect(afresh=True))
        return client

    async def _connect(self, *, afresh: bool = False) -> Client:
        """Start the embedded server if it is down, and follow it if it had to take another port."""
        async with self._connecting:
            address = await temporal_client.locate()
            if afresh or self._client is None or address != self._address:
                self._client, self._address = await temporal_client.connect(address), address
                for worker in self._workers.values():
                    worker.use(self._client)
            return self._client

    async def _release(self, hosts: list[Host], *, everything: bool = False) -> None:
        for host in hosts:
            if minding := self._minding.pop(host.store.identity, None):
                minding[1].cancel()
            if scheduling := self._scheduling.pop(host.store.identity, None):
                scheduling.cancel()
            host.executions.accepting = host.is_served = False
        await _let_steps_finish(hosts)
        if self._workers:
            await _let_deliveries_finish(hosts)
        queues = [self._shared_queues.pop(host.store.identity, "") for host in hosts]
        leaving = [self._workers.pop(queue) for queue in list(self._workers) if everything or queue in queues]
        await asyncio.gather(*(worker.stop() for worker in leaving))
        for host in [] if everything else hosts:  # at exit, the end of the process says enough
            await self._let_go(host)
        if everything:
            await close_connections()

    async def _let_go(self, host: Host) -> None:
        """Give up the lease once no step is running under it, unless the host is in use again by then."""
        if host.store.identity in self._minding:
            return
        self._hosts.pop(host.store.identity, None)
        if host.executions.in_hand():
            asyncio.get_running_loop().call_later(1, lambda: self._background.submit(self._let_go(host)))
        else:
            await in_thread(host.lease.release)

    def _leave(self) -> None:
        if os.getpid() != self._pid:  # a forked child has this hook, and none of our threads
            return
        try:
            self._background.submit(self._release(list(self._hosts.values()), everything=True)).result()
        except KeyboardInterrupt:  # an impatient exit is a crash, which is safe too and needs no comment
            logging.getLogger("umwelten").setLevel(logging.CRITICAL)


async def _let_steps_finish(hosts: list[Host]) -> None:
    """A step that is cut off is repeated or becomes unknown, so each gets the grace period first."""
    grace = settings().grace_seconds
    deadline = time.monotonic() + grace
    notice = asyncio.get_running_loop().call_later(
        1, log.warning, "Waiting up to %g s for running steps to finish; Ctrl-C leaves at once.", grace
    )
    while any(host.executions.in_hand() for host in hosts) and time.monotonic() < deadline:
        await asyncio.sleep(0.01)
    notice.cancel()


async def _let_deliveries_finish(hosts: list[Host]) -> None:
    """A caller has its answer a moment before the workflow is done, and may be leaving already."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(DELIVERY_SECONDS):
            for host in hosts:
                with contextlib.suppress(DatabaseError):
                    for is_owing in (tasks.is_delivering, replies.is_sending):
                        while not host.store.is_gone and await host.database.read(is_owing, host.lease.token):
                            await asyncio.sleep(0.01)
