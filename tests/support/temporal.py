"""Looking at workflows as the Temporal UI does."""

import json

from temporalio.client import WorkflowExecutionStatus

from tests.support.waiting import eventually
from umwelten.infra.temporal_client import connect


async def closed(workflow_id):
    """The handle of a workflow, once it has ended."""
    handle = (await connect()).get_workflow_handle(workflow_id)

    async def has_ended():
        return (await handle.describe()).status != WorkflowExecutionStatus.RUNNING

    await eventually(has_ended, "the workflow to end")
    return handle


async def histories(workflow_id):
    """The history of each run, oldest first."""
    client, found = await connect(), [await (await closed(workflow_id)).fetch_history()]
    while earlier := found[0].events[0].workflow_execution_started_event_attributes.continued_execution_run_id:
        found.insert(0, await client.get_workflow_handle(workflow_id, run_id=earlier).fetch_history())
    return found


def raw(history):
    """Every byte that Temporal holds. Payloads are JSON inside it, so text can be searched for."""
    return b"".join(event.SerializeToString() for event in history.events)


def summaries(history):
    return [json.loads(data) for event in history.events if (data := event.user_metadata.summary.data)]


async def is_idle(workflow_id):
    """Whether a workflow only waits, with no task for any worker."""
    found = (await (await connect()).get_workflow_handle(workflow_id).describe()).raw_description
    return not found.pending_activities and not found.HasField("pending_workflow_task")
