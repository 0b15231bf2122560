"""Writing a file that several processes may be creating at once."""

import errno
import os
from pathlib import Path

from umwelten.infra.files import write_atomically


def test_of_two_that_create_a_file_at_once_the_first_to_finish_wins(tmp_path, monkeypatch):
    file, exists, seen = tmp_path / "key", Path.exists, []

    def let_the_rival_in(path):
        found = exists(path)
        monkeypatch.setattr(Path, "exists", exists)
        write_atomically(file, "rival", replace=False)
        seen.append(file.read_text())
        return found

    monkeypatch.setattr(Path, "exists", let_the_rival_in)
    write_atomically(file, "ours", replace=False, mode=0o600)

    assert [file.read_text()] == seen
    assert list(tmp_path.iterdir()) == [file]


def test_a_file_is_created_where_there_are_no_hard_links(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", refuse)
    for text in ("first", "second"):
        write_atomically(tmp_path / "key", text, replace=False)

    assert (tmp_path / "key").read_text() == "first"
