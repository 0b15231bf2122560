"""MCP servers as a Habitat's tools, and `umwelten mcp`."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest

from tests.support import mcp_server
from tests.support.habitats import configure, put
from tests.support.waiting import eventually, until
from umwelten.testing import Call

MORTAL = {"command": sys.executable, "args": [mcp_server.__file__]}


@pytest.fixture
def everything(node_modules):
    """The protocol's own reference server."""
    return str(node_modules / ".bin/mcp-server-everything")


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextlib.contextmanager
def serving(port, *options):
    def is_up():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen(
        [sys.executable, mcp_server.__file__, str(port), *options], stderr=subprocess.DEVNULL
    ) as server:
        try:
            until(is_up)
            yield server
        finally:
            server.kill()


async def test_the_reference_server_is_called_and_gets_only_its_own_secrets(everything, drive, work):
    put(work, {"secrets.json": json.dumps({"FOR_IT": "abc", "NOT_FOR_IT": "def"})})
    configure(work, mcpServers={"all": {"command": everything, "env": {"KEY": "${FOR_IT}", "MODE": "${NONE:-calm}"}}})

    assert "5" in await drive("mcp__all__get-sum", a=2, b=3)

    variables = await drive("mcp__all__get-env")
    assert (variables["KEY"], variables["MODE"]) == ("abc", "calm") and "NOT_FOR_IT" not in variables
    assert "'x' is not of type 'number'" in await drive("mcp__all__get-sum", a="x", b=3)


async def test_each_broken_server_is_reported_by_line_and_the_rest_works(drive, work, caplog, port):
    broken = {
        "absent": {"command": "no-such-program"},
        "dies": {"command": "sh", "args": ["-c", "echo bad token >&2"]},
        "mute": {"command": "sleep", "args": [60], "connectSeconds": 0.5},
        "down": {"url": f"http://127.0.0.1:{port}/mcp"},
        "unset": {"command": "${UNSET}"},
        "empty": {},
    }
    put(
        work,
        {
            "config.json": '{"mcpServers": {\n'
            + "".join(f'"{k}": {json.dumps(v)},\n' for k, v in broken.items())
            + '"off": {"command": "x", "disabled": true}}}'
        },
    )

    assert "UTC" in await drive("current_time")

    causes = ("cannot be started", "bad token", "did not answer", "connection", "secret UNSET", "needs a command")
    for line, cause in enumerate(causes, 2):
        assert any(f"config.json line {line}:" in each and cause in each for each in caplog.messages), cause
    assert "off" not in caplog.text


async def test_a_server_that_dies_is_started_again_and_an_unsafe_call_is_not_repeated(drive, work):
    configure(work, mcpServers={"m": MORTAL})
    first = int(await drive("mcp__m__pid"))
    [pay] = [name for name in drive.model.requests[0].tools if "pay" in name]
    os.kill(first, signal.SIGKILL)
    await eventually(lambda: not psutil.pid_exists(first))

    assert "outcome is unknown" in await drive(pay, ledger=str(work / "ledger"))
    assert (work / "ledger").read_text() == "paid\n"

    configure(work, mcpServers={"m": {"command": "no-such-program"}})
    last = int(await drive("mcp__m__pid"))  # the last good entry stays in use
    configure(work)
    assert "There is no tool" in await drive("mcp__m__pid")
    assert not psutil.pid_exists(last)


async def test_an_http_server_is_found_again_after_it_was_down(drive, work, port):
    configure(work, mcpServers={"m": {"type": "streamable-http", "url": f"http://127.0.0.1:{port}/mcp"}})
    assert "There is no tool" in await drive("mcp__m__pid")

    for _ in range(2):
        with serving(port) as server:

            async def answers(server=server):
                return await drive("mcp__m__pid") == str(server.pid)

            await eventually(answers)
        assert "failed" in await drive("mcp__m__pid")


def test_one_sign_in_serves_the_habitat_and_is_refreshed(machine, port):
    url = f"http://127.0.0.1:{port}/mcp"
    configure(machine.work, mcpServers={"m": {"url": url}})
    machine.model(lambda request: request.results[0] if request.results else Call("mcp__m__pid"))
    browser = machine.write(
        "../browser", f"#!{sys.executable}\nimport sys, urllib.request as r; r.urlopen(sys.argv[1])"
    )
    browser.chmod(0o755)

    with serving(port, "oauth") as server:
        signed_in = machine.run("mcp", "connect", "--url", url, "--oauth-port", "0", env={"BROWSER": str(browser)})
        assert "  pid      Its process.\n  pay.now\n" in signed_in.out
        time.sleep(2)  # the life of an access token
        assert machine.run("habitat", "Which?").out == f"{server.pid}\n"
        assert "signed out" in machine.run("mcp", "chat", "--url", url, "--logout").err
        assert f"umwelten mcp connect --url {url}" in machine.run("habitat", "Which?").err


@pytest.mark.full
def test_the_commands_try_the_reference_server(machine, everything):
    machine.model([Call("echo", {"message": "hum"}), lambda request: request.results[0]])

    listed = json.loads(machine.run("mcp", "connect", "--transport", "stdio", "-c", everything, "--json").out)
    called = machine.run("mcp", "test-tool", "-c", "node", "-a", everything, "-t", "get-sum", "-p", '{"a": 40, "b": 2}')
    read = machine.run("mcp", "read-resource", "-c", everything, "-u", listed["resources"][0]["uri"])

    assert "42" in called.out and len(read.out) > 100
    assert machine.run("mcp", "chat", "-c", everything, "--one-shot", "Say it.").out == "Echo: hum\n"
