"""How long the command takes to start, beside the time that importing litellm takes."""

import argparse
import statistics
import sys
import time

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment

PEER = 'python -c "import litellm"'
COMMANDS = {PEER: [sys.executable, "-c", "import litellm"], "umwelten --help": [UMWELTEN, "--help"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10)
    runs = parser.parse_args().runs
    seconds: dict[str, list[float]] = {name: [] for name in COMMANDS}
    with scratch_environment() as environment:
        for _ in range(runs + 1):
            for name, command in COMMANDS.items():
                begun = time.perf_counter()
                run(environment, *command)
                seconds[name].append(time.perf_counter() - begun)
    p50 = {name: statistics.median(values[1:]) for name, values in seconds.items()}  # the first fills caches
    rows = [[f"`{name}`", f"{value * 1000:.0f}", f"{value / p50[PEER]:.3f}"] for name, value in p50.items()]
    print_table([["Command", "p50 in ms", "Ratio"], *rows])


if __name__ == "__main__":
    main()
