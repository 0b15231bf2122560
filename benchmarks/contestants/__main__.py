"""A contestant's process: `MODULE [ARGUMENT]`. For each size on stdin it takes a turn and prints the seconds."""

import asyncio
import gc
import importlib
import sys
import time

from benchmarks.turn_rules import earlier_messages, expected_answer

MAX_SECONDS = 60


async def serve(module: str, *arguments: str) -> None:
    async with importlib.import_module(f"benchmarks.contestants.{module}").contestant(*arguments) as prepare:
        while line := await asyncio.to_thread(sys.stdin.readline):
            turn = await prepare(earlier_messages(int(line)))
            gc.collect(1)  # what the preparation left behind is not the turn's
            started = time.perf_counter()
            answer = await asyncio.wait_for(turn(), MAX_SECONDS)
            seconds = time.perf_counter() - started
            if answer != expected_answer(int(line)):
                sys.exit(f"{module} answered {answer!r}")
            print(seconds, flush=True)


asyncio.run(serve(*sys.argv[1:]))
