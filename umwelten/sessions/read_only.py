"""Opening another program's SQLite database without changing anything in its folder."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

LOCKED_SECONDS = 0.5


@contextlib.contextmanager
def read_only(path: str | Path) -> Iterator[sqlite3.Connection]:
    """Whatever goes wrong, a lock too, is an OSError."""
    file = Path(path).absolute()
    try:
        # Even a reader makes the -wal and -shm files of a database in WAL mode, unless it is told that nobody writes.
        is_at_rest = not Path(f"{file}-wal").exists() and _is_in_wal_mode(file)
        uri = f"{file.as_uri()}?mode=ro" + "&immutable=1" * is_at_rest
        with contextlib.closing(sqlite3.connect(uri, timeout=LOCKED_SECONDS, uri=True)) as database:
            database.text_factory = lambda data: data.decode(errors="replace")
            yield database
    except sqlite3.Error as error:
        raise OSError(0, f"the {error}" if "database is" in str(error) else str(error), str(file)) from None


def _is_in_wal_mode(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(20)[18:] == b"\x02\x02"
