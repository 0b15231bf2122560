"""credential-audit.jsonl: who gave which habitat which credential, and when. It never holds a value."""

import contextlib
import json
import os
import threading
from collections import deque
from pathlib import Path
from typing import Any

from umwelten.infra.errors import ConfigError
from umwelten.infra.times import timestamp


class Audit:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._appending = threading.Lock()

    def note(self, operation: str, by: str | None, **facts: object) -> None:
        given = {name: value for name, value in {"userId": by, **facts}.items() if value is not None}
        line = json.dumps({"timestamp": timestamp(None), "operation": operation, **given}).encode() + b"\n"
        try:
            with (
                self._appending,
                os.fdopen(os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600), "a+b") as file,
            ):
                size = file.seek(0, os.SEEK_END)
                is_torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(b"\n" + line if is_torn else line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise ConfigError(f"{self._path} cannot be written: {error.strerror}") from None

    def last(self, count: int) -> list[dict[str, Any]]:
        """Oldest first. A line that a crash has torn is passed over."""
        found: deque[dict[str, Any]] = deque(maxlen=count)
        with contextlib.suppress(FileNotFoundError), self._path.open(encoding="utf-8-sig", errors="replace") as file:
            for line in file:
                with contextlib.suppress(ValueError):
                    found.extend(each for each in [json.loads(line)] if isinstance(each, dict))
        return list(found)
