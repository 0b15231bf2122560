"""The standard turn, by Umwelten's two model paths and three peers, taking turns against one model and server."""

import argparse
import contextlib
import importlib.metadata
import statistics
import subprocess
import sys
import time
from collections import defaultdict

from benchmarks.bench import print_table, scratch_environment, start_temporal, started

OURS = {"Umwelten, direct": ["ours", "vllm"], "Umwelten, litellm": ["ours", "openai"]}
TEMPORAL_PEERS = {
    "Pydantic AI on Temporal": ["pydantic_ai_temporal"],
    "OpenAI Agents on Temporal": ["openai_agents_temporal"],
}
CONTESTANTS = OURS | TEMPORAL_PEERS | {"LangGraph on SQLite": ["langgraph_sqlite"]}
PACKAGES = ("temporalio", "litellm", "pydantic-ai-slim", "openai-agents", "langgraph")
WARM_UP_TURNS = 3
# So that the server's work after one contestant's turn does not fall into the next one's.
SETTLE_SECONDS = 0.15


def take_turn(name: str, process: subprocess.Popen[str], size: int) -> float:
    assert process.stdin and process.stdout
    time.sleep(SETTLE_SECONDS)
    print(size, file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"{name} stopped"))


def measure(sizes: list[int], turns: int) -> dict[tuple[str, int], list[float]]:
    seconds = defaultdict(list)
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(scratch_environment())
        model = stack.enter_context(started(environment, sys.executable, "-m", "benchmarks.instant_model"))
        assert model.stdout
        url = model.stdout.readline().strip()
        environment = environment | {"TEMPORAL_ADDRESS": start_temporal(environment), "VLLM_BASE_URL": url}
        environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        processes = {}
        for name, arguments in CONTESTANTS.items():
            own = environment | {"UMWELTEN_HOME": f"{environment['HOME']}/{arguments[-1]}"}
            processes[name] = stack.enter_context(
                started(own, sys.executable, "-m", "benchmarks.contestants", *arguments)
            )
            for _ in range(WARM_UP_TURNS):
                take_turn(name, processes[name], 0)
        names = list(processes)
        for size in sizes:
            for number in range(turns):
                first = number % len(names)  # each goes first as often as any other
                for name in names[first:] + names[:first]:
                    seconds[name, size].append(take_turn(name, processes[name], size))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 100, 1000], help="earlier messages")
    parser.add_argument("--turns", type=int, default=30, help="timed turns for each contestant and size")
    options = parser.parse_args()
    sizes, seconds = options.sizes, measure(options.sizes, options.turns)
    p50 = {key: statistics.median(values) for key, values in seconds.items()}
    rows = [["p50 in ms (and p90), by earlier messages", *map(str, sizes)]]
    for name in CONTESTANTS:
        p90 = {size: sorted(seconds[name, size])[(options.turns - 1) * 9 // 10] for size in sizes}
        rows.append([name, *(f"{p50[name, size] * 1000:.0f} ({p90[size] * 1000:.0f})" for size in sizes)])
    for title, peers in (("the faster Temporal peer", TEMPORAL_PEERS), ("LangGraph", ["LangGraph on SQLite"])):
        for name in OURS:
            ratios = (p50[name, size] / min(p50[peer, size] for peer in peers) for size in sizes)
            rows.append([f"{name} ÷ {title}", *(f"{ratio:.2f}" for ratio in ratios)])
    print_table(rows)
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES))


if __name__ == "__main__":
    main()
