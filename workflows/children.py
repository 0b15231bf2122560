"""Starting a sub-agent's Task as a child workflow."""

import contextlib

from temporalio import workflow
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError

from umwelten.activities.contracts import TurnInput
from umwelten.activities.labels import labels_of
from umwelten.activities.policies import WORKFLOW_TASK_TIMEOUT
from umwelten.core.plan import Child


async def start_child(parent: TurnInput, child: Child) -> None:
    """Its answer and a cancel both travel through the store, so it outlives any run of its parent."""
    is_labelled = bool(workflow.info().typed_search_attributes)  # not every namespace has the attributes
    with contextlib.suppress(WorkflowAlreadyStartedError):  # by an earlier run, or by the reconciler
        started = await workflow.start_child_workflow(
            "Turn",
            TurnInput(parent.store, child.task_id, parent.rounds_per_run),
            id=child.workflow_id,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            parent_close_policy=workflow.ParentClosePolicy.ABANDON,
            cancellation_type=workflow.ChildWorkflowCancellationType.ABANDON,
            task_timeout=WORKFLOW_TASK_TIMEOUT,
            search_attributes=labels_of(parent.store, child.envelope) if is_labelled else None,
            static_summary=child.label,
        )
        started.add_done_callback(lambda done: done.cancelled() or done.exception())
