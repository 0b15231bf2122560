"""How long a turn takes that asks 75 sub-agents in one step, beside one that asks a single sub-agent."""

import argparse
import asyncio
import json
import statistics
import sys
import time
from pathlib import Path

from benchmarks.bench import print_table, run, scratch_environment, start_temporal
from umwelten import Habitat
from umwelten.testing import Call, Request, ScriptedModel

MODEL_SECONDS = 5


def _script(request: Request) -> str | list[Call]:
    """Only the sub-agents wait. A parent that waited too would flatter the ratio."""
    if "habitat agent for" in request.system:
        time.sleep(MODEL_SECONDS)
        return "All is well."
    if request.results:
        return str(request.results.count("All is well."))
    return [Call("agent_ask", {"agentId": f"agent-{n}", "message": "Status?"}) for n in range(int(request.prompt))]


async def _measure(work: Path, agents: int, runs: int) -> None:
    habitat = await Habitat.create(work, model="vllm:model")

    async def seconds_for(count: int) -> float:
        chat, began = await habitat.create_interaction(), time.perf_counter()
        assert (await chat.chat(str(count))).content == str(count), "some sub-agent did not answer"
        return time.perf_counter() - began

    await seconds_for(1)  # the worker's start is not counted
    pairs = [(await seconds_for(1), await seconds_for(agents)) for _ in range(runs)]
    one = statistics.median(each[0] for each in pairs)
    many = [each[1] for each in pairs]
    rows = [["1", f"{one:.1f}", f"{max(each[0] for each in pairs):.1f}", "1"]]
    rows.append(
        [str(agents), f"{statistics.median(many):.1f}", f"{max(many):.1f}", f"{statistics.median(many) / one:.2f}"]
    )
    print_table([["Sub-agents", "p50 s", "Worst s", "Ratio of p50"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--agents", type=int, default=75)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.measure:
        return asyncio.run(_measure(given.measure, given.agents, given.runs))
    with scratch_environment() as environment, ScriptedModel(_script).serve() as url:
        work = Path(environment["HOME"]) / "work"
        for number in range(given.agents):
            (project := work / f"agents/agent-{number}/repo").mkdir(parents=True)
            (project / "README.md").write_text(f"Project {number}. " * 200)
        (work / "config.json").write_text(json.dumps({"agents": [{"id": f"agent-{n}"} for n in range(given.agents)]}))
        start_temporal(environment)
        command = [sys.executable, "-m", "benchmarks.agents", "--measure", str(work), *sys.argv[1:]]
        return print(run(environment | {"VLLM_BASE_URL": url}, *command))


if __name__ == "__main__":
    main()
