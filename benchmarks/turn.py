"""The standard turn, by Umwelten's two model paths and three peers: how long one takes, and how many go in a second."""

import argparse
import importlib.metadata
import math
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterable

from benchmarks.bench import print_table
from benchmarks.ring import CONTESTANTS, DIRECT, LANGGRAPH, OURS, TEMPORAL_PEERS, Contestant, in_rotation, ring

PACKAGES = ("temporalio", "litellm", "pydantic-ai-slim", "openai-agents", "langgraph")
AT_ONCE = 32
TURNS_A_RATE = 64
UNTIL_ENDED = "Umwelten, direct, until its workflow has ended"

Cells = dict[tuple[str, int], list[float]]


def measure_times(contestants: list[Contestant], sizes: list[int], turns: int) -> Cells:
    cells = defaultdict(list)
    for size in sizes:
        for each in in_rotation(contestants, turns):
            seconds = each.take(size)
            cells[each.name, size].append(seconds.answered * 1000)
            if each.name == DIRECT:
                cells[UNTIL_ENDED, size].append(seconds.ended * 1000)
    return cells


def measure_rates(contestants: list[Contestant], sizes: list[int], runs: int) -> Cells:
    """A contestant that stalls is ended, or its backlog would slow the others."""
    cells = defaultdict(list)
    for size in sizes:
        for each in in_rotation(contestants, runs):
            seconds = each.take(size, TURNS_A_RATE, AT_ONCE).ended if each.process.poll() is None else math.inf
            cells[each.name, size].append(TURNS_A_RATE / seconds)
            if seconds == math.inf:
                each.process.kill()
    return cells


def ratio_rows(cells: Cells, sizes: list[int], best: Callable[[Iterable[float]], float]) -> list[list[str]]:
    p50 = {key: statistics.median(values) for key, values in cells.items()}
    rows = []
    for title, peers in (("the faster Temporal peer", TEMPORAL_PEERS), ("LangGraph", [LANGGRAPH])):
        theirs = {size: best(p50[peer, size] for peer in peers) for size in sizes}
        for name in OURS:
            ratios = (f"{p50[name, size] / theirs[size]:.2f}" if theirs[size] else "" for size in sizes)
            rows.append([f"{name} ÷ {title}", *ratios])
    return rows


def print_times(cells: Cells, sizes: list[int]) -> None:
    def cell(values: list[float]) -> str:
        return f"{statistics.median(values):.0f} ({sorted(values)[(len(values) - 1) * 9 // 10]:.0f})"

    rows = [[name, *(cell(cells[name, size]) for size in sizes)] for name in (*CONTESTANTS, UNTIL_ENDED)]
    print_table([["p50 in ms (and p90), by earlier messages", *map(str, sizes)], *rows, *ratio_rows(cells, sizes, min)])


def print_rates(cells: Cells, sizes: list[int]) -> None:
    def cell(values: list[float]) -> str:
        return f"{rate:.1f}" if (rate := statistics.median(values)) else "stalls"

    rows = [[name, *(cell(cells[name, size]) for size in sizes)] for name in CONTESTANTS]
    print_table([[f"Turns a second, {AT_ONCE} at once", *map(str, sizes)], *rows, *ratio_rows(cells, sizes, max)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=[0, 100, 1000], help="earlier messages")
    parser.add_argument("--turns", type=int, default=20, help="timed turns for each contestant and size")
    parser.add_argument("--rates", type=int, default=3, help="runs for each rate; above 100 messages there is one")
    options = parser.parse_args()
    sizes = sorted(options.sizes)
    with ring() as contestants:
        if options.turns:
            print_times(measure_times(contestants, sizes, options.turns), sizes)
        if options.rates:
            cells = measure_rates(contestants, [size for size in sizes if size <= 100], options.rates)
            print_rates(cells | measure_rates(contestants, [size for size in sizes if size > 100], 1), sizes)
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in PACKAGES))


if __name__ == "__main__":
    main()
