"""Running a bot: it is a worker of its Habitat, with one platform's messages coming in."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Coroutine
from typing import Any, Protocol

from umwelten.channels.bots.connecting import access_to, lending, module_of
from umwelten.channels.bots.desk import Desk
from umwelten.channels.bots.outlet import BadToken, Busy, NotSent, Outlet
from umwelten.habitat.chats import PLATFORMS
from umwelten.habitat.habitat import Habitat
from umwelten.habitat.routing import broken_routes
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, ServiceError, UmweltenError
from umwelten.infra.threads import in_thread

log = logging.getLogger(__name__)

NOTICE_SECONDS = 1


class Listener(Protocol):
    async def listen(self, ready: Callable[[str], None]) -> None:
        """Hand what arrives to the Desk, until canceled. `ready` is called once, with the bot's name."""


async def run_bot(
    habitat: Habitat,
    name: str,
    stopping: asyncio.Event,
    say: Callable[[str], None],
    *,
    token: str | None = None,
    guild: str | None = None,
) -> None:
    """Until `stopping` is set. Then the Habitat is closed, which lets answers that are nearly done go out."""
    platform, host = PLATFORMS[name], habitat._host
    access = await in_thread(lambda: access_to(name, host.directory, token))
    outlet: Outlet = (await module_of(name, "outlet")).new_outlet(access)
    desk = Desk(habitat, outlet, say)
    listener: Listener = (await module_of(name, "listener")).new_listener(desk, outlet, guild)

    await in_thread(lambda: _report_broken_routes(host.directory))

    def ready(bot: str) -> None:
        say(f"{habitat.name} answers on {platform.title} as {bot}. Ctrl-C stops.")
        listed = host.directory.config().bots
        if not any(each.startswith(name) for each in (*listed.operators, *listed.users, *listed.open_chats)):
            say("Nobody is paired yet. Write to the bot, and it gives you a code.")

    try:
        async with contextlib.aclosing(outlet):
            await outlet.open()
            async with lending(host, name, outlet):
                try:
                    await habitat.serve()
                    await _until(stopping, listener.listen(ready), _keep_noticing(desk, name))
                finally:
                    await habitat.close()
    except BadToken:
        raise ConfigError(
            f"{platform.title} does not know this token; copy it again from {platform.token_source}"
        ) from None
    except NotSent as error:
        problem = "cannot be reached" if isinstance(error, Busy) else "refuses the bot"
        raise ServiceError(f"{platform.title} at {access.base_url} {problem}: {error}") from None


def _report_broken_routes(directory: WorkDirectory) -> None:
    """The bot starts even so: it may owe answers, and the files are read anew for every message."""
    try:
        problems = broken_routes(directory)
    except ConfigError as error:
        problems = [str(error)]
    for problem in problems:
        log.warning("%s.", problem)


async def _until(stopping: asyncio.Event, *work: Coroutine[Any, Any, object]) -> None:
    """Raises what the first to fail has raised."""
    running = [asyncio.create_task(each) for each in (stopping.wait(), *work)]
    try:
        done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for each in running:
            each.cancel()
        await asyncio.wait(running)
    for each in done:
        each.result()


async def _keep_noticing(desk: Desk, platform: str) -> None:
    """Pairing is done in another process, and the store is how its news gets here."""
    while True:
        with contextlib.suppress(UmweltenError):
            await desk.notices.retry(platform)
            await desk.greet_the_newly_paired(platform)
        await asyncio.sleep(NOTICE_SECONDS)
