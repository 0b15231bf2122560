"""Every test runs in a scratch home, without the user's keys, endpoints or history."""

import gc
import os
import signal
import sys
import tempfile
from pathlib import Path

import pytest

from tests.support import forking, parts
from tests.support.machine import Machine
from tests.support.postgresql import running_postgresql
from umwelten.core import host as hosts
from umwelten.infra import masking
from umwelten.infra.ollama import EMBEDDED_OLLAMA
from umwelten.infra.programs import TEMPORAL
from umwelten.infra.settings import settings
from umwelten.infra.temporal_server import EMBEDDED_TEMPORAL

# What finding programs and downloading them takes, and nothing that names a model.
KEPT = (
    "PATH",
    "LANG",
    "TMPDIR",
    "CI",
    "SSL_",
    "NODE_EXTRA_CA",
    "npm_config_",
    "NPM_CONFIG_",
    "REQUESTS_CA",
    "HF_HUB_",
    "PIP_",
    "PYTEST_",
    "PYENV_",
)


def pytest_addoption(parser):
    parser.addoption("--full", action="store_true", help="add the long runs and the 1.7B model")
    parser.addoption("--screenshots", metavar="FOLDER", help="keep a picture of each of the Shell's panels there")
    parser.addoption("--seed", type=int, default=1, help="of the chaos run")
    parser.addoption("--record", metavar="RELEASE", help="keep the replay tests' histories under this name")


def pytest_configure(config):
    gc.set_threshold(20_000)  # as the command has it
    # A shell's background job ignores Ctrl-C, and the commands that the tests start would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    forking.is_wanted = sys.platform == "linux" and not config.getoption("--full")


def pytest_collection_modifyitems(config, items):
    for item in items:
        # Commands on PostgreSQL are slow to start. The cluster's test and those in this process cover that store.
        is_twin = getattr(item, "callspec", None) and item.callspec.params.get("either_store") == "postgresql"
        if is_twin and "machine" in item.fixturenames:
            item.add_marker("full")
    if not config.getoption("--full"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("full")])
        items[:] = [item for item in items if not item.get_closest_marker("full")]


@pytest.fixture(scope="session", autouse=True)
def scratch_home():
    cache = settings().cache
    with tempfile.TemporaryDirectory(prefix="umwelten-tests-") as home, pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if not name.startswith(KEPT) and not name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("HOME", home)
        patch.setenv("NO_PROXY", "127.0.0.1,localhost")
        patch.setenv("UMWELTEN_CACHE", str(cache))
        patch.setenv("UMWELTEN_IDLE_SECONDS", "20")  # so that a test run which is killed leaves nothing for long
        patch.setenv("UMWELTEN_GRACE_SECONDS", "3")
        patch.chdir(home)
        yield Path(home)
        EMBEDDED_TEMPORAL.stop()
        EMBEDDED_OLLAMA.stop()


@pytest.fixture(autouse=True)
def no_known_secrets(monkeypatch):
    monkeypatch.setattr(masking, "_known", masking._Known())


@pytest.fixture(scope="session")
def node_modules(scratch_home):
    return parts.node_modules()


@pytest.fixture(scope="session")
def temporal_program(scratch_home):
    with parts.download("Temporal"):
        TEMPORAL.fetch()


@pytest.fixture
async def engine(temporal_program):
    """For tests that run turns in this process."""
    yield
    for host in list(hosts._hosts.values()):
        await host.close()
    hosts._hosts.clear()


@pytest.fixture(scope="session")
def postgresql(scratch_home):
    with running_postgresql() as new_database:
        yield new_database


@pytest.fixture(params=["sqlite", "postgresql"])
def either_store(request, monkeypatch):
    """Runs the test twice. Request it before `machine`, which copies the environment."""
    if request.param == "postgresql":
        monkeypatch.setenv("UMWELTEN_DATABASE_URL", request.getfixturevalue("postgresql")())


@pytest.fixture
def machine(tmp_path, temporal_program):
    """For tests that run commands: a home, and so a Temporal server, of their own."""
    with Machine(tmp_path) as machine:
        yield machine
