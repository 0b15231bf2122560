import pytest

from tests.bots.running import Bot, furnish


@pytest.fixture(scope="module", autouse=True)
def quick_nudges():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("UMWELTEN_RECONCILE_SECONDS", "0.1")
        yield


@pytest.fixture(scope="module")
def shared_bot(kind, tmp_path_factory, temporal_program):
    """One for all of a module's tests, each of which has people and chats of its own."""
    with kind() as service, Bot(service, furnish(tmp_path_factory.mktemp("home").resolve(), service)) as bot:
        yield bot


@pytest.fixture
def bot(shared_bot):
    yield shared_bot
    service = shared_bot.service
    service.interfere = lambda chat, text: None
    pings, too_fast, service.pings, service.too_fast = service.pings, service.too_fast, [], []
    assert (pings, too_fast) == ([], [])


@pytest.fixture
def service(bot):
    return bot.service
