"""`umwelten worker`."""

import asyncio
import signal

from umwelten.cli.common import DEFAULT_WORK_DIR, EnvPrefix, SessionsDir, WorkDir, command_group, report
from umwelten.core.engine import default_engine
from umwelten.core.handle import TaskHandle
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread

LOOK_SECONDS = 0.2

commands = command_group()


@commands.command()
def worker(work_dir: WorkDir = None, sessions_dir: SessionsDir = None, env_prefix: EnvPrefix = "HABITAT") -> None:
    """Run a Habitat's Tasks until stopped, taking over any whose process has died.

    Ctrl-C or SIGTERM lets running steps finish first.
    """
    asyncio.run(_work(WorkDirectory.locate(work_dir, sessions_dir, env_prefix, DEFAULT_WORK_DIR)))


async def _work(directory: WorkDirectory) -> None:
    directory.prepare(onboard=True)
    host = await HabitatHost.open(directory)
    await in_thread(host.own_tools)  # so that a broken one is reported now
    host.adopts_all = True
    await (await default_engine()).serve(host)

    stopping = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopping.set)
    report(f"Working for {directory.root}. Ctrl-C stops.")
    reporting: set[asyncio.Task[None]] = set()
    while not stopping.is_set():
        while host.adopted:
            reporting.add(outcome := asyncio.create_task(_report_outcome(TaskHandle(host, host.adopted.popleft()))))
            outcome.add_done_callback(reporting.discard)
        await asyncio.sleep(LOOK_SECONDS)


async def _report_outcome(handle: TaskHandle) -> None:
    await handle.wait()
    task = await handle.describe()
    report(f"Task {task.id} {task.state}: {one_line(task.answer or task.error or 'no answer', 200)}")
