import pytest


@pytest.fixture
def folder(tmp_path, engine):
    return tmp_path / "travel"
