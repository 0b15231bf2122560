"""Gaia and its containers are killed, and no ask is lost."""

import asyncio
import json
import re
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import pytest
from temporalio.client import Client
from temporalio.runtime import Runtime, TelemetryConfig

from tests.durability.test_replay import anonymous, replay
from tests.gaia.running import RUNS_COMMANDS, SLOW_SECONDS, Gaia
from tests.gaia.tap import tapped
from tests.gaia.test_waking import SLEEPY
from tests.support.habitats import calls
from tests.support.machine import ROOT
from tests.support.served import answer_of
from tests.support.temporal import raw, summaries
from tests.support.waiting import until

CREATE, SEED, START = "POST /containers/create", r"PUT /containers/\w+/archive", r"POST /containers/\w+/start"
KEEP_LOG, REMOVE = r"GET /containers/\w+/logs", r"DELETE /containers/\w+"


class Killer:
    """Kills Gaia at the first request that matches, once it is armed."""

    def __init__(self):
        self.gaia = self.point = None

    def __call__(self, line, is_done):
        if self.point and re.fullmatch(self.point[0], line) and is_done == self.point[1]:
            self.point = None
            self.gaia.process.crash()
            if not is_done:
                raise ConnectionError

    def wait(self):
        until(lambda: self.gaia.process.poll() is not None, "the kill", SLOW_SECONDS)


@pytest.fixture
def killer(host, docker):
    with tempfile.TemporaryDirectory() as folder, tapped(docker, Path(folder, "tap"), killer := Killer()) as env:
        killer.tap = env
        yield killer


def full(*values):
    return pytest.param(*values, marks=pytest.mark.full)


@pytest.mark.parametrize(
    ("request_line", "is_done"),
    [
        full(r"POST /networks/create", True),
        full(r"POST /volumes/create", True),
        full(CREATE, False),
        (CREATE, True),
        full(SEED, True),
        full(START, False),
        full(START, True),
        full(KEEP_LOG, True),  # while it waits for readiness
    ],
)
def test_killing_gaia_during_a_start_leaves_one_container_and_the_ask_is_answered(
    host, docker, killer, request_line, is_done
):
    gaia = killer.gaia = Gaia(host, docker, env=killer.tap)
    ada = gaia.create("desk")
    killer.point = request_line, is_done

    try:
        task_id = ada.begin("SAY still here", messageId="the-one")
    except httpx2.TransportError:  # it was killed before it could say that it had stored the ask
        task_id = None
    killer.wait()
    gaia.restart()

    until(lambda: host.scripted.requests, "the stored ask to be answered", SLOW_SECONDS)
    assert task_id in (None, again := ada.begin("SAY still here", messageId="the-one"))
    assert answer_of(ada.task_in(again, "completed")) == "still here"
    assert [each["State"] for each in gaia.containers()] == ["running"]
    assert len(host.scripted.requests) == 1


@pytest.mark.full
def test_a_habitat_works_on_while_gaia_is_down_and_is_found_again(gaia, host, script):
    ada = gaia.create("desk")
    held, behind = ada.begin("HOLD one", contextId="c"), ada.begin("SAY two", contextId="c")
    until(lambda: script.held, seconds=SLOW_SECONDS)
    before = gaia.inspect("desk")["Id"]

    gaia.process.crash()
    host.kill("supervisor")
    host.kill("server")
    for file in host.temporal.glob("temporal.db*"):
        file.unlink()
    script.release()
    gaia.restart()

    assert [answer_of(ada.task_in(each, "completed")) for each in (held, behind)] == ["Released one.", "two"]
    assert (gaia.inspect("desk")["Id"], len(host.scripted.requests)) == (before, 2)


@pytest.mark.parametrize(
    ("request_line", "is_done"), [(r"GET /containers/[\w-]+/json", False), full(REMOVE, False), full(REMOVE, True)]
)
@pytest.mark.full
def test_killing_gaia_while_a_habitat_goes_to_sleep_loses_nothing(host, docker, killer, script, request_line, is_done):
    gaia = killer.gaia = Gaia(host, docker, env=killer.tap | SLEEPY)
    ada = gaia.create("desk")
    first = ada.begin("HOLD first", contextId="c")
    until(lambda: script.held, seconds=SLOW_SECONDS)

    killer.point = request_line, is_done
    script.release()
    killer.wait()
    gaia.restart(killer.tap)

    assert "Released first." in ada.ask("RECALL", contextId="c")
    assert answer_of(ada.task_in(first, "completed")) == "Released first."
    assert [each["State"] for each in gaia.containers()] == ["running"]


@pytest.mark.full
@pytest.mark.parametrize("request_line", [REMOVE, r"DELETE /volumes/.*"])
def test_killing_gaia_during_a_removal_finishes_it(host, docker, killer, request_line):
    gaia = killer.gaia = Gaia(host, docker, env=killer.tap)
    gaia.create("desk").ask("Hello")
    volume, killer.point = gaia.show("desk")["volume"], (request_line, False)

    with pytest.raises(httpx2.TransportError):
        gaia.api("DELETE", "habitats/desk?deleteVolume=true")
    gaia.restart()

    until(lambda: not gaia.api("GET", "habitats")["habitats"], seconds=SLOW_SECONDS)
    assert (gaia.containers(), docker.client.volume_labels(volume)) == ([], None)


@pytest.mark.full
def test_a_container_that_is_killed_mid_task_is_restarted_and_the_task_completes(gaia, host, docker, script, request):
    ada = gaia.create("desk", config=RUNS_COMMANDS)
    once = ada.begin(calls(["bash", {"command": "echo ran >> marks; sleep 600"}]))
    held = ada.begin("HOLD it")
    until(lambda: script.held and ada.get("/files/marks").is_success, seconds=SLOW_SECONDS)

    docker.client.api.kill(gaia.inspect("desk")["Id"])
    assert "exited with 137" in until(lambda: gaia.show("desk").get("error"))
    script.release()

    assert answer_of(ada.task_in(held, "completed")) == "Released it."
    assert "unknown" in answer_of(ada.task_in(once, "completed"))
    assert ada.get("/files/marks").text == "ran\n"
    assert (len(gaia.containers()), gaia.starts("desk")) == (1, 2)

    gaia.api("DELETE", "habitats/desk")
    with ThreadPoolExecutor(1) as pool:  # a thread that is made here is in the namespace
        found = pool.submit(asyncio.run, replayed(host.address())).result()
    assert {"start", "get ready", "deliver", "watch", "wake", "remove"} <= set(summaries(found["Lifecycle"]))
    assert [word for word in (b"HOLD", b"marks", b"gaia_") if word in raw(found["Lifecycle"])] == []
    for name, history in found.items() if (release := request.config.getoption("--record")) else ():
        text = json.dumps(anonymous(history.to_json_dict()), separators=(",", ":"))
        (ROOT / "tests" / "histories" / release / f"{name.lower()}-1.json").write_text(f"{text}\n")


async def replayed(address):
    """On a runtime of its own: the default one's threads are outside the namespace, and other tests need them there."""
    runtime = Runtime(telemetry=TelemetryConfig())
    client, found = await Client.connect(address, runtime=runtime), {}
    async for each in client.list_workflows():
        found[each.workflow_type] = await client.get_workflow_handle(each.id).fetch_history()
        assert (await replay(found[each.workflow_type], runtime)).replay_failure is None
    return found
