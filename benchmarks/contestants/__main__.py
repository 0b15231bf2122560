"""A contestant's process: `MODULE [ARGUMENT…]`.

For each line `SIZE TURNS AT_ONCE` on stdin, it prints the seconds until the last answer, and until all work had ended.
"""

import asyncio
import gc
import importlib
import sys
import time
from collections.abc import Iterator

from benchmarks.turn_rules import Turn, earlier_messages, expected_answer

MAX_SECONDS = 60


async def take(turns: Iterator[Turn], size: int) -> None:
    for turn in turns:
        answer = await asyncio.wait_for(turn(), MAX_SECONDS)
        if answer != expected_answer(size):
            sys.exit(f"{sys.argv[1]} answered {answer!r}")


async def serve(name: str, *arguments: str) -> None:
    module = importlib.import_module(f"benchmarks.contestants.{name}")
    async with module.contestant(*arguments) as prepare:
        while line := await asyncio.to_thread(sys.stdin.readline):
            size, count, at_once = map(int, line.split())
            turns = iter([await prepare(earlier_messages(size)) for _ in range(count)])
            gc.collect(1)  # what the preparation left behind is not the turn's
            started = time.perf_counter()
            try:
                await asyncio.gather(*(take(turns, size) for _ in range(at_once)))
            except TimeoutError:
                print("inf inf", flush=True)
                continue
            answered = time.perf_counter() - started
            if hasattr(module, "settle"):
                await module.settle()
            print(answered, time.perf_counter() - started, flush=True)


asyncio.run(serve(*sys.argv[1:]))
