import pytest

from tests.support.habitats import Driver


@pytest.fixture
def work(tmp_path):
    return tmp_path.resolve() / "work"


@pytest.fixture
async def drive(engine, work):
    """Calls one tool of the Habitat in `work`, in a turn of its own."""
    return await Driver.open(work)
