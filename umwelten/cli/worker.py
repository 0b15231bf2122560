"""`umwelten worker`."""

import asyncio
import contextlib
from typing import Annotated

from umwelten.cli import common, flags
from umwelten.cli.habitat import open_habitat
from umwelten.core.errors import TaskError
from umwelten.core.events import ApprovalEvent
from umwelten.core.handle import TaskHandle
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import one_line
from umwelten.infra.processes import stop_signal

LOOK_SECONDS = 0.2
REMEMBERED = 1000

commands = common.command_group()


@commands.command()
def worker(
    work_dir: flags.WorkDir = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    sessions_dir: flags.SessionsDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    host: flags.Host = "127.0.0.1",
    port: Annotated[int | None, flags.port_option("With it, /health, /ready and /metrics are served.")] = None,
) -> None:
    """Fire a Habitat's schedules, and take over any Task whose process has died, until stopped.

    Ctrl-C or SIGTERM lets running steps finish first.
    """

    async def work() -> None:
        habitat = await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, False)
        if port is None:
            await habitat.serve()
            await _report(habitat, stop_signal())
            return
        from umwelten.api.common.running import bind
        from umwelten.api.habitat.app import serve

        with bind(host, port) as listener:
            stopping = stop_signal()
            reporting = asyncio.create_task(_report(habitat, stopping))
            await serve(habitat, listener, "probes", stopping, common.report)
            await reporting

    asyncio.run(work())


async def _report(habitat: Habitat, stopping: asyncio.Event) -> None:
    host = habitat._host
    common.report(f"Working for {habitat.work_dir}. Ctrl-C stops.")
    reporting: dict[str, asyncio.Task[None]] = {}
    while not stopping.is_set():
        while news := host.adopted or host.fired:
            if (task_id := news.popleft()) not in reporting:  # a firing that is made again names an adopted Task
                reporting[task_id] = asyncio.create_task(_report_outcome(TaskHandle(host, task_id)))
        for task_id in list(reporting)[:-REMEMBERED]:
            if reporting[task_id].done():
                del reporting[task_id]
        await asyncio.sleep(LOOK_SECONDS)


async def _report_outcome(handle: TaskHandle) -> None:
    with contextlib.suppress(TaskError):
        async for event in handle.events():
            if isinstance(event, ApprovalEvent) and event.approval in (await handle.describe()).approvals:
                common.report_approvals(handle, [event.approval])
    task = await handle.describe()
    whose = f" of the schedule {task.session_id}" if task.channel == "schedule" else ""
    common.report(f"Task {task.id}{whose} {task.state}: {one_line(task.answer or task.error or 'no answer', 200)}")
