"""A suite on one slow model, beside Inspect AI: wall time and memory of the whole command, and how both grow."""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import time
import urllib.request
import uuid
from dataclasses import dataclass
from pathlib import Path

import psutil
from temporalio.client import Client

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment, started
from benchmarks.slow_model import SECONDS

AT_ONCE = 16
INSPECT = str(Path(__file__).parent.parent / ".venv-inspect" / "bin" / "inspect")
SUITE = "name: {name}\nmodels: [vllm:model]\nconcurrency: {at_once}\nscorers: [includes]\ncases: cases.jsonl\n"
TASK = """\
from inspect_ai import Task, task
from inspect_ai.dataset import json_dataset
from inspect_ai.scorer import includes
from inspect_ai.solver import generate

@task
def sums():
    return Task(dataset=json_dataset("cases.jsonl"), solver=generate(), scorer=includes())
"""


@dataclass(frozen=True)
class Measured:
    seconds: float
    megabytes: float
    temporal_megabytes: float = 0
    most_events: int = 0
    most_history_bytes: int = 0


def measure(environment: dict[str, str], cases: int, *command: str) -> tuple[float, float, str]:
    """From the start of the command to its exit. It has to ask for every case once, and so many at a time."""
    rows = ({"id": f"sum-{n}", "input": f"Add {n} and {n % 7}.", "target": str(n + n % 7)} for n in range(cases))
    Path(environment["HOME"], "cases.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    with Path(environment["HOME"], "printed").open("w+") as printed:
        began = time.perf_counter()
        process = subprocess.Popen(command, env=environment, cwd=environment["HOME"], stdout=printed, stderr=printed)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        printed.seek(0)
        text, counted = printed.read(), tally(environment["VLLM_BASE_URL"])
    if status or (counted["calls"], counted["most_at_once"]) != (cases, AT_ONCE):
        sys.exit(f"{command[0]} did not do the work ({counted}): {text[-2000:]}")
    return seconds, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10), text


def tally(url: str) -> dict[str, int]:
    body = json.dumps({"messages": [{"content": "tally"}]}).encode()
    with urllib.request.urlopen(f"{url}/chat/completions", body) as response:
        return dict(json.loads(json.load(response)["choices"][0]["message"]["content"]))


def ours(url: str, cases: int) -> Measured:
    """In a new home, so the command starts Temporal itself and has an empty cache."""
    with scratch_environment() as environment:
        environment["VLLM_BASE_URL"] = url
        Path(environment["HOME"], "suite.yaml").write_text(SUITE.format(name=uuid.uuid4().hex, at_once=AT_ONCE))
        seconds, megabytes, text = measure(environment, cases, UMWELTEN, "eval", "run", "suite.yaml")
        if f"{cases:,} of {cases:,}" not in text:
            sys.exit(f"Not every case passed: {text}")
        temporal = json.loads(run(environment, UMWELTEN, "status", "--json"))["temporal"]
        resident = psutil.Process(temporal["pid"]).memory_info().rss / 2**20
        return Measured(seconds, megabytes, resident, *asyncio.run(largest_history(temporal["address"])))


async def largest_history(address: str) -> tuple[int, int]:
    client = await Client.connect(address)
    runs = [client.get_workflow_handle(each.id, run_id=each.run_id) async for each in client.list_workflows()]
    found = [(await each.describe()).raw_info for each in runs]
    return max(each.history_length for each in found), max(each.history_size_bytes for each in found)


def theirs(url: str, cases: int) -> Measured:
    with scratch_environment() as environment:
        environment |= {"VLLM_BASE_URL": url, "LOCAL_BASE_URL": url, "LOCAL_API_KEY": "none"}
        Path(environment["HOME"], "sums.py").write_text(TASK)
        flags = ("--model", "openai-api/local/model", "--max-connections", str(AT_ONCE), "--display", "none")
        seconds, megabytes, _ = measure(environment, cases, INSPECT, "eval", "sums.py", *flags)
        [log] = Path(environment["HOME"], "logs").glob("*.eval")
        results = json.loads(run(environment, INSPECT, "log", "dump", "--header-only", str(log)))["results"]
        if (results["completed_samples"], results["scores"][0]["metrics"]["accuracy"]["value"]) != (cases, 1):
            sys.exit(f"Not every case passed in Inspect: {results}")
        return Measured(seconds, megabytes)


def row(cases: int, who: str, it: Measured) -> list[str]:
    times = [f"{it.seconds:.1f} s", f"{it.seconds / (cases * SECONDS / AT_ONCE):.2f}", f"{it.megabytes:.0f} MB"]
    temporal = [f"{it.temporal_megabytes:.0f} MB", f"{it.most_events:,} events, {it.most_history_bytes / 2**20:.1f} MB"]
    return [f"{cases:,}", who, *times, *(temporal if it.most_events else ["", ""])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000)
    parser.add_argument("--pairs", type=int, default=3, help="runs of each, in turn")
    parser.add_argument("--large", type=int, default=10_000, help="cases of one more run of ours, or 0 for none")
    options = parser.parse_args()
    rows = [["Cases", "Who", "Wall time", "Of the model's own", "Peak memory", "Temporal's", "Largest history"]]
    with (
        scratch_environment() as environment,
        started(environment, sys.executable, "-m", "benchmarks.slow_model") as model,
    ):
        assert model.stdout is not None
        url = model.stdout.readline().strip()
        pairs = [(ours(url, options.cases), theirs(url, options.cases)) for _ in range(options.pairs)]
        for who, runs in zip(("Umwelten", "Inspect AI"), zip(*pairs, strict=True), strict=True):
            rows.append(row(options.cases, who, sorted(runs, key=lambda each: each.seconds)[len(runs) // 2]))
        ratios = [one.seconds / other.seconds for one, other in pairs]
        print(f"{statistics.median(ratios):.2f} of Inspect AI's time ({min(ratios):.2f} to {max(ratios):.2f})")
        if options.large:
            rows.append(row(options.large, "Umwelten", ours(url, options.large)))
    print_table(rows)


if __name__ == "__main__":
    main()
