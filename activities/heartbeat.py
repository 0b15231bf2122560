"""Telling Temporal that an activity is alive while it waits."""

import asyncio
from collections.abc import Awaitable
from typing import TypeVar

from temporalio import activity

from umwelten.activities.policies import HEARTBEAT_SECONDS

T = TypeVar("T")


async def heartbeating(work: Awaitable[T]) -> T:
    async def beat() -> None:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        return await work
    finally:
        beating.cancel()
