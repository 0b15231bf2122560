import pytest

from tests.gaia.running import RUNS_COMMANDS, Gaia, Script
from tests.support import forking
from tests.support.docker_engine import ELSEWHERE, Engine
from tests.support.habitats import configure
from tests.support.machine import Machine


def pytest_collection_modifyitems(items):
    for item in items:
        if "docker" in item.fixturenames:
            item.add_marker(pytest.mark.timeout(900))  # the first of them builds the image


@pytest.fixture(scope="session")
def docker(temporal_program):
    forking.prepare()
    return Engine().ensure()


@pytest.fixture
def script():
    yield (script := Script())
    script.release()


@pytest.fixture
def host(docker, script, tmp_path):
    """A machine with a Docker engine. Its model is on another."""
    with docker.inside(), Machine(tmp_path) as machine:
        machine.scripted = machine.model(script, ELSEWHERE)
        machine.env |= docker.env | {"NO_PROXY": "*"}
        configure(machine.home / "gaia-data", name="Gaia", **RUNS_COMMANDS)
        yield machine
        script.release()


@pytest.fixture
def gaia(host, docker):
    return Gaia(host, docker)


@pytest.fixture
def bare(machine, script):
    """A machine without Docker."""
    machine.model(script)
    machine.env["DOCKER_HOST"] = f"unix://{machine.home}/absent.sock"
    return machine
