"""A burst goes through a few at a time."""

import asyncio

from umwelten.api.common import turnstile


async def test_those_that_are_stuck_give_up_their_places_once(monkeypatch):
    monkeypatch.setattr(turnstile, "PLACE_SECONDS", 0.01)
    gate, leave, inside = turnstile.Turnstile(), asyncio.Event(), asyncio.Queue()

    async def enter(number):
        async with gate.passing():
            inside.put_nowait(number)
            await leave.wait()

    async with asyncio.TaskGroup() as group:
        for number in range(10):
            group.create_task(enter(number))
        assert [await inside.get() for _ in range(10)] == [*range(10)]
        leave.set()

    leave.clear()
    async with asyncio.TaskGroup() as group:
        for number in range(10):
            group.create_task(enter(number))
        await asyncio.sleep(0)
        assert inside.qsize() == turnstile.AT_ONCE
        leave.set()
