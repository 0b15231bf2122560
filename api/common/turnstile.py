"""Letting a burst of requests through a few at a time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

AT_ONCE = 3
# One that is slow, such as for a download, keeps its place no longer than this.
PLACE_SECONDS = 0.5


class Turnstile:
    """Work that needs the processor ends no sooner for being done all at once, and then nobody is served early."""

    def __init__(self) -> None:
        self._places = asyncio.Semaphore(AT_ONCE)

    @contextlib.asynccontextmanager
    async def passing(self) -> AsyncIterator[None]:
        await self._places.acquire()
        with contextlib.ExitStack() as place:
            place.callback(self._places.release)
            place.callback(asyncio.get_running_loop().call_later(PLACE_SECONDS, place.close).cancel)
            yield
