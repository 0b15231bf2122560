"""How long 100 streams at once take through a Habitat's server, beside the same streams straight from the model."""

import argparse
import asyncio
import json
import socket
import statistics
import sys
import time
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import aiohttp
import psutil

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment, start_temporal, started
from benchmarks.paced_model import tokens

PEER = "The model alone"
SETTLE_SECONDS = 10


@dataclass(frozen=True)
class Surface:
    path: str
    body: Callable[[str, str], object]
    """From the prompt and a new id."""
    text: Callable[[Any], str]
    """What one event adds to the answer."""


def _rpc(method: str, message: object) -> object:
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"message": message}}


def _chunk_text(event: Any) -> str:
    return str(event["result"].get("artifactUpdate", {}).get("artifact", {}).get("parts", [{}])[0].get("text", ""))


def _status_text(event: Any) -> str:
    status = event["result"].get("status", {})
    return (
        str(status["message"]["parts"][0]["text"]) if status.get("state") == "working" and "message" in status else ""
    )


_OPENAI = Surface(
    "/v1/chat/completions",
    lambda prompt, _: {"model": "habitat", "stream": True, "messages": [{"role": "user", "content": prompt}]},
    lambda event: event["choices"][0]["delta"].get("content") or "",
)
SURFACES = {
    PEER: _OPENAI,
    "A2A 1.0": Surface(
        "/a2a",
        lambda prompt, id: _rpc(
            "SendStreamingMessage", {"messageId": id, "role": "ROLE_USER", "parts": [{"text": prompt}]}
        ),
        _chunk_text,
    ),
    "A2A 0.3": Surface(
        "/a2a",
        lambda prompt, id: _rpc(
            "message/stream", {"messageId": id, "role": "user", "parts": [{"kind": "text", "text": prompt}]}
        ),
        _status_text,
    ),
    "`/api/chat`": Surface(
        "/api/chat",
        lambda prompt, id: {"id": id, "messages": [{"role": "user", "content": prompt}]},
        lambda event: event["delta"] if event["type"] == "text-delta" else "",
    ),
    "`/v1/chat/completions`": _OPENAI,
}


async def _all_at_once(url: str, surface: Surface, streams: int, count: int) -> tuple[float, float]:
    """Seconds until the last stream has ended, and the median wait for a first token."""

    async def one() -> float:
        pieces, first = [], 0.0
        async with session.post(url + surface.path, json=surface.body(str(count), uuid.uuid4().hex)) as response:
            assert response.ok, await response.text()
            async for line in response.content:
                if line.startswith(b"data: {") and (piece := surface.text(json.loads(line[6:]))):
                    pieces.append(piece)
                    first = first or time.perf_counter() - began
        assert "".join(pieces).split() == "".join(tokens(count)).split(), "a token is missing or came twice"
        return first

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as session:
        began = time.perf_counter()
        firsts = await asyncio.gather(*(one() for _ in range(streams)))
        return time.perf_counter() - began, statistics.median(firsts)


def _wait_for(port: int) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with socket.socket() as line:
            if line.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)
    sys.exit("The server did not start")


def _megabytes_when_idle(pids: list[int]) -> list[str]:
    time.sleep(SETTLE_SECONDS)
    return [f"{psutil.Process(pid).memory_info().rss / 1e6:.0f}" for pid in pids]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--streams", type=int, default=100)
    parser.add_argument("--tokens", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    serve = (UMWELTEN, "habitat", "serve", "-p", "vllm", "-m", "model", "--port", str(port))
    with scratch_environment() as home, started(home, sys.executable, "-m", "benchmarks.paced_model") as model:
        assert model.stdout
        urls = dict.fromkeys(SURFACES, f"http://127.0.0.1:{port}") | {PEER: model.stdout.readline().strip()}
        start_temporal(home)
        temporal = json.loads(run(home, UMWELTEN, "status", "--json"))["temporal"]["pid"]
        with started(home | {"VLLM_BASE_URL": f"{urls[PEER]}/v1"}, *serve) as server:
            _wait_for(port)
            for name, surface in SURFACES.items():
                asyncio.run(_all_at_once(urls[name], surface, 1, 1))
            memory = [["Idle, after a turn on each route", *_megabytes_when_idle([server.pid, temporal])]]
            found: dict[str, list[tuple[float, float]]] = {name: [] for name in SURFACES}
            for _ in range(given.runs):
                for name, surface in SURFACES.items():
                    found[name].append(asyncio.run(_all_at_once(urls[name], surface, given.streams, given.tokens)))
            memory.append(["Idle, after all the runs", *_megabytes_when_idle([server.pid, temporal])])
    own = statistics.median(each[0] for each in found[PEER])
    rows = [["Route", "Last end, p50 in s", "Ratio", "Worst ratio", "First token, p50 in s"]]
    for name, runs in found.items():
        ends, firsts = zip(*runs, strict=True)
        figures = (statistics.median(ends), statistics.median(ends) / own, max(ends) / own, statistics.median(firsts))
        rows.append([name, *(f"{each:.2f}" for each in figures)])
    print_table(rows)
    print_table([["Resident MB", "The server", "Temporal"], *memory])


if __name__ == "__main__":
    main()
