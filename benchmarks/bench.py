"""What every benchmark runs in: a scratch home, no real keys, and an embedded Temporal of its own."""

import contextlib
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from umwelten.infra.settings import settings

UMWELTEN = str(Path(sys.executable).with_name("umwelten"))
_PASSED_ON = ("PATH", "LANG", "SSL_CERT_FILE", "SSL_CERT_DIR")


@contextlib.contextmanager
def scratch_environment() -> Iterator[dict[str, str]]:
    """Commands run in `environment["HOME"]`, so that they find no .env of the user's."""
    with tempfile.TemporaryDirectory(prefix="umwelten-benchmark-") as home:
        environment = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        environment |= {"HOME": home, "UMWELTEN_CACHE": str(settings().cache), "LITELLM_LOCAL_MODEL_COST_MAP": "True"}
        environment["PYTHONPATH"] = str(Path(__file__).parent.parent)
        try:
            yield environment
        finally:
            run(environment, UMWELTEN, "down")


def run(environment: dict[str, str], *command: str) -> str:
    done = subprocess.run(command, env=environment, cwd=environment["HOME"], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} ended with {done.returncode}: {done.stderr}")
    return done.stdout


def start_temporal(environment: dict[str, str]) -> str:
    run(environment | {"UMWELTEN_IDLE_SECONDS": "7200"}, UMWELTEN, "up")
    return str(json.loads(run(environment, UMWELTEN, "status", "--json"))["temporal"]["address"])


@contextlib.contextmanager
def started(environment: dict[str, str], *command: str) -> Iterator[subprocess.Popen[str]]:
    pipe = subprocess.PIPE
    with subprocess.Popen(
        command, env=environment, cwd=environment["HOME"], stdin=pipe, stdout=pipe, text=True
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def instant_model(environment: dict[str, str]) -> Iterator[str]:
    with started(environment, sys.executable, "-m", "benchmarks.instant_model") as model:
        assert model.stdout
        yield model.stdout.readline().strip()


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """As Markdown, ready for docs/benchmarks.md."""
    print()
    for row in (rows[0], ["---"] * len(rows[0]), *rows[1:]):
        print(f"| {' | '.join(row)} |")
    print(f"\n{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}")
