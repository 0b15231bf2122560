"""A private PostgreSQL server on loopback."""

import contextlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psutil
import psycopg

from tests.support import parts
from tests.support.waiting import until

_PORTS = itertools.cycle(random.SystemRandom().sample(range(10_000, 18_000), 8000))


def free_port():
    """Below the ports that the system gives to outgoing connections, one of which could take it before it is used."""
    while True:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", next(_PORTS))) as listener:
            return listener.getsockname()[1]


class PostgreSQL:
    def __init__(self, programs, folder, user):
        self._programs, self._folder, self._user, self._port = programs, folder, user, free_port()
        options = ("--username", "test", "--auth", "trust", "--encoding", "UTF8", "--locale", "C", "--no-sync")
        assert self._run("initdb", *options).wait() == 0

    def __call__(self):
        """The URL of a new, empty database."""
        name = f"test_{uuid.uuid4().hex}"
        with psycopg.connect(self._url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._url(name)

    def start(self):
        def answers():
            if self._process is None or self._process.poll() is not None:  # a killed one may still hold its memory
                self._process = self._run(
                    "postgres", "-p", str(self._port), "-h", "127.0.0.1", "-k", self._folder, "-F"
                )
            with contextlib.suppress(psycopg.OperationalError), psycopg.connect(self._url("postgres")):
                return True

        self._process = None
        until(answers, "PostgreSQL")

    def send_signal(self, number):
        """To every process of it."""
        main = psutil.Process(self._process.pid)
        main.suspend()  # so that it starts no others meanwhile
        for process in (*main.children(), main):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        if number == signal.SIGKILL:
            self._process.wait()

    def stop(self):
        self._process.send_signal(signal.SIGQUIT)
        self._process.send_signal(signal.SIGCONT)
        self._process.wait()

    def _url(self, name):
        return f"postgresql://test@127.0.0.1:{self._port}/{name}"

    def _run(self, program, *arguments):
        command = [self._programs / program, "-D", f"{self._folder}/data", *arguments]
        with Path(self._folder, "log").open("a") as log:
            return subprocess.Popen(command, user=self._user, cwd=self._folder, stdout=log, stderr=log)


@contextlib.contextmanager
def running_postgresql():
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True), shutil.which("initdb")]
    if not found[0]:
        parts.missing("PostgreSQL is not installed (initdb is not on PATH)")
    user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory(prefix="umwelten-postgresql-") as folder:
        if user:
            shutil.chown(folder, user)
        server = PostgreSQL(Path(found[0]).parent, folder, user)
        server.start()
        try:
            yield server
        finally:
            server.stop()
