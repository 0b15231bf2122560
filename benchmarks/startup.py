"""How long the command takes to start, and to take one turn, beside the time that importing litellm takes."""

import argparse
import statistics
import sys
import time
from pathlib import Path

from benchmarks.bench import UMWELTEN, instant_model, print_table, run, scratch_environment, start_temporal
from benchmarks.turn_rules import MODEL, PROMPT, expected_answer

PEER = 'python -c "import litellm"'
TURN = "umwelten habitat PROMPT"
COMMANDS = {
    PEER: [sys.executable, "-c", "import litellm"],
    "umwelten --help": [UMWELTEN, "--help"],
    TURN: [UMWELTEN, "habitat", "-w", "habitat", "-m", f"vllm:{MODEL}", PROMPT],
}
ADD = {
    "TOOL.md": "---\ndescription: Add two numbers.\neffect: read\n---\n",
    "handler.py": "def handler(a: int, b: int) -> int:\n    return a + b\n",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=7)
    runs = parser.parse_args().runs
    seconds: dict[str, list[float]] = {name: [] for name in COMMANDS}
    with scratch_environment() as environment, instant_model(environment) as url:
        environment["VLLM_BASE_URL"] = url
        start_temporal(environment)
        folder = Path(environment["HOME"], "habitat/tools/add")
        folder.mkdir(parents=True)
        for name, text in ADD.items():
            (folder / name).write_text(text)
        for _ in range(runs + 1):
            for name, command in COMMANDS.items():
                begun = time.perf_counter()
                printed = run(environment, *command)
                seconds[name].append(time.perf_counter() - begun)
                if name == TURN and printed.strip() != expected_answer(0):
                    sys.exit(f"The turn answered {printed!r}")
    p50 = {name: statistics.median(values[1:]) for name, values in seconds.items()}  # the first fills caches
    rows = [[f"`{name}`", f"{value * 1000:.0f}", f"{value / p50[PEER]:.3f}"] for name, value in p50.items()]
    print_table([["Command", "p50 in ms", "Ratio"], *rows])


if __name__ == "__main__":
    main()
