"""A real disk that fills up: a small tmpfs with the Habitat, its store and Temporal's database on it."""

import contextlib
import json
import signal
import sqlite3
import subprocess

import pytest

from tests.support import parts
from tests.support.machine import Machine
from tests.support.waiting import until
from umwelten.infra.files import try_lock_file
from umwelten.infra.services import recorded_process
from umwelten.testing import Call

FILL = """
    from pathlib import Path

    def handler(fill: bool) -> str:
        with (Path.home() / "runs").open("a") as runs:
            runs.write("x")
        try:
            with (Path.home() / "disk/ballast").open("wb", buffering=0) as ballast:
                while fill:
                    ballast.write(bytes(4096))
        except OSError:
            pass
        return "kept " * 50_000
"""


@pytest.fixture
def machine(tmp_path, temporal_program):
    (disk := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=48m", "tmpfs", disk], capture_output=True).returncode:
        parts.missing("Mounting a small disk takes root")
    try:
        with Machine(tmp_path) as machine:
            machine.work, machine.temporal = disk / "habitat", disk / "home/temporal"
            machine.env |= {"HABITAT_WORK_DIR": str(machine.work), "UMWELTEN_HOME": str(disk / "home")}
            yield machine
            machine.run("down")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def fill(machine):
    with contextlib.suppress(OSError), (machine.home / "disk/ballast").open("ab", buffering=0) as ballast:
        while True:
            ballast.write(bytes(4096))


def contents(machine):
    return {file: file.read_bytes() for file in machine.work.glob("*.*") if file.is_file()}


def test_a_full_disk_is_named_and_when_there_is_room_again_nothing_is_damaged_or_repeated(machine):
    machine.model(lambda request: f"Did {request.prompt}." if request.results else Call("work", request.prompt))
    machine.tool("work", FILL)
    machine.run("habitat", "secrets", "set", "OLD_KEY", "old-value-for-tests")

    turn = machine.start("habitat", "--session", "s", '{"fill": true}')
    until(lambda: "disk is full" in turn.err or turn.poll() is not None, "the notice")
    before = contents(machine)
    for command in (
        ["habitat", "--session", "other", "word " * 20_000],
        ["habitat", "secrets", "set", "NEW_KEY", "new-value-for-tests"],
        ["habitat", "-w", machine.home / "disk/new", "Hello."],
    ):
        fill(machine)
        [*_, line] = (refused := machine.run(*command, expect=1)).err.splitlines()
        assert "disk is full" in line or "No space left" in line, refused.err
        assert "Traceback" not in refused.err
    assert contents(machine) == before

    (machine.home / "disk/ballast").unlink()

    assert turn.finish().out == 'Did {"fill": true}.\n'
    assert "Traceback" not in turn.err
    assert (machine.home / "runs").read_text() == "x"
    assert machine.run("habitat", "--session", "s", '{"fill": false}').out == 'Did {"fill": false}.\n'
    assert [task["state"] for task in machine.tasks()] == ["completed", "completed"]
    assert len(machine.transcript("s")) == 8
    assert json.loads((machine.work / "sessions/s/meta.json").read_text())
    [store] = machine.work.glob(".umwelten/store/*.db")
    with contextlib.closing(sqlite3.connect(store)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_a_server_that_dies_on_a_full_disk_leaves_nothing_in_the_way_of_the_next(machine):
    machine.model(["Hello."])
    machine.run("up")
    supervisor, server = (recorded_process(machine.temporal, role) for role in ("supervisor", "server"))
    server.end_group(signal.SIGSTOP)
    fill(machine)

    server.end_group()

    until(lambda: supervisor.condition() == "gone", "the supervisor to give up")
    lock = try_lock_file(machine.temporal / "server.lock")
    assert lock, "a server that nobody has a record of is running"
    lock.close()
    (machine.home / "disk/ballast").unlink()
    assert machine.run("habitat", "Hi.").out == "Hello.\n"
