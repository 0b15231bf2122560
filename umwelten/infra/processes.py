"""Naming a process so that a reused pid, a reboot or another container is never taken for it."""

import asyncio
import contextlib
import functools
import getpass
import hashlib
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, Self

import psutil

Condition = Literal["running", "paused", "gone", "elsewhere"]

# The child waits for a line on a pipe. If we fail or die before it is on record, the pipe closes and it never runs.
_GATE = 'read -r _ <"/dev/fd/$0" && exec "$@"'


@dataclass(frozen=True)
class ProcessId:
    machine: str
    pid: int
    started: int

    @classmethod
    def of(cls, pid: int) -> Self:
        return cls(_machine(), pid, _started(psutil.Process(pid)))

    @classmethod
    def parse(cls, text: str) -> Self:
        machine, pid, started = text.split(":")
        return cls(machine, int(pid), int(started))

    def __str__(self) -> str:
        return f"{self.machine}:{self.pid}:{self.started}"

    def here(self) -> Self:
        """For a process that is known to be this machine's, whatever the machine was called then."""
        return replace(self, machine=_machine())

    def condition(self) -> Condition:
        """What this machine can tell about the process."""
        if self.machine != _machine():
            return "elsewhere"
        try:
            process = psutil.Process(self.pid)
            status = process.status()
            if status == psutil.STATUS_ZOMBIE or _started(process) != self.started:
                return "gone"
        except psutil.NoSuchProcess:
            return "gone"
        except psutil.AccessDenied:
            return "elsewhere"
        return "paused" if status == psutil.STATUS_STOPPED else "running"

    def end_group(self, how: signal.Signals = signal.SIGKILL) -> None:
        """Signal the process group that this process leads, or led before it exited."""
        if self.machine != _machine():
            return
        # A pid is not given out again while a group of that number has members, so a stranger
        # under this pid means that the group is gone.
        with contextlib.suppress(psutil.Error):
            if _started(psutil.Process(self.pid)) != self.started:
                return
        signal_group(self.pid, how)

    def stop_group(self, grace_seconds: float) -> None:
        """Ask the group to end, insist after `grace_seconds`, and wait for its leader to go."""
        for how, seconds in ((signal.SIGTERM, grace_seconds), (signal.SIGKILL, 5)):
            self.end_group(how)
            deadline = time.monotonic() + seconds
            while self.condition() in ("running", "paused") and time.monotonic() < deadline:
                time.sleep(0.02)


def start_on_record(
    command: Sequence[str | os.PathLike[str]],
    record: Callable[[ProcessId], bool],
    pass_fds: Sequence[int] = (),
    **options: Any,
) -> subprocess.Popen[Any]:
    """Start a program in a group of its own. It runs only if `record`, which keeps its id, returns True."""
    gate, opener = os.pipe()
    try:
        gated = ["/bin/sh", "-c", _GATE, str(gate), *command]
        process = subprocess.Popen(gated, pass_fds=[gate, *pass_fds], start_new_session=True, **options)
        if record(ProcessId.of(process.pid)):
            os.write(opener, b"\n")
    finally:
        os.close(gate)
        os.close(opener)
    return process


def signal_group(leader: int, how: signal.Signals = signal.SIGKILL) -> None:
    """For a pid that is known not to have been reused. macOS refuses the signal if only zombies are left."""
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, how)


def login_name() -> str:
    """Who runs this process. A container's user may have no name."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user-{os.getuid()}"


def _started(process: psutil.Process) -> int:
    # Linux counts from boot, and its boot time moves whenever the clock is set.
    origin = psutil.boot_time() if sys.platform == "linux" else 0
    return round((process.create_time() - origin) * 100)


@functools.cache
def _machine() -> str:
    """A name for the space in which our pids have their meaning."""
    parts = [socket.gethostname()]
    with contextlib.suppress(OSError):
        parts.append(Path("/proc/sys/kernel/random/boot_id").read_text())
        parts.append(str(Path("/proc/self/ns/pid").readlink()))
    return hashlib.sha256("|".join(parts).encode()).hexdigest()[:16]


def stop_signal() -> asyncio.Event:
    """Set by Ctrl-C or SIGTERM. A second one ends the process at once, which is as safe as any crash."""
    stopping = asyncio.Event()

    def heard(number: int) -> None:
        if stopping.is_set():
            os._exit(128 + number)
        stopping.set()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, heard, number)
    return stopping
