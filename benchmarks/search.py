"""Searching generated history beside ripgrep on the same files, and what indexing it takes at two sizes."""

import argparse
import functools
import json
import resource
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment
from benchmarks.generated_history import RARE_PATH, write_history

# Ours, and the nearest that ripgrep can be asked. It cannot look for several words, so it gets the rarest.
QUERIES = {
    "A word that is nowhere": ("zyzzyva", "zyzzyva"),
    "A rare word": ("quokka", "quokka"),
    "A path": (RARE_PATH, RARE_PATH),
    "Two words": ("auth bug", "auth"),
    "A sentence": ("that time we fixed the auth bug", "auth"),
    "A word that nearly every session has": ("function", "function"),
}


def _seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def _command(*command: str) -> None:
    if subprocess.run(command, stdout=subprocess.PIPE).returncode > 1:
        sys.exit(f"{command[0]} failed")


def _index() -> None:
    """In a process that has done nothing else, whose peak memory therefore says something."""
    from umwelten import History

    seconds = _seconds(lambda: History().sessions(limit=1))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps([seconds, peak]))


def _query(runs: int) -> None:
    from umwelten import History

    history, projects, rows = History(), Path.home() / ".claude" / "projects", []
    growing = sorted(projects.glob("*/*.jsonl"), key=lambda each: each.stat().st_size)[-50]
    first_line = growing.read_text().partition("\n")[0]

    def grow() -> None:
        with growing.open("a") as file:
            file.write(f"{first_line}\n")

    cases = [(name, *each, False) for name, each in QUERIES.items()]
    cases.append(
        (f"A rare word, after a session of {growing.stat().st_size / 1e6:.1f} MB has grown", "quokka", "quokka", True)
    )
    for name, ours, theirs, grows in cases:
        contestants = (
            functools.partial(
                _command, "rg", "--ignore-case", "--fixed-strings", "--max-count=5", theirs, str(projects)
            ),
            functools.partial(history.search, ours),
            functools.partial(_command, UMWELTEN, "search", "--no-tui", "--json", ours),
        )
        times: list[list[float]] = [[], [], []]
        for _ in range(runs + 1):
            for taken, contestant in zip(times, contestants, strict=True):
                if grows:
                    grow()
                taken.append(_seconds(contestant))
        ripgrep, query, command = (statistics.median(each[1:]) for each in times)
        figures = [
            f"{ripgrep * 1000:.0f}",
            f"{query * 1000:.0f}",
            f"**{query / ripgrep:.2f}**",
            f"{command * 1000:.0f}",
        ]
        rows.append([name, str(len(history.search(ours))), *figures, f"{command / ripgrep:.2f}"])
    print_table([["p50 in ms", "Hits", "ripgrep", "Warm query", "Ratio", "Whole command", "Ratio"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--sessions", type=int, default=5000)
    parser.add_argument("--runs", type=int, default=9)
    parser.add_argument("--part", choices=["index", "query"], help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.part:
        return _index() if options.part == "index" else _query(options.runs)
    if not shutil.which("rg"):
        sys.exit("This needs ripgrep on PATH")
    rows, part = [], (sys.executable, "-m", __spec__.name, "--runs", str(options.runs), "--part")
    for share in (10, 1):
        with scratch_environment() as environment:
            home, megabytes, sessions = Path(environment["HOME"]), options.megabytes / share, options.sessions // share
            with ProcessPoolExecutor(1) as pool:  # a child's peak memory begins at its parent's
                pool.submit(write_history, home, sessions, round(megabytes * 1e6)).result()
            seconds, peak = json.loads(run(environment, *part, "index"))
            size = sum(each.stat().st_size for each in home.glob(".umwelten/history/*.db*")) / 1e6
            figures = [f"{seconds:.1f}", f"{seconds / megabytes * 1000:.0f}", f"{peak:.0f}", f"{size:.0f}"]
            rows.append([f"{megabytes:,.0f} MB in {sessions:,} sessions", *figures])
            if share == 1:
                print(run(environment, *part, "query"))
    return print_table([["First indexing", "Seconds", "Seconds a GB", "Peak MB", "Index MB"], *rows])


if __name__ == "__main__":
    main()
