"""Starting a job's workflow, labelled so that a person can find it."""

import asyncio
import logging

from sqlalchemy import Connection
from temporalio.client import Client
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from umwelten.activities.contracts import TurnInput
from umwelten.activities.labels import labels_of
from umwelten.activities.policies import WORKFLOW_TASK_TIMEOUT
from umwelten.core.host import Host
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import JobRow
from umwelten.core.task import Envelope
from umwelten.core.turn.head_start import head_start
from umwelten.infra.temporal_client import RPC_TIMEOUT, register_search_attributes
from umwelten.infra.temporal_server import SEARCH_ATTRIBUTES
from umwelten.workers.kinds import KINDS

log = logging.getLogger(__name__)
_unlabelled_namespaces: set[str] = set()


async def start_workflow(client: Client, host: Host, job_id: str, *, replace: bool = False) -> None:
    """Start it on the job's queue. With `replace`, a run that is stranded on another queue is ended."""
    job, envelope, argument = await host.database.jot(_prepare, host.store.identity, job_id)
    host.feed.publish(job_id)
    plan = argument.plan if isinstance(argument, TurnInput) else None
    starting = _start(client, host.store.identity, job, envelope, argument, replace)
    await asyncio.gather(starting, *([head_start(host, job_id, plan)] if plan else []))


def _prepare(tx: Connection, store: str, job_id: str) -> tuple[JobRow, Envelope, object]:
    job = JOBS.get(tx, job_id)
    return job, *KINDS[job.workflow].prepare(tx, store, job_id)


async def _start(client: Client, store: str, job: JobRow, envelope: Envelope, argument: object, replace: bool) -> None:
    labels = labels_of(store, envelope.model_dump())
    conflict = WorkflowIDConflictPolicy.TERMINATE_EXISTING if replace else WorkflowIDConflictPolicy.USE_EXISTING

    async def start(*, labelled: bool) -> None:
        await client.start_workflow(
            job.workflow,
            argument,
            id=job.workflow_id,
            task_queue=job.queue,
            id_conflict_policy=conflict,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            search_attributes=labels if labelled else None,
            request_eager_start=True,
            rpc_timeout=RPC_TIMEOUT,
        )

    if client.namespace not in _unlabelled_namespaces:
        for _ in range(2):
            try:
                await start(labelled=True)
                return
            except RPCError as error:
                if error.status != RPCStatusCode.INVALID_ARGUMENT or "search attribute" not in error.message:
                    raise
            if not await register_search_attributes(client):
                _unlabelled_namespaces.add(client.namespace)
                names = ", ".join(SEARCH_ATTRIBUTES.values())
                log.warning(
                    "Turns cannot be searched for in Temporal until it has these Keyword attributes: %s",
                    names,
                )
                break
    await start(labelled=False)  # also while a cluster is still spreading attributes that were just added
