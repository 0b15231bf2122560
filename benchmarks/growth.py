"""How the standard turn's time and memory grow with the conversation, beside those of making its requests alone."""

import argparse
import asyncio
import json
import os
import statistics
import sys
import time
import tracemalloc
from collections import defaultdict
from typing import Any

import aiohttp

from benchmarks.bench import instant_model, print_table, run, scratch_environment
from benchmarks.contestants import ours
from benchmarks.turn_rules import MODEL, PROMPT, Turn, earlier_messages, expected_answer

SIZES = (1_000, 10_000)
OURS, BARE = "Umwelten, direct", "The requests alone"


def bare(session: aiohttp.ClientSession, earlier: list[tuple[str, str]]) -> Turn:
    """The least that a program can do: read the conversation as JSON, and post it five times."""
    saved = json.dumps([{"role": role, "content": text} for role, text in [*earlier, ("user", PROMPT)]])

    async def turn() -> str:
        messages: list[dict[str, Any]] = json.loads(saved)
        while True:
            body = {"model": MODEL, "messages": messages}
            async with session.post(f"{os.environ['VLLM_BASE_URL']}/chat/completions", json=body) as response:
                messages.append(reply := (await response.json())["choices"][0]["message"])
            if "tool_calls" not in reply:
                return str(reply["content"])
            [call] = reply["tool_calls"]
            total = sum(json.loads(call["function"]["arguments"]).values())
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": str(total)})

    return turn


async def measure(turns: int) -> None:
    milliseconds, megabytes = defaultdict(list), {}
    async with ours.contestant("vllm") as prepare, aiohttp.ClientSession() as session:
        await (await prepare([]))()
        for number in range(turns + 1):
            for size in SIZES:
                earlier = earlier_messages(size)
                for name, turn in ((OURS, await prepare(earlier)), (BARE, bare(session, earlier))):
                    if is_traced := number == turns:
                        tracemalloc.start()  # and never stopped, which can crash a process that has native threads
                        tracemalloc.reset_peak()
                    before = tracemalloc.get_traced_memory()[0]
                    begun = time.perf_counter()
                    if (answer := await turn()) != expected_answer(size):
                        sys.exit(f"{name} answered {answer!r}")
                    if is_traced:
                        megabytes[name, size] = (tracemalloc.get_traced_memory()[1] - before) / 1e6
                    else:
                        milliseconds[name, size].append((time.perf_counter() - begun) * 1000)
                    await ours.settle()
    rows = [["By earlier messages", *(f"{size:,}" for size in SIZES), "Growth"]]
    p50 = {key: statistics.median(values) for key, values in milliseconds.items()}
    for unit, cells in (("p50 in ms", p50), ("peak MB", megabytes)):
        for name in (OURS, BARE):
            small, large = (cells[name, size] for size in SIZES)
            rows.append([f"{name}, {unit}", f"{small:.1f}", f"{large:.1f}", f"{large / small:.1f}"])
    print_table(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=7)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return asyncio.run(measure(options.turns))
    with scratch_environment() as environment, instant_model(environment) as url:
        again = (sys.executable, "-m", "benchmarks.growth", "--inside", f"--turns={options.turns}")
        return print(run(environment | {"VLLM_BASE_URL": url}, *again), end="")


if __name__ == "__main__":
    main()
