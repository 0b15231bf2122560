"""Keeping a worker running, and no longer than it is wanted."""

import asyncio
import sys

from umwelten.infra.temporal_client import connect
from umwelten.workers.running import RunningWorker, new_worker
from umwelten.workflows.dispatch import Dispatch


async def test_a_worker_that_is_stopped_while_it_reconnects_is_not_replaced():
    clients, reconnecting, is_back = [], asyncio.Event(), asyncio.Event()

    class LosesItsNamespace:
        def __init__(self, client):
            clients.append(client)

        async def run(self):
            raise RuntimeError("namespace not found")

    async def reconnect():
        reconnecting.set()
        await is_back.wait()
        return "second"

    worker = RunningWorker("first", LosesItsNamespace, reconnect)
    await reconnecting.wait()
    await worker.stop()
    is_back.set()
    await worker._running

    assert clients == ["first"]


async def test_the_program_keeps_its_breakpoint_hook(engine, monkeypatch):
    monkeypatch.setattr(sys, "breakpointhook", print)

    new_worker(await connect(), "unused", [Dispatch], [])

    assert sys.breakpointhook is print
