"""How long a turn stands still when its process is killed during a model call and another is started at once."""

import argparse
import contextlib
import json
import queue
import statistics
import threading
import time

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment, start_temporal, started
from umwelten.testing import Request, ScriptedModel

WAIT_SECONDS = 60


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    asked: queue.Queue[tuple[float, threading.Event]] = queue.Queue()

    def script(_: Request) -> str:
        asked.put((time.perf_counter(), may_answer := threading.Event()))
        may_answer.wait(WAIT_SECONDS)
        return "Done."

    cases = ("`umwelten habitat`, replaced by `umwelten worker`", "`umwelten worker`, replaced by another")
    seconds: dict[str, list[float]] = {case: [] for case in cases}
    with scratch_environment() as environment, ScriptedModel(script).serve() as url:
        environment |= {"VLLM_BASE_URL": url}
        start_temporal(environment)
        for _ in range(runs):
            with contextlib.ExitStack() as stack:
                process = stack.enter_context(started(environment, UMWELTEN, "habitat", "-m", "vllm:model", "Go."))
                _, may_answer = asked.get(timeout=WAIT_SECONDS)
                for case in cases:
                    process.kill()
                    killed = time.perf_counter()
                    process = stack.enter_context(started(environment, UMWELTEN, "worker"))
                    asked_again, may_answer = asked.get(timeout=WAIT_SECONDS)
                    seconds[case].append(asked_again - killed)
                may_answer.set()
                task_id = json.loads(run(environment, UMWELTEN, "tasks", "list", "--json"))[0]["id"]
                run(environment, UMWELTEN, "tasks", "wait", task_id)
    rows = [[case, f"{statistics.median(values):.1f}", f"{max(values):.1f}"] for case, values in seconds.items()]
    print_table([["Seconds from the kill to the repeated request", "p50", "Worst"], *rows])


if __name__ == "__main__":
    main()
