"""How long `agent_logs` takes on a large log, beside reading that log once, and how much memory it adds."""

import argparse
import json
import resource
import statistics
import sys
import time
from pathlib import Path

from benchmarks.bench import print_table, run, scratch_environment

CASES = {
    "The last 50 lines": {},
    "The last 50 with `ERROR`, which one line in 100 has": {"filter": "ERROR"},
    "A filter that nothing matches": {"filter": "ABSENT"},
}


def _write_log(path: Path, megabytes: int) -> None:
    lines = (
        json.dumps({"level": "INFO" if number % 100 else "ERROR", "n": number, "message": "fetched a page " * 5})
        for number in range(8000)
    )
    block = "".join(f"{line}\n" for line in lines).encode()
    with path.open("wb") as file:
        while file.tell() < megabytes * 2**20:
            file.write(block)


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def _measure(work: Path, runs: int) -> None:
    """In a process that has done nothing else, whose peak memory therefore says something."""
    from umwelten.habitat.tools.agent_runner import agent_runner_tools
    from umwelten.habitat.work_directory import WorkDirectory

    directory = WorkDirectory.locate(work, None, "HABITAT", "")
    agent_logs = next(each for each in agent_runner_tools(directory) if each.name == "agent_logs")

    def read_whole() -> None:
        with (work / "p/app.log").open("rb", buffering=0) as file:
            block = bytearray(2**20)
            while file.readinto(block):
                pass

    def median_seconds(action: object) -> float:
        assert callable(action)
        taken = []
        for _ in range(runs):
            began = time.perf_counter()
            action()
            taken.append(time.perf_counter() - began)
        return statistics.median(taken)

    before, reading = _peak_megabytes(), median_seconds(read_whole)
    rows = [["Reading it once, and doing nothing with it", f"{reading * 1000:.1f}", "1", ""]]
    for case, options in CASES.items():
        assert len(agent_logs(None, "p", **options)["lines"]) == (0 if "nothing" in case else 50)
        seconds = median_seconds(lambda options=options: agent_logs(None, "p", **options))
        rows.append([case, f"{seconds * 1000:.1f}", f"{seconds / reading:.3f}", f"{_peak_megabytes() - before:.1f}"])
    print_table([["A log in the page cache", "ms", "Ratio", "Added peak MB"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1024)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        return _measure(given.measure, given.runs)
    with scratch_environment() as environment:
        work = Path(environment["HOME"])
        (work / "p").mkdir()
        agent = {"id": "p", "projectPath": "p", "logPatterns": [{"pattern": "*.log", "format": "jsonl"}]}
        (work / "config.json").write_text(json.dumps({"agents": [agent]}))
        _write_log(work / "p/app.log", given.megabytes)
        command = [sys.executable, "-m", "benchmarks.logs", "--measure", str(work), "--runs", str(given.runs)]
        return print(run(environment, *command))


if __name__ == "__main__":
    main()
