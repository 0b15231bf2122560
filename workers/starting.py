"""Starting a job's workflow, labelled so that a person can find it."""

import logging

from sqlalchemy import Connection
from temporalio.client import Client
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
    WorkflowIDConflictPolicy,
)
from temporalio.service import RPCError, RPCStatusCode

from umwelten.activities.contracts import TurnInput
from umwelten.activities.policies import WORKFLOW_TASK_TIMEOUT
from umwelten.core.host import Host
from umwelten.core.plan import Plan
from umwelten.core.store import tasks, turns
from umwelten.core.store.rows import JOBS
from umwelten.core.store.tables import JobRow, TaskRow
from umwelten.core.turn.head_start import head_start
from umwelten.infra.settings import settings
from umwelten.infra.temporal_client import RPC_TIMEOUT, register_search_attributes
from umwelten.infra.temporal_server import SEARCH_ATTRIBUTES

log = logging.getLogger(__name__)
_unlabelled_namespaces: set[str] = set()


async def start_workflow(client: Client, host: Host, job_id: str, *, replace: bool = False) -> None:
    """Start it on the job's queue. With `replace`, a run that is stranded on another queue is ended."""
    job, task, plan = await host.database.jot(_prepare, job_id)
    host.feed.publish(job_id)
    await _start(client, host.store.identity, job, task, plan, replace)
    if plan:
        await head_start(host, job_id, plan)


def _prepare(tx: Connection, job_id: str) -> tuple[JobRow, TaskRow, Plan | None]:
    """A Task that has nothing to wait for is admitted here, and after a restart this finds where it stood."""
    task = tasks.lock(tx, job_id)
    return JOBS.get(tx, job_id), task, None if tasks.ahead_of(tx, task) else turns.admit(tx, job_id)


async def _start(client: Client, store: str, job: JobRow, task: TaskRow, plan: Plan | None, replace: bool) -> None:
    values = tasks.envelope_of(task).model_dump() | {"store": store}
    labels = [
        SearchAttributePair(SearchAttributeKey.for_keyword(name), values[field])
        for field, name in SEARCH_ATTRIBUTES.items()
        if values[field] is not None
    ]
    conflict = WorkflowIDConflictPolicy.TERMINATE_EXISTING if replace else WorkflowIDConflictPolicy.USE_EXISTING

    async def start(*, labelled: bool) -> None:
        await client.start_workflow(
            job.workflow,
            TurnInput(store, job.id, settings().rounds_per_run, plan),
            id=job.workflow_id,
            task_queue=job.queue,
            id_conflict_policy=conflict,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            search_attributes=TypedSearchAttributes(labels) if labelled else None,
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
