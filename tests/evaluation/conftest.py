import pytest


@pytest.fixture
def here(engine, tmp_path, monkeypatch):
    """The current folder, and so the place of the results."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UMWELTEN_MODEL_ATTEMPTS", "2")
    return tmp_path
