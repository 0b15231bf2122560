"""Showing how far a long command has come."""

import sys
import time

QUIET_SECONDS = 1
LINE_SECONDS = 10


class Ticker:
    """Progress on stderr, once something has taken a while: in place on a terminal, and now and then in a log."""

    def __init__(self, what: str) -> None:
        self._what, self._due = what, time.monotonic() + QUIET_SECONDS

    def __call__(self, done: int, total: int, more: str = "") -> None:
        line = f"{self._what}: {done:,} of {total:,}{more}"
        if done >= total:
            print("\r\x1b[K" * sys.stderr.isatty(), end="", file=sys.stderr, flush=True)
        elif time.monotonic() >= self._due:
            self._due = time.monotonic() + (0.1 if sys.stderr.isatty() else LINE_SECONDS)
            print(f"{line}\x1b[K\r" if sys.stderr.isatty() else f"{line}\n", end="", file=sys.stderr, flush=True)
