"""The process that keeps an embedded server alive until it is idle: `supervisor FOLDER IDLE_SECONDS`."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from typing import IO

from umwelten.infra.files import try_lock_file
from umwelten.infra.processes import signal_group
from umwelten.infra.services import Launch, start_recorded, stop_recorded

POLL_SECONDS = 0.2
# A server that keeps exiting this soon after its start will not get better by itself.
QUICK_EXIT_SECONDS = 5
MAX_QUICK_EXITS = 3


class Supervisor:
    def __init__(self, folder: Path, idle_seconds: float) -> None:
        self._folder = folder
        self._idle_seconds = idle_seconds
        self._launch = Launch(**json.loads((folder / "launch.json").read_text()))
        self._last_used = time.monotonic()
        # Held from the decision to leave until exit: a new user waits, then starts a new supervisor.
        self._users_kept_out: IO[bytes] | None = None
        self.asked_to_stop = False

    def run(self) -> None:
        quick_exits = 0
        while quick_exits < MAX_QUICK_EXITS:
            started = time.monotonic()
            server = self._start_server()
            while server.poll() is None:
                if self.asked_to_stop or self._is_idle():
                    self._stop(server)
                    return
                time.sleep(POLL_SECONDS)
            signal_group(server.pid)  # its children, which hold the lock too
            failed_at_once = server.returncode >= 0 and time.monotonic() - started < QUICK_EXIT_SECONDS
            quick_exits = quick_exits + 1 if failed_at_once else 0

    def _start_server(self) -> subprocess.Popen[bytes]:
        deadline = time.monotonic() + QUICK_EXIT_SECONDS
        while not (lock := try_lock_file(self._folder / "server.lock")):
            if time.monotonic() > deadline:
                sys.exit(f"Another server still holds {self._folder / 'server.lock'}.")
            time.sleep(POLL_SECONDS)
        with lock:
            environment = os.environ | self._launch.environment
            server = start_recorded(self._folder, "server", self._launch.command, lock, env=environment)
        if self._launch.after_start:
            threading.Thread(target=self._finish_start, args=[server], daemon=True).start()
        return server

    def _finish_start(self, server: subprocess.Popen[bytes]) -> None:
        while server.returncode is None:
            time.sleep(1)
            if subprocess.run(self._launch.after_start, capture_output=True).returncode == 0:
                return

    def _is_idle(self) -> bool:
        try:
            lock = try_lock_file(self._folder / "users.lock")
        except FileNotFoundError:  # the home was deleted, so nobody can find this server again
            return True
        if lock is None:
            self._last_used = time.monotonic()
        elif time.monotonic() - self._last_used < self._idle_seconds:
            lock.close()
        else:
            self._users_kept_out = lock
        return self._users_kept_out is not None

    def _stop(self, server: subprocess.Popen[bytes]) -> None:
        if not stop_recorded(self._folder, "server"):
            signal_group(server.pid)
        server.wait()


def main() -> None:
    supervisor = Supervisor(Path(sys.argv[1]), float(sys.argv[2]))
    signal.signal(signal.SIGTERM, lambda *_: setattr(supervisor, "asked_to_stop", True))
    try:
        supervisor.run()
    except OSError as error:
        sys.exit(str(error))
    os._exit(0)  # all locks go at the same instant


if __name__ == "__main__":
    main()
