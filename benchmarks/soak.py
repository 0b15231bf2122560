"""Whether a server's memory, open files and threads stay flat over many turns."""

import argparse
import asyncio
import contextlib
import json
import socket
import sys
import time
from pathlib import Path
from typing import Any

import aiohttp
import psutil
from aiohttp import web

from benchmarks.bench import UMWELTEN, print_table, scratch_environment, start_temporal, started
from benchmarks.instant_model import response_with, serve
from umwelten.infra.services import recorded_process

AT_ONCE = 8
TURNS_A_SESSION = 10
SAMPLES = 10


async def complete(request: web.Request) -> web.Response:
    """Calls one tool, and then says its prompt back."""
    body = await request.json()
    if body["messages"][-1]["role"] == "tool":
        return response_with({"role": "assistant", "content": body["messages"][-3]["content"]}, body)
    function = {"name": "current_time", "arguments": "{}"}
    call = {"index": 0, "id": f"call_{len(body['messages'])}", "type": "function", "function": function}
    return response_with({"role": "assistant", "content": None, "tool_calls": [call]}, body)


def request_for(number: int) -> tuple[str, dict[str, Any]]:
    """Conversations take turns between A2A and the chat stream."""
    session, text = number // TURNS_A_SESSION, f"turn-{number}-said"
    if session % 2:
        return "/api/chat", {"id": f"s{session}", "messages": [{"id": text, "role": "user", "content": text}]}
    message = {"messageId": text, "contextId": f"s{session}", "role": "ROLE_USER", "parts": [{"text": text}]}
    configuration = {"historyLength": 0}
    params = {"message": message, "configuration": configuration}
    return "/a2a", {"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": params}


async def take_turns(url: str, numbers: range) -> None:
    firsts = iter(numbers[::TURNS_A_SESSION])

    async def converse(session: aiohttp.ClientSession) -> None:
        for first in firsts:
            for number in range(first, first + TURNS_A_SESSION):
                path, body = request_for(number)
                async with session.post(path, json=body) as response:
                    if f"turn-{number}-said" not in (text := await response.text()) or "FAILED" in text:
                        sys.exit(f"Turn {number} was answered with {text[:300]}")

    async with aiohttp.ClientSession(url) as session:
        await asyncio.gather(*(converse(session) for _ in range(AT_ONCE)))


def sample(process: psutil.Process) -> list[float]:
    return [process.memory_info().rss / 1e6, process.num_fds(), process.num_threads()]


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_for(port: int) -> None:
    for _ in range(600):
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    sys.exit("The server did not start")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000, help="a multiple of 100")
    parser.add_argument("--model", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.model:
        return serve(complete)
    samples, port, batch = {}, free_port(), options.turns // SAMPLES
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(scratch_environment())
        model = stack.enter_context(started(environment, sys.executable, "-m", "benchmarks.soak", "--model"))
        assert model.stdout
        environment["VLLM_BASE_URL"] = model.stdout.readline().strip()
        start_temporal(environment)
        command = (UMWELTEN, "habitat", "serve", "-m", "vllm:model", "--port", str(port))
        server = psutil.Process(stack.enter_context(started(environment, *command)).pid)
        temporal = recorded_process(Path(environment["HOME"], ".umwelten/temporal"), "server")
        assert temporal
        wait_for(port)
        for done in range(batch, options.turns + 1, batch):
            asyncio.run(take_turns(f"http://127.0.0.1:{port}", range(done - batch, done)))
            time.sleep(1)
            samples[done] = sample(server) + sample(psutil.Process(temporal.pid))[:2]
            print(done, json.dumps([round(each) for each in samples[done]]), file=sys.stderr)
    rows = [["After so many turns", "Server MB", "Open files", "Threads", "Temporal MB", "Its open files"]]
    rows += [[f"{done:,}", *(f"{each:.0f}" for each in values)] for done, values in samples.items()]
    ratios = (last / warm for last, warm in zip(samples[batch * SAMPLES], samples[batch * 3], strict=True))
    return print_table([*rows, [f"Last ÷ after {batch * 3:,}", *(f"{ratio:.2f}" for ratio in ratios)]])


if __name__ == "__main__":
    main()
