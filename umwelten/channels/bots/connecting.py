"""Getting an Outlet: the running bot's, or else one for the occasion, from the Habitat's settings."""

import asyncio
import contextlib
import importlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from types import ModuleType
from typing import Any, TypeVar

from umwelten.channels.bots.outlet import Outlet
from umwelten.channels.bots.telling import Disowned
from umwelten.habitat.chats import PLATFORMS
from umwelten.habitat.host import HabitatHost
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import masking
from umwelten.infra.errors import ConfigError
from umwelten.infra.threads import in_thread

T = TypeVar("T")


@dataclass(frozen=True)
class Access:
    token: str = field(repr=False)
    base_url: str


@dataclass(frozen=True)
class _Lent:
    outlet: Outlet
    loop: asyncio.AbstractEventLoop
    users: set[asyncio.Task[Any]]


_lent: dict[tuple[HabitatHost, str], _Lent] = {}


def access_to(name: str, directory: WorkDirectory, token: str | None = None) -> Access:
    """The token is masked from here on. This blocks."""
    platform = PLATFORMS[name]
    # As it may be pasted: with spaces, in quotes, or with the word that goes before it in a URL or a header.
    token = (token or directory.secret(platform.token_variable) or "").strip().strip("\"'")
    token = re.sub(r"^(Bot +|bot(?=[0-9]+:))", "", token)
    if not token:
        raise ConfigError(
            f"The {platform.title} bot needs its token, from {platform.token_source}: "
            f"run `umwelten habitat secrets set {platform.token_variable}`, set that variable, or pass --token"
        )
    masking.learn({platform.token_variable: token})
    if not re.fullmatch(platform.tokens, token, re.ASCII):
        raise ConfigError(f"That is not a {platform.title} bot's token; copy it again from {platform.token_source}")
    url = (directory.environ().get(platform.url_variable) or platform.base_url).strip().rstrip("/")
    if not re.fullmatch(r"https?://[^\s{}?#]+", url):
        raise ConfigError(f"{platform.url_variable} must be a URL such as {platform.base_url}")
    return Access(token, url)


async def module_of(platform: str, name: str) -> ModuleType:
    """On a thread, because importing aiogram takes seconds."""
    return await in_thread(lambda: importlib.import_module(f"umwelten.channels.{platform}.{name}"))


@contextlib.asynccontextmanager
async def lending(host: HabitatHost, platform: str, outlet: Outlet) -> AsyncIterator[None]:
    """Have this process's replies sent through a bot's Outlet, so that all share its rate limits."""
    lent = _lent[host, platform] = _Lent(outlet, asyncio.get_running_loop(), set())
    host.bots.add(platform)
    try:
        yield
    finally:
        host.bots.discard(platform)
        del _lent[host, platform]
        for user in lent.users:
            user.cancel()
        await asyncio.gather(*lent.users, return_exceptions=True)


async def with_outlet(host: HabitatHost, platform: str, work: Callable[[Outlet], Awaitable[T]]) -> T:
    if lent := _lent.get((host, platform)):
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_borrowing(lent, work), lent.loop))
    if not await in_thread(lambda: host.sends_to(platform)):
        raise Disowned
    access = await in_thread(lambda: access_to(platform, host.directory))
    outlet: Outlet = (await module_of(platform, "outlet")).new_outlet(access)
    async with contextlib.aclosing(outlet):
        await outlet.open()
        return await work(outlet)


async def _borrowing(lent: _Lent, work: Callable[[Outlet], Awaitable[T]]) -> T:
    if lent not in _lent.values():
        raise Disowned
    user = asyncio.current_task()
    assert user
    lent.users.add(user)
    try:
        return await work(lent.outlet)
    except asyncio.CancelledError:
        raise Disowned from None
    finally:
        lent.users.discard(user)
