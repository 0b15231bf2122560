"""The Exchange's own worker, on a private queue and on the loop that holds its buyers' and Suppliers' connections."""

import asyncio
import contextlib
import secrets

from temporalio.client import Client
from temporalio.service import RPCError
from temporalio.worker import Worker

from umwelten.activities.dispatch import DispatchActivities, for_temporal
from umwelten.activities.dispatch_contracts import LONGEST
from umwelten.activities.filtering import FailureFilter
from umwelten.exchange.exchange import Exchange
from umwelten.infra import temporal_client
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.temporal_client import RPC_TIMEOUT
from umwelten.workers.running import RunningWorker, new_worker
from umwelten.workflows.dispatch import Dispatch

WATCH_SECONDS = 2


class DispatchWorker:
    _client: Client
    _worker: RunningWorker

    def __init__(self, exchange: Exchange) -> None:
        self._activities = DispatchActivities(exchange)
        self._queue = f"mycel-{secrets.token_hex(6)}"

    async def __aenter__(self) -> "DispatchWorker":
        self._worker = RunningWorker(await self._connect(), self._assemble, self._connect)
        self._watching = asyncio.create_task(self._watch())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._watching.cancel()
        await self._worker.stop()

    async def start(self, request_id: str) -> None:
        try:
            await self._client.start_workflow(
                Dispatch.run,
                request_id,
                id=workflow_id(request_id),
                task_queue=self._queue,
                execution_timeout=LONGEST,
                request_eager_start=True,
                rpc_timeout=RPC_TIMEOUT,
            )
        except RPCError as error:
            raise ServiceError(f"Temporal does not answer: {one_line(error.message)}") from None

    async def end(self, request_id: str) -> None:
        with contextlib.suppress(RPCError):
            handle = self._client.get_workflow_handle(workflow_id(request_id))
            await handle.terminate(reason="another process has settled it", rpc_timeout=RPC_TIMEOUT)

    async def is_well(self) -> bool:
        with contextlib.suppress(RPCError):
            return await self._client.service_client.check_health(timeout=RPC_TIMEOUT)
        return False

    def _assemble(self, client: Client) -> Worker:
        own = self._activities
        activities = [own.choose, own.hold, own.relay, own.settle]
        return new_worker(client, self._queue, [Dispatch], activities, FailureFilter(for_temporal))

    async def _connect(self) -> Client:
        self._client = await temporal_client.connect()
        return self._client

    async def _watch(self) -> None:
        """Start the embedded server again if it is down, and follow it if it had to take another port."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            with contextlib.suppress(ServiceError):
                if not await self.is_well():
                    self._worker.use(await self._connect())


def workflow_id(request_id: str) -> str:
    return f"dispatch-{request_id}"
