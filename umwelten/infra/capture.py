"""Reading a program's output within limits of time and memory, and leaving nothing of it running."""

import contextlib
import os
import selectors
import subprocess
import time
from collections.abc import Callable
from typing import Any

from umwelten.infra.files import decode_text
from umwelten.infra.processes import signal_group

LOOK_SECONDS = 0.05
# How long the pipes are read after the group has been ended. A program that left the group may hold them open.
AFTERMATH_SECONDS = 0.5


class Capped:
    """Keeps the beginning and the end of a stream."""

    def __init__(self, most_bytes: int) -> None:
        self._half = most_bytes // 2
        self._head, self._tail, self._size = b"", b"", 0

    def add(self, data: bytes) -> None:
        room = self._half - len(self._head)
        self._head, self._tail = self._head + data[:room], (self._tail + data[room:])[-self._half :]
        self._size += len(data)

    def text(self) -> str:
        cut = self._size - len(self._head) - len(self._tail)
        return decode_text(
            self._head + (f"\n[{cut:,} bytes are left out here.]\n".encode() if cut else b"") + self._tail
        )


def drain(
    process: subprocess.Popen[Any],
    on_stdout: Callable[[bytes], None],
    on_stderr: Callable[[bytes], None],
    seconds: float | None = None,
) -> int | None:
    """The exit code of a process that leads its own group, or None if its time ran out. The group is then ended."""
    assert process.stdout is not None and process.stderr is not None
    deadline = float("inf") if seconds is None else time.monotonic() + seconds
    with process, selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, on_stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, on_stderr)
        try:
            while (code := process.poll()) is None and time.monotonic() < deadline:
                if pipes.get_map():
                    _read(pipes)
                else:
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(LOOK_SECONDS)
        finally:
            signal_group(process.pid)
        deadline = time.monotonic() + AFTERMATH_SECONDS
        while pipes.get_map() and time.monotonic() < deadline:
            _read(pipes)
    return code


def _read(pipes: selectors.BaseSelector) -> None:
    for key, _ in pipes.select(LOOK_SECONDS):
        if data := os.read(key.fd, 2**16):
            key.data(data)
        else:
            pipes.unregister(key.fileobj)
