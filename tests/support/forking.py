"""Starts commands as forks of a process that has imported the large libraries, which is most of a command's time.

A fork is a process of its own: it imports all of Umwelten itself, takes signals, and exits as Python always does.
Run as a script, this file is the process that is forked.
"""

import ctypes
import functools
import gc
import importlib
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path

LIBRARIES = """
    a2a.compat.v0_3.conversions aiohttp alembic.command docker fastapi httpx httpx2 jinja2 jwt mcp mcp.client.session
    psutil psycopg pydantic rich.markdown rich.table sqlalchemy.dialects.postgresql sqlalchemy.dialects.sqlite
    sqlalchemy.orm sqlmodel temporalio.client temporalio.worker typer uvicorn uvloop yaml
"""
# What Python or one of those libraries reads as it starts, and a fork would therefore miss.
READ_AT_START = ("PYTHON", "LANG", "LC_", "TZ", "SSL_", "OTEL_")

is_wanted = True
_asking = threading.Lock()


def can_stand_for(env):
    return is_wanted and _read_at_start(env) == _read_at_start(_origin()[1])


class Fork:
    """Has what the tests use of `subprocess.Popen`."""

    def __init__(self, command, folder, env, cwd):
        self.args, self._status = command, folder / "status"
        network = f"/proc/{os.getpid()}/task/{threading.get_native_id()}/ns/net"
        with _asking:
            line, _, _ = _origin()
            print(json.dumps([command, str(folder), env, str(cwd), network]), file=line, flush=True)
            self.pid = int(line.readline())

    def poll(self):
        status = self._status.read_text() if self._status.exists() else ""
        return int(status) if status else None

    returncode = property(poll)

    def wait(self, timeout=None):
        began = time.monotonic()
        while self.poll() is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise subprocess.TimeoutExpired(self.args, timeout)
            time.sleep(0.01)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            try:
                os.kill(self.pid, number)
            except ProcessLookupError:
                self.wait()

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def prepare():
    """Start the process that is forked now, in this thread's namespace."""
    _origin()


def enter_namespace(file):
    """For this thread, and whatever it starts."""
    if ctypes.CDLL(None, use_errno=True).setns(file.fileno(), 0):
        raise OSError(ctypes.get_errno(), "setns")


def _read_at_start(env):
    return {name: value for name, value in env.items() if name.startswith(READ_AT_START)}


@functools.cache
def _origin():
    """It ends when this process does, and with it the line."""
    ours, theirs = socket.socketpair()
    with ours, theirs:
        nowhere = dict.fromkeys(("stdin", "stdout"), subprocess.DEVNULL)
        command = [sys.executable, "-P", __file__, str(theirs.fileno())]
        process = subprocess.Popen(command, pass_fds=[theirs.fileno()], **nowhere)
        return ours.makefile("rw"), dict(os.environ), process


def _fork_when_asked(line):
    """Returns only in a fork. Between the two stands a parent that notes how the fork ends."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    for request in line:
        if os.fork():
            continue
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        command, folder, env, cwd, network = json.loads(request)
        if Path(network).readlink() != Path("/proc/self/ns/net").readlink():
            with Path(network).open() as theirs:
                enter_namespace(theirs)
        if not (pid := os.fork()):
            return command, Path(folder), env, cwd
        print(pid, file=line, flush=True)
        Path(folder, "status").write_text(str(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])))
        os._exit(0)
    sys.exit()


def _become(command, folder, env, cwd):
    for number, name in enumerate(("out", "err"), 1):
        with (folder / name).open("w") as file:
            os.dup2(file.fileno(), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = command
    runpy.run_path(command[0], run_name="__main__")


if __name__ == "__main__":
    gc.disable()
    for library in LIBRARIES.split():
        importlib.import_module(library)
    gc.freeze()  # or each fork's collector would touch, and so copy, all of it
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as connection, connection.makefile("rw") as opened:
        wanted = _fork_when_asked(opened)
    _become(*wanted)
