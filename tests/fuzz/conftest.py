"""The same few examples in every run, and with `--full` twenty times as many, which are new each time."""

import tempfile

import pytest
from hypothesis import HealthCheck, configuration, settings

EXAMPLES = 40


def pytest_configure(config):
    is_full = config.getoption("--full")
    settings.register_profile(
        "fuzz",
        max_examples=EXAMPLES * (20 if is_full else 1),
        derandomize=not is_full,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    settings.load_profile("fuzz")
    caches = tempfile.TemporaryDirectory(prefix="umwelten-fuzz-")  # or else they go into the current folder
    configuration.set_hypothesis_home_dir(caches.name)
    config.add_cleanup(caches.cleanup)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all examples, each of which writes its files anew."""
    return tmp_path_factory.mktemp("fuzz")
