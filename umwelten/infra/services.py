"""Embedded services: one supervised server per UMWELTEN_HOME, shared by every command.

A service's folder holds four locks. Its supervisor holds `supervisor.lock` and the server itself
`server.lock`, so there is never a second of either. Every process that uses the service shares
`users.lock`, which is how the supervisor knows when it is idle, however its users ended. Commands
that start or stop it take turns at `start.lock`.
"""

import json
import os
import random
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.files import lock_file, try_lock_file, write_atomically
from umwelten.infra.processes import ProcessId, login_name, start_on_record
from umwelten.infra.settings import settings

START_SECONDS = 60
STOP_SECONDS = 15
# Below the range from which the kernel numbers outgoing connections, so a port stays free over a restart.
PORTS = range(20_000, 32_000)

_in_use: dict[Path, IO[bytes]] = {}


@dataclass(frozen=True)
class Launch:
    """How to run a server. `after_start` is tried until it succeeds, after each start."""

    command: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    after_start: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Service:
    name: str
    port_count: int
    launch: Callable[[Path, Sequence[int]], Launch]

    @property
    def folder(self) -> Path:
        return settings().home / self.name

    @property
    def log_file(self) -> Path:
        return self.folder / "server.log"

    def ensure(self) -> list[int]:
        """Start the service if it is down, keep it up while this process lives, and give its ports."""
        folder = self.folder
        try:
            settings().home.mkdir(mode=0o700, parents=True, exist_ok=True)
            if folder not in _in_use:
                _in_use[folder] = lock_file(folder / "users.lock", shared=True)
            with lock_file(folder / "start.lock"):
                if not self._is_supervised():
                    self._start_supervisor()
                return self._wait_until_listening()
        except OSError as error:
            raise ServiceError(f"The embedded {self.name} server cannot use {folder}: {error}") from None

    def ports(self) -> list[int] | None:
        """The ports of the service if it is up."""
        ports = self._remembered_ports()
        return ports if ports and self.process("server") and _is_listening(ports[0]) else None

    def process(self, role: str) -> ProcessId | None:
        """The living `server` or `supervisor`."""
        return recorded_process(self.folder, role)

    def stop(self) -> bool:
        """Stop the service and wait for that. False if it was not running."""
        if not self.folder.is_dir():
            return False
        with lock_file(self.folder / "start.lock"):
            stopped = [stop_recorded(self.folder, role) for role in ("supervisor", "server")]
        return any(stopped)

    def _is_supervised(self) -> bool:
        lock = try_lock_file(self.folder / "supervisor.lock")
        if lock:
            lock.close()
        return lock is None

    def _start_supervisor(self) -> None:
        folder = self.folder
        stop_recorded(folder, "server")  # one that outlived a killed supervisor
        ports = self._choose_ports()
        launch = self.launch(folder, ports)
        write_atomically(folder / "ports.json", json.dumps(ports))
        write_atomically(folder / "launch.json", json.dumps(asdict(launch)))
        command = [sys.executable, "-P", "-m", "umwelten.infra.supervisor", str(folder), str(settings().idle_seconds)]
        # The supervisor inherits the lock, so there is no moment at which a second one could start.
        with lock_file(folder / "supervisor.lock") as lock, self.log_file.open("wb") as log:
            supervisor = start_recorded(
                folder, "supervisor", command, lock, cwd=folder, env=_plain_environment(), stdout=log, stderr=log
            )
        threading.Thread(target=supervisor.wait, daemon=True).start()

    def _remembered_ports(self) -> list[int] | None:
        try:
            return [int(port) for port in json.loads((self.folder / "ports.json").read_text())]
        except (OSError, ValueError):
            return None

    def _choose_ports(self) -> list[int]:
        """The ports of last time, which running clients still dial, unless a stranger has taken one."""
        ports = self._remembered_ports()
        while not ports or not all(map(_is_free, ports)):
            ports = random.SystemRandom().sample(PORTS, self.port_count)
        return ports

    def _wait_until_listening(self) -> list[int]:
        deadline = time.monotonic() + START_SECONDS
        while not (ports := self.ports()):
            if time.monotonic() > deadline or not self._is_supervised():
                last_lines = self.log_file.read_text(errors="replace").splitlines()[-2:]
                raise ServiceError(
                    f"The embedded {self.name} server did not start: {one_line(' '.join(last_lines), 240)} "
                    f"(see {self.log_file})"
                )
            time.sleep(0.02)
        return ports


def start_recorded(
    folder: Path, role: str, command: Sequence[str], lock: IO[bytes], **options: Any
) -> subprocess.Popen[bytes]:
    """Start a program that inherits the lock. Without its record, as on a full disk, nobody could stop it."""

    def record(process: ProcessId) -> bool:
        record_process(folder, role, process)
        return True

    return start_on_record(command, record, [lock.fileno()], stdin=subprocess.DEVNULL, **options)


def record_process(folder: Path, role: str, process: ProcessId) -> None:
    write_atomically(folder / f"{role}.process", str(process))


def recorded_process(folder: Path, role: str) -> ProcessId | None:
    try:
        process = ProcessId.parse((folder / f"{role}.process").read_text())
    except (OSError, ValueError):
        return None
    process = process.here()  # the lock files make it this machine's, though a laptop's name may have changed
    return process if process.condition() in ("running", "paused") else None


def stop_recorded(folder: Path, role: str) -> bool:
    """End a recorded process and its group, politely at first. False if it was not running."""
    process = recorded_process(folder, role)
    if process:
        process.stop_group(STOP_SECONDS if role == "supervisor" else STOP_SECONDS / 3)
    return process is not None


def _plain_environment() -> dict[str, str]:
    """What a server needs in order to run and to download, and none of the user's keys."""
    kept = ("PATH", "HOME", "TMPDIR", "LANG", "PYTHONPATH", "LD_LIBRARY_PATH", "SSL_CERT_FILE", "SSL_CERT_DIR")
    environment = {
        name: value
        for name, value in os.environ.items()
        if name in kept or name.lower() in ("http_proxy", "https_proxy", "no_proxy")
    }
    # Temporal will not start for a user without a passwd entry unless USER is set.
    return environment | {"USER": login_name()}


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex(("127.0.0.1", port)) == 0


def _is_free(port: int) -> bool:
    with socket.socket() as probe:
        probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            probe.bind(("127.0.0.1", port))
        except OSError:
            return False
    return True
