"""A fleet under its cap, the time from waking to an answer beside a plain `serve`, and the memory of a habitat.

It needs a Docker engine that has the habitat image, and removes what it has made there.
"""

import argparse
import contextlib
import os
import re
import socket
import statistics
import subprocess
import sys
import time
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import docker
import httpx2
import psutil

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment
from umwelten.testing import ScriptedModel

POLL_SECONDS = 0.02


class Caller:
    def __init__(self, url: str, token: str | None = None) -> None:
        headers = {"authorization": f"Bearer {token}"} if token else {}
        self.http = httpx2.Client(base_url=url, headers=headers, timeout=None, trust_env=False, verify=False)

    def api(self, method: str, path: str, body: object = None) -> Any:
        return self.http.request(method, f"/api/{path}", json=body).raise_for_status().json()

    def rpc(self, place: str, method: str, **params: Any) -> Any:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return self.http.post(f"{place}/a2a", json=body).raise_for_status().json()["result"]

    def send(self, place: str, text: str, *, blocking: bool) -> Any:
        message = {"kind": "message", "role": "user", "messageId": str(uuid.uuid4()), "contextId": "benchmark"}
        message |= {"parts": [{"kind": "text", "text": text}]}
        return self.rpc(place, "message/send", message=message, configuration={"blocking": blocking})

    def ask(self, place: str, text: str) -> None:
        check(self.send(place, text, blocking=True), text)


def check(task: Any, text: str) -> None:
    if task["status"]["state"] != "completed" or task["status"]["message"]["parts"][0]["text"] != f"Heard {text}":
        sys.exit(f"A wrong outcome for {text}: {task['status']}")


@contextlib.contextmanager
def running_gaia(environment: dict[str, str]) -> Iterator[tuple[Caller, psutil.Process]]:
    log = Path(environment["HOME"], "gaia.log")
    with log.open("w") as errors:
        process = subprocess.Popen(
            [UMWELTEN, "habitat", "gaia", "--port", "0"], env=environment, cwd=log.parent, stderr=errors
        )
    while not (found := re.search(r"Serving .* at (\S+)", log.read_text())):
        if process.poll() is not None:
            sys.exit(log.read_text())
        time.sleep(0.1)
    gaia = Caller(found[1], run(environment, UMWELTEN, "token", "benchmark", "--operator", "-w", "gaia-data").strip())
    try:
        yield gaia, psutil.Process(process.pid)
    finally:
        for each in gaia.api("GET", "habitats")["habitats"]:
            gaia.api("DELETE", f"habitats/{each['id']}?deleteVolume=true")
        process.terminate()
        process.wait()


def plain_serve_seconds(environment: dict[str, str], text: str) -> float:
    """With a home of its own, so that its Temporal starts too, as a container's does."""
    own = environment | {"UMWELTEN_HOME": f"{environment['HOME']}/plain-home"}
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    caller, command = (
        Caller(f"http://127.0.0.1:{port}"),
        [UMWELTEN, "habitat", "serve", "-w", "plain", "--port", str(port)],
    )
    begun = time.perf_counter()
    with subprocess.Popen(command, env=own, cwd=own["HOME"], stderr=subprocess.DEVNULL) as process:
        while True:
            with contextlib.suppress(httpx2.ConnectError):
                caller.ask("", text)
                break
            time.sleep(POLL_SECONDS)
        seconds = time.perf_counter() - begun
        process.terminate()
    run(own, UMWELTEN, "down")
    return seconds


def wake_seconds(gaia: Caller, text: str) -> float:
    begun = time.perf_counter()
    gaia.ask("/api/habitats/solo", text)
    seconds = time.perf_counter() - begun
    gaia.api("POST", "habitats/solo/stop")
    return seconds


def awake_megabytes(gaia: Caller, engine: docker.APIClient) -> float:
    """What `docker stats` shows: all that the container uses but for inactive file cache."""
    gaia.ask("/api/habitats/solo", "memory")
    time.sleep(10)
    memory = engine.stats(gaia.api("GET", "habitats/solo")["container"], stream=False)["memory_stats"]
    gaia.api("POST", "habitats/solo/stop")
    return float(memory["usage"] - memory["stats"].get("total_inactive_file", memory["stats"]["inactive_file"])) / 2**20


def ask_all(gaia: Caller, engine: docker.APIClient, names: list[str], label: str) -> tuple[float, float, int]:
    """The slowest reply with a Task, the time until all have answered, and the most containers that ran at once."""

    def begin(name: str) -> tuple[Any, float]:
        sent = time.perf_counter()
        return gaia.send(f"/api/habitats/{name}", name, blocking=False), time.perf_counter() - sent

    begun, most = time.perf_counter(), 0
    with ThreadPoolExecutor(10) as pool:
        begins = dict(zip(names, pool.map(begin, names), strict=True))
    waiting = {name: task["id"] for name, (task, _) in begins.items()}
    while waiting:
        time.sleep(0.25)
        most = max(most, len(engine.containers(filters={"label": label})))
        name = next(iter(waiting))
        if (task := gaia.rpc(f"/api/habitats/{name}", "tasks/get", id=waiting[name]))["status"]["state"] not in (
            "submitted",
            "working",
        ):
            check(task, name)
            del waiting[name]
    return max(seconds for _, seconds in begins.values()), time.perf_counter() - begun, most


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--habitats", type=int, default=75)
    parser.add_argument("--awake", type=int, default=10)
    parser.add_argument("--runs", type=int, default=9)
    given, engine = parser.parse_args(), docker.from_env().api
    model = ScriptedModel(lambda request: f"Heard {request.prompt}")
    with scratch_environment() as environment, model.serve() as url:
        environment |= {name: value for name, value in os.environ.items() if name.startswith("DOCKER_")}
        environment |= {"VLLM_BASE_URL": url, "HABITAT_PROVIDER": "vllm", "HABITAT_MODEL": "model"}
        with running_gaia(environment | {"GAIA_MAX_AWAKE": str(given.awake)}) as (gaia, process):
            fleet_id = gaia.api("POST", "habitats", {"id": "solo"})["container"].split("-")[1]
            # In turns, and the first of each makes its folder.
            pairs = [
                (plain_serve_seconds(environment, str(n)), wake_seconds(gaia, str(n))) for n in range(given.runs + 1)
            ]
            print("Seconds of each pair:", ", ".join(f"{peer:.1f} and {ours:.1f}" for peer, ours in pairs[1:]))
            plain, woken = (statistics.median(each) for each in zip(*pairs[1:], strict=True))
            awake, alone = awake_megabytes(gaia, engine), process.memory_info().rss / 2**20
            names = [gaia.api("POST", "habitats", {"id": f"h{number}"})["id"] for number in range(given.habitats)]
            time.sleep(10)
            dormant = (process.memory_info().rss / 2**20 - alone) / given.habitats
            slowest, seconds, most = ask_all(gaia, engine, names, f"umwelten.fleet={fleet_id}")
            starts = sum(each.get("habitatId") in names for each in gaia.api("GET", "audit?n=10000")["entries"])
            after = process.memory_info().rss / 2**20
    rows = [
        ["A plain `serve`, from its start to an answer", f"{plain:.2f} s"],
        ["A dormant habitat, from the ask to the answer", f"{woken:.2f} s"],
        ["Ratio (the worst of any pair)", f"{woken / plain:.2f} ({max(ours / peer for peer, ours in pairs[1:]):.2f})"],
        [f"{given.habitats} new habitats asked at once: the slowest Task to be given", f"{slowest:.2f} s"],
        ["Until all had answered", f"{seconds:.0f} s"],
        ["Starts, and the most containers at once", f"{starts}, {most}"],
        ["An awake habitat's container", f"{awake:.0f} MB"],
        ["Gaia's growth for each dormant habitat", f"{dormant:.2f} MB"],
        ["Gaia with one habitat, and after all had answered", f"{alone:.0f} MB, {after:.0f} MB"],
    ]
    print_table([["Measure", "Value"], *rows])


if __name__ == "__main__":
    main()
