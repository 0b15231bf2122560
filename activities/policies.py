"""How long Temporal waits for an activity, and how it tries again.

Attempts are unlimited here because the store counts them, across restarts of the workflow too. A
timeout that fires wrongly costs nothing: the retry joins the step that is still running.
"""

from datetime import timedelta
from typing import TypedDict

from temporalio.common import RetryPolicy

HEARTBEAT_SECONDS = 1
# How long a dead worker's activity goes unnoticed, unless the reconciler sees the death first.
SILENCE = timedelta(seconds=4)
# The same for a workflow task. It is longer because the server backs off when one times out under load.
WORKFLOW_TASK_TIMEOUT = timedelta(seconds=8)

_RETRY = RetryPolicy(initial_interval=timedelta(milliseconds=100), maximum_interval=timedelta(seconds=2))


class _Quick(TypedDict):
    start_to_close_timeout: timedelta
    retry_policy: RetryPolicy


class _Watched(_Quick):
    heartbeat_timeout: timedelta


QUICK = _Quick(start_to_close_timeout=timedelta(seconds=60), retry_policy=_RETRY)
WATCHED = _Watched(start_to_close_timeout=timedelta(days=30), heartbeat_timeout=SILENCE, retry_policy=_RETRY)
