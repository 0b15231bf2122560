"""Mycel with billing on, beside the LiteLLM proxy without: streams a second, time to the first token, and memory."""

import argparse
import asyncio
import contextlib
import json
import re
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import aiohttp
import psutil

from benchmarks.bench import UMWELTEN, print_table, run, scratch_environment, start_temporal, started
from umwelten.exchange import ledger
from umwelten.exchange.store import open_store
from umwelten.exchange.tables import ENTRIES

PROXY = str(Path(__file__).parent.parent / ".venv-proxy" / "bin" / "litellm")
CHUNKS, AT_ONCE = 500, 32
LEDGERS = (1000, 1_000_000)
Environment = dict[str, str]


@dataclass(frozen=True)
class Endpoint:
    url: str
    key: str = "none"
    pid: int = 0

    async def stream(self, session: aiohttp.ClientSession, words: int) -> float:
        """Gives the seconds to the first word. Every word has to come."""
        body = {"model": "model", "messages": [{"role": "user", "content": "Go"}], "stream": True, "max_tokens": words}
        headers = {"authorization": f"Bearer {self.key}", "x-mycel-end-user": "reader"}
        began, first, parts = time.perf_counter(), 0.0, []
        async with session.post(f"{self.url}/chat/completions", json=body, headers=headers) as response:
            async for data in response.content.iter_any():
                parts.append(data)
                first = first or (time.perf_counter() - began if b" word" in data else 0)
        if (text := b"".join(parts)).count(b" word") != words or b"[DONE]" not in text:
            sys.exit(f"{self.url} did not relay the stream: {text[-500:]!r}")
        return first


async def first_token_ms(endpoints: Sequence[Endpoint], rounds: int, words: int) -> list[float]:
    """The median of each. They take turns, with a pause for what the last one still does after its reply."""
    found: list[list[float]] = [[] for _ in endpoints]
    async with aiohttp.ClientSession() as session:
        for _ in range(rounds):
            for endpoint, own in zip(endpoints, found, strict=True):
                own.append(await endpoint.stream(session, words))
                await asyncio.sleep(0.1)
    return [statistics.median(own) * 1000 for own in found]


async def streams_a_second(endpoint: Endpoint, streams: int) -> float:
    left = iter(range(streams))

    async def buy(session: aiohttp.ClientSession) -> None:
        for _ in left:
            await endpoint.stream(session, CHUNKS)

    async with aiohttp.ClientSession() as session:
        began = time.perf_counter()
        await asyncio.gather(*(buy(session) for _ in range(AT_ONCE)))
        return streams / (time.perf_counter() - began)


def megabytes(pid: int, with_children: bool = False) -> float:
    process = psutil.Process(pid)
    return sum(each.memory_info().rss for each in [process, *process.children(True) * with_children]) / 2**20


@contextlib.contextmanager
def serving(environment: Environment, *command: str) -> Iterator[tuple[str, int]]:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with (
        Path(environment["HOME"], f"{port}.log").open("w+") as log,
        subprocess.Popen(
            [*command, "--host", "127.0.0.1", "--port", str(port)],
            env=environment,
            cwd=environment["HOME"],
            stdout=log,
            stderr=log,
        ) as process,
    ):
        try:
            while not _listens(port):
                if process.poll() is not None:
                    sys.exit(f"{command[0]} did not start: {Path(log.name).read_text()}")
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/v1", process.pid
        finally:
            process.terminate()


def _listens(port: int) -> bool:
    with socket.socket() as trial:
        return trial.connect_ex(("127.0.0.1", port)) == 0


@contextlib.contextmanager
def proxy(environment: Environment, upstream: str) -> Iterator[Endpoint]:
    """One process, without a database, so it keeps no budgets."""
    model = {"model": "openai/model", "api_base": upstream, "api_key": "none"}
    key = "sk-only-for-this-benchmark-0123456789"
    config = {"model_list": [{"model_name": "model", "litellm_params": model}], "general_settings": {"master_key": key}}
    Path(environment["HOME"], "proxy.yaml").write_text(json.dumps(config))
    with serving(environment, PROXY, "--config", "proxy.yaml") as (url, pid):
        yield Endpoint(url, key, pid)


@contextlib.contextmanager
def mycel(environment: Environment, upstream: str, entries: int) -> Iterator[Endpoint]:
    """On SQLite. Afterward the books have to balance, with a Charge for what was bought."""
    place = str(Path(environment["HOME"], f"books-{entries}.db"))
    environment = environment | {"MYCEL_DATABASE_URL": place}

    def operate(command: str) -> str:
        return run(environment, UMWELTEN, "mycel", *command.split())

    operate("client create acme")
    [key] = re.findall(r"sk-\S+", operate("application create app --client acme"))
    operate(f"supplier register vendor --base-url {upstream}")
    credit = fill_ledger(place, entries)
    operate("offers sync vendor --models model")
    with serving(environment, UMWELTEN, "mycel", "serve") as (url, pid):
        yield Endpoint(url, key, pid)
    operate("audit")
    with contextlib.closing(open_store(place)) as database, database.transaction("read") as tx:
        if ledger.balance(tx, ledger.CLIENT + "acme") >= credit:
            sys.exit("Nothing was charged")


def fill_ledger(place: str, entries: int) -> int:
    """With grants of a dollar each, so half of the entries are in the account that pays. Gives its Balance."""
    sides = ((ledger.CASH, -(10**6)), (ledger.CLIENT + "acme", 10**6))
    common = {"kind": "grant", "note": "", "made_at": time.time()}
    with contextlib.closing(open_store(place)) as database, database.transaction("write") as tx:
        for start in range(1, entries // 2, 500):
            rows = [
                common | {"transfer": f"grant {n}", "account": account, "amount": amount, "balance": n * amount}
                for n in range(start, start + 500)
                for account, amount in sides
            ]
            tx.execute(ENTRIES.insert(), rows)
        return ledger.balance(tx, ledger.CLIENT + "acme")


async def compare(direct: Endpoint, ours: Endpoint, theirs: Endpoint, temporal: int, rounds: int, streams: int) -> None:
    await first_token_ms([ours, theirs], 5, CHUNKS)
    floor, *waits = await first_token_ms([direct, ours, theirs], rounds, CHUNKS)
    rates = [[await streams_a_second(each, streams) for each in (direct, ours, theirs)] for _ in range(3)]
    ceiling, *rate = map(statistics.median, zip(*rates, strict=True))
    figures = {
        f"Streams of {CHUNKS} chunks a second, {AT_ONCE} at once": rate,
        "Added to the first token, ms": [wait - floor for wait in waits],
        "Memory after the load, MB": [megabytes(ours.pid), megabytes(theirs.pid, with_children=True)],
    }
    rows = [[name, f"{one:.1f}", f"{other:.1f}", f"{one / other:.2f}"] for name, (one, other) in figures.items()]
    print_table([["", "Mycel", "LiteLLM proxy", "Ratio"], *rows])
    print(f"The upstream alone: {ceiling:.0f} streams a second, and {floor:.1f} ms to the first token.")
    print(f"Ratios of the rate: {', '.join(f'{one / other:.1f}' for _, one, other in rates)}.")
    print(f"Temporal: {megabytes(temporal):.0f} MB.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=40, help="requests to each, for the time to the first token")
    parser.add_argument("--streams", type=int, default=64, help="in each of three runs, for the rate")
    options = parser.parse_args()
    with (
        scratch_environment() as environment,
        started(environment, sys.executable, "-m", "benchmarks.streaming_model") as model,
    ):
        assert model.stdout is not None
        upstream = model.stdout.readline().strip()
        start_temporal(environment)
        temporal = json.loads(run(environment, UMWELTEN, "status", "--json"))["temporal"]["pid"]
        with mycel(environment, upstream, 2000) as ours, proxy(environment, upstream) as theirs:
            asyncio.run(compare(Endpoint(upstream), ours, theirs, temporal, options.rounds, options.streams))
        with mycel(environment, upstream, LEDGERS[1]) as large, mycel(environment, upstream, LEDGERS[0]) as small:
            short, long = asyncio.run(first_token_ms([small, large], 2 * options.rounds, 1))
        print(f"To the first token: {short:.1f} ms with {LEDGERS[0]:,} entries, {long:.1f} ms with {LEDGERS[1]:,}.")
        print(f"Ratio: {long / short:.2f}")


if __name__ == "__main__":
    main()
