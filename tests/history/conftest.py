import uuid

import pytest

from umwelten import History


@pytest.fixture
def home(tmp_path, monkeypatch, scratch_home):
    """A home whose only history is the test's. It has the session's Temporal."""
    monkeypatch.setenv("UMWELTEN_HOME", str(scratch_home / ".umwelten"))
    monkeypatch.setenv("HOME", str(home := tmp_path.resolve()))
    monkeypatch.setattr("umwelten.sessions.places.habitats", lambda: iter(()))
    monkeypatch.setattr("umwelten.sessions.index.FILE_NAME", f"index-{uuid.uuid4()}.db")
    return home


@pytest.fixture
def history(home):
    return History()


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path.resolve() / "shop").mkdir()
    return folder
