import pytest

from tests.exchange.running import Mycel
from tests.exchange.upstream import Upstream
from tests.support.machine import Machine

STALL_SECONDS = 4


@pytest.fixture
def upstream():
    with Upstream() as upstream:
        yield upstream


@pytest.fixture(scope="package")
def shared(tmp_path_factory, temporal_program):
    with Machine(tmp_path_factory.mktemp("mycel")) as machine:
        machine.env["CLOUD_KEY"] = "the-vendors-key"
        yield Mycel(machine).serve("--stall-seconds", STALL_SECONDS)


@pytest.fixture
def mycel(shared):
    """One server for many tests. Each has its own Clients and models, and has to leave the books in order."""
    yield shared
    shared.assert_balanced()
    assert "Traceback" not in shared.process.err, shared.process.err


@pytest.fixture(params=["sqlite", "postgresql"])
def own(request, machine):
    """Books of the test's own, on each database, with no server yet."""
    return Mycel(machine, request.getfixturevalue("postgresql")() if request.param == "postgresql" else None)
