"""Keeping the terminal for the screen, while tools, their children and the log go on writing to stdout and stderr."""

import contextlib
import fcntl
import os
import sys
import tempfile
from collections.abc import Iterator
from typing import IO

from umwelten.infra.masking import masked

MOST_BYTES = 64_000
MOST_LINES = 20


class Strays:
    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._read = file, 0
        self._streams = sys.stdout, sys.stderr

    def catch_prints(self) -> None:
        """Textual has put streams of its own in their place, which drop what they get."""
        sys.stdout, sys.stderr = self._streams

    def new_text(self, most_lines: int = MOST_LINES) -> str:
        """The last lines of what has been written since it was last asked."""
        for stream in self._streams:
            stream.flush()
        end = os.fstat(self._file.fileno()).st_size
        start, self._read = max(self._read, end - MOST_BYTES), end
        text = os.pread(self._file.fileno(), end - start, start).decode(errors="replace")
        lines = masked(text).strip("\n").splitlines()
        return "\n".join(["…"] * (len(lines) > most_lines) + lines[-most_lines:])


@contextlib.contextmanager
def terminal_reserved() -> Iterator[Strays]:
    """Textual uses `sys.__stdin__`, `__stdout__` and `__stderr__`. Nothing else reaches the terminal, or reads keys."""
    with contextlib.ExitStack() as stack:
        file = stack.enter_context(tempfile.TemporaryFile())
        fcntl.fcntl(file, fcntl.F_SETFL, os.O_APPEND)
        keys = stack.enter_context(os.fdopen(os.dup(0), encoding="utf-8"))
        screen = stack.enter_context(os.fdopen(os.dup(1), "w", encoding="utf-8", errors="replace"))
        nothing = stack.enter_context(open(os.devnull, "rb"))  # noqa: PTH123
        strays = Strays(file)
        strays.new_text()
        for number, instead in enumerate((nothing, file, file)):
            stack.callback(os.close, kept := os.dup(number))
            stack.callback(os.dup2, kept, number)
            os.dup2(instead.fileno(), number)
        for name, stream in (("__stdin__", keys), ("__stdout__", screen), ("__stderr__", screen)):
            stack.callback(setattr, sys, name, getattr(sys, name))
            setattr(sys, name, stream)
        yield strays
