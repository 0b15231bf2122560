"""Waiting for a condition, rather than for a time."""

import asyncio
import inspect
import time

SECONDS = 60


def until(condition, what="the condition", seconds=SECONDS):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)
    return value


async def eventually(condition, what="the condition"):
    deadline = time.monotonic() + SECONDS
    while True:
        value = condition()
        if value := (await value if inspect.isawaitable(value) else value):
            return value
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        await asyncio.sleep(0.02)
