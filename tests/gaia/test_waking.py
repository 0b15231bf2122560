"""Habitats wake when they are asked, and sleep only when they agree to."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.gaia.running import RUNS_COMMANDS, SLOW_SECONDS, Gaia
from tests.support.habitats import calls
from tests.support.served import answer_of, message
from tests.support.waiting import until

SLEEPY = {"GAIA_IDLE_REAP_MINUTES": "0.02", "GAIA_IDLE_REAP_INTERVAL_MINUTES": "0.003"}


def test_ten_calls_at_once_to_a_dormant_habitat_are_one_start_and_ten_answers(gaia, host):
    ada = gaia.create("desk")

    with ThreadPoolExecutor(10) as pool:
        tasks = list(pool.map(lambda number: ada.say(f"SAY answer {number}"), range(10)))

    assert [each["status"]["state"] for each in tasks] == ["submitted"] * 10
    assert "wake" in tasks[0]["metadata"]["umwelten.waitingFor"]
    assert [answer_of(ada.task_in(each["id"], "completed")) for each in tasks] == [f"answer {n}" for n in range(10)]
    assert gaia.starts("desk") == len(gaia.containers()) == 1
    assert len(host.scripted.requests) == 10


@pytest.mark.full
def test_a_stream_from_a_dormant_habitat_has_one_task_and_then_the_answer(gaia):
    ada = gaia.create("desk")
    new = {"messageId": "one", "role": "ROLE_USER", "parts": [{"text": "STORY 3 0"}]}

    with ThreadPoolExecutor() as pool:
        streaming = pool.submit(lambda: list(ada.events("SendStreamingMessage", message=new)))
        old = list(ada.events("message/stream", message=message("STORY 2 0")))
    command = ada.say("/help")

    assert [each["kind"] for each in old].count("task") == 1
    assert (old[0]["status"]["state"], answer_of(old[-1]), old[-1]["final"]) == ("submitted", "w0 w1", True)
    assert ["task" in each for each in streaming.result()] == [True] + [False] * (len(streaming.result()) - 1)
    assert answer_of(streaming.result()[-1]["statusUpdate"]) == "w0 w1 w2"
    assert "/reset" in command["parts"][0]["text"]


@pytest.mark.full
def test_running_work_keeps_a_habitat_awake_and_a_parked_task_does_not(host, docker, script):
    gaia = Gaia(host, docker, env=SLEEPY)
    ada, other = gaia.create("desk"), gaia.create("idler")
    held = ada.begin("HOLD long")
    until(lambda: script.held, seconds=SLOW_SECONDS)

    # By the time that another has woken, idled and been reaped, this one has long been due.
    done = other.say("SAY done")["id"]
    other.task_in(done, "completed")
    gaia.in_state("idler", "dormant")
    assert gaia.show("desk")["state"] == "awake"
    assert ada.post("/api/sleep", json={"force": True}).status_code == 404

    parked = ada.begin(calls(["bash", {"command": "echo ran"}]))
    script.release()
    gaia.in_state("desk", "dormant")
    assert gaia.containers() == []
    assert answer_of(ada.task_in(held, "completed")) == "Released long."
    ada.task_in(parked, "input-required")
    assert gaia.visit("desk", gaia.user()).get("/agent-card").json()["url"] == f"{ada.url}/a2a"
    assert ada.get("/health").status_code == 502
    assert "Going to sleep" in gaia.api("GET", "habitats/desk/logs")["logs"]
    assert gaia.starts("desk") == 1

    ada.say("yes", taskId=parked)
    assert "ran" in answer_of(ada.task_in(parked, "completed"))
    assert gaia.starts("desk") == 2


@pytest.mark.full
def test_calls_that_race_with_reaping_are_each_answered_once(host, docker):
    gaia = Gaia(host, docker, env=SLEEPY | {"GAIA_IDLE_REAP_MINUTES": "0.001"})
    ada = gaia.create("desk")

    for number in range(6):
        assert ada.ask(f"SAY {number}") == str(number)
        gaia.in_state("desk", "draining", "stopping", "dormant")

    assert [each.prompt for each in host.scripted.requests] == [f"SAY {number}" for number in range(6)]


@pytest.mark.full
def test_a_schedule_wakes_a_dormant_habitat_and_not_a_stopped_one(host, docker):
    gaia = Gaia(host, docker, env=SLEEPY)
    gaia.create("clock", config={"schedules": [{"name": "tick", "cron": "*/20 * * * * *", "prompt": "SAY tock"}]})

    def asleep():
        return gaia.starts("clock") and (found := gaia.show("clock"))["state"] == "dormant" and found

    assert until(asleep, seconds=SLOW_SECONDS)["wakeAt"]
    fired, starts = len(host.scripted.requests), gaia.starts("clock")
    until(lambda: len(host.scripted.requests) > fired, seconds=SLOW_SECONDS)

    assert gaia.starts("clock") > starts
    assert gaia.api("POST", "habitats/clock/stop")["state"] == "stopped"
    assert "wakeAt" not in gaia.show("clock")


@pytest.mark.full
def test_the_cap_evicts_the_longest_idle_and_queues_the_rest(host, docker, script):
    gaia = Gaia(host, docker, env={"GAIA_MAX_AWAKE": "2"})
    first, second, third = (gaia.create(name) for name in ("first", "second", "third"))
    early, late = first.begin("HOLD early"), second.begin("HOLD late")
    until(lambda: len(script.held) == 2, seconds=SLOW_SECONDS)

    waiting = third.say("SAY third")
    assert "a place among the awake" in waiting["metadata"]["umwelten.waitingFor"]
    assert third.rpc("tasks/cancel", id=third.say("SAY never")["id"])["status"]["state"] == "canceled"
    assert len(gaia.containers()) == 2

    script.release("late")
    assert answer_of(third.task_in(waiting["id"], "completed")) == "third"
    assert [gaia.show(name)["state"] for name in ("first", "second")] == ["awake", "dormant"]

    script.release("early")
    first.task_in(early, "completed")
    assert answer_of(second.task_in(late, "completed")) == "Released late."
    assert second.ask("SAY again") == "again"
    assert [gaia.show(name)["state"] for name in ("first", "third")] == ["awake", "dormant"]
    assert "SAY never" not in [each.prompt for each in host.scripted.requests]


@pytest.mark.full
def test_a_habitat_calls_a_peer_below_it_directly_and_gives_up_its_place_while_it_waits(host, docker):
    gaia = Gaia(host, docker, env={"GAIA_MAX_AWAKE": "1"})
    boss = gaia.create("boss", config=RUNS_COMMANDS)
    clerk = gaia.create("clerk", parent="boss")
    gaia.create("stranger")

    assert boss.use("ask_remote_agent", agentId="clerk", message="SAY filed") == "filed"

    [task] = clerk.get("/api/tasks").json()["tasks"]
    assert task["user_id"] == "habitat:boss"
    keys = {"clerk": gaia.environment("clerk")}
    door = gaia.machine.enter_context(type(clerk)(keys["clerk"]["GAIA_URL"], keys["clerk"]["HABITAT_API_KEY"]))
    for upward in ("boss", "stranger", "clerk", "nobody"):
        refused = door.post("/directory/resolve", json={"agent": {"id": upward}})
        assert (refused.status_code, "only down the tree" in refused.text) == (403, True)
    assert door.get("/api/habitats").json() == {"habitats": []}
    assert gaia.starts("stranger") == 0
    assert "below itself" in json.dumps(gaia.api("PUT", "habitats/boss", {"parent": "clerk"}, expect=[400]))


@pytest.mark.full
def test_gaias_tool_passes_an_approval_up_and_the_other_protocols_wake_a_habitat_too(host, docker):
    gaia = Gaia(host, docker, env=SLEEPY)
    ada = gaia.create("desk")
    command = calls(["bash", {"command": "echo approved"}])

    task = gaia.operator.say(calls(["ask_habitat", {"id": "desk", "message": command}]))
    assert (task["status"]["state"], "desk wants to run bash" in answer_of(task)) == ("input-required", True)
    gaia.in_state("desk", "dormant")
    assert "approved" in answer_of(gaia.operator.say("yes", taskId=task["id"]))

    gaia.in_state("desk", "dormant")
    assert (
        "Asia/Tokyo"
        in ada.mcp("tools/call", name="current_time", arguments={"timezone": "Asia/Tokyo"})["content"][0]["text"]
    )
    gaia.in_state("desk", "dormant")
    reply = ada.post(
        "/v1/chat/completions", json={"model": "desk", "messages": [{"role": "user", "content": "SAY hi"}]}
    )
    assert reply.json()["choices"][0]["message"]["content"] == "hi"
    gaia.in_state("desk", "dormant")
    assert (
        "streamed"
        in ada.post("/chat", json={"id": "t", "messages": [{"role": "user", "content": "SAY streamed"}]}).text
    )
