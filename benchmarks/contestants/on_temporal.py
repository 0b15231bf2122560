"""What the two Temporal peers share: a worker in this process, with the same eager start that Umwelten uses."""

import contextlib
import os
import uuid
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from temporalio.client import Client, Plugin
from temporalio.runtime import Runtime, TelemetryConfig
from temporalio.service import GrpcCompression
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from benchmarks.turn_rules import Prepare, Turn


@contextlib.asynccontextmanager
async def running(
    plugin: Plugin, workflow: Any, activities: Sequence[Any], as_input: Callable[[list[tuple[str, str]]], object]
) -> AsyncIterator[Prepare]:
    quiet = Runtime(telemetry=TelemetryConfig(logging=None))  # it would warn on stdout of each large payload
    client = await Client.connect(
        os.environ["TEMPORAL_ADDRESS"], plugins=[plugin], runtime=quiet, grpc_compression=GrpcCompression.NONE
    )
    queue = uuid.uuid4().hex

    async def prepare(earlier: list[tuple[str, str]]) -> Turn:
        given = as_input(earlier)

        async def turn() -> str:
            answer: str = await client.execute_workflow(
                workflow.run, given, id=uuid.uuid4().hex, task_queue=queue, request_eager_start=True
            )
            return answer

        return turn

    # Without the sandbox, which can only help them: it would run their modules again for each workflow.
    # And with workflow code on the loop, as Umwelten has it.
    tuned: dict[str, Any] = {"workflow_runner": UnsandboxedWorkflowRunner(), "debug_mode": True}
    async with Worker(client, task_queue=queue, workflows=[workflow], activities=activities, **tuned):
        yield prepare
