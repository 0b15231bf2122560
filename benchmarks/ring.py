"""The contestants of the standard turn, each in a process of its own, with one model and one Temporal server."""

import contextlib
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from benchmarks.bench import instant_model, scratch_environment, start_temporal, started

DIRECT, LITELLM, LANGGRAPH = "Umwelten, direct", "Umwelten, litellm", "LangGraph on SQLite"
REGULAR = "Umwelten, direct, every model call a regular activity"
OURS = {DIRECT: ["ours", "vllm"], REGULAR: ["ours", "vllm", "regular"], LITELLM: ["ours", "openai"]}
TEMPORAL_PEERS = {
    "Pydantic AI on Temporal": ["pydantic_ai_temporal"],
    "OpenAI Agents on Temporal": ["openai_agents_temporal"],
}
CONTESTANTS = OURS | TEMPORAL_PEERS | {LANGGRAPH: ["langgraph_sqlite"]}
WARM_UP_TURNS = 3
# So that the server's work after one contestant's turn does not fall into the next one's.
SETTLE_SECONDS = 0.15


@dataclass(frozen=True)
class Seconds:
    answered: float
    ended: float
    """Until the workflows had ended too. Both are infinite if a turn took more than a minute."""


@dataclass(frozen=True)
class Contestant:
    name: str
    process: subprocess.Popen[str]

    def take(self, size: int, turns: int = 1, at_once: int = 1) -> Seconds:
        assert self.process.stdin and self.process.stdout
        time.sleep(SETTLE_SECONDS)
        print(size, turns, at_once, file=self.process.stdin, flush=True)
        line = self.process.stdout.readline() or sys.exit(f"{self.name} stopped")
        return Seconds(*map(float, line.split()))


@contextlib.contextmanager
def ring(names: Iterable[str] = CONTESTANTS) -> Iterator[list[Contestant]]:
    with contextlib.ExitStack() as stack:
        environment = stack.enter_context(scratch_environment())
        url = stack.enter_context(instant_model(environment))
        environment = environment | {"TEMPORAL_ADDRESS": start_temporal(environment), "VLLM_BASE_URL": url}
        environment |= {"OPENAI_BASE_URL": url, "OPENAI_API_KEY": "unused", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        contestants = []
        for name in names:
            own = environment | {"UMWELTEN_HOME": f"{environment['HOME']}/{CONTESTANTS[name][-1]}"}
            command = (sys.executable, "-m", "benchmarks.contestants", *CONTESTANTS[name])
            contestants.append(Contestant(name, stack.enter_context(started(own, *command))))
        for contestant in contestants:
            contestant.take(0, WARM_UP_TURNS)
        yield contestants


def in_rotation(contestants: list[Contestant], rounds: int) -> Iterator[Contestant]:
    """Each goes first as often as any other."""
    for number in range(rounds):
        first = number % len(contestants)
        yield from contestants[first:] + contestants[:first]
