"""`umwelten worker`."""

import asyncio
import contextlib
import signal

from umwelten.cli import common
from umwelten.cli.habitat import open_habitat
from umwelten.core.errors import TaskError
from umwelten.core.events import ApprovalEvent
from umwelten.core.handle import TaskHandle
from umwelten.habitat.habitat import Habitat
from umwelten.infra.errors import one_line

LOOK_SECONDS = 0.2

commands = common.command_group()


@commands.command()
def worker(
    work_dir: common.WorkDir = None,
    provider: common.ProviderName = None,
    model: common.ModelName = None,
    sessions_dir: common.SessionsDir = None,
    env_prefix: common.EnvPrefix = "HABITAT",
) -> None:
    """Fire a Habitat's schedules, and take over any Task whose process has died, until stopped.

    Ctrl-C or SIGTERM lets running steps finish first.
    """

    async def work() -> None:
        await _work(await open_habitat(work_dir, provider, model, sessions_dir, env_prefix, False))

    asyncio.run(work())


async def _work(habitat: Habitat) -> None:
    await habitat.serve()
    host, stopping = habitat._host, asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    common.report(f"Working for {habitat.work_dir}. Ctrl-C stops.")
    reporting: set[asyncio.Task[None]] = set()
    while not stopping.is_set():
        while news := host.adopted or host.fired:
            reporting.add(outcome := asyncio.create_task(_report_outcome(TaskHandle(host, news.popleft()))))
            outcome.add_done_callback(reporting.discard)
        await asyncio.sleep(LOOK_SECONDS)


async def _report_outcome(handle: TaskHandle) -> None:
    with contextlib.suppress(TaskError):
        async for event in handle.events():
            if isinstance(event, ApprovalEvent) and event.approval in (await handle.describe()).approvals:
                common.report_approvals(handle, [event.approval])
    task = await handle.describe()
    whose = f" of the schedule {task.session_id}" if task.channel == "schedule" else ""
    common.report(f"Task {task.id}{whose} {task.state}: {one_line(task.answer or task.error or 'no answer', 200)}")
