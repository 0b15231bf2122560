"""Servers and workers that are killed, stopped and started again."""

import hashlib
import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.server.conftest import TOOLS
from tests.support.habitats import configure
from tests.support.served import KEY, Server, answer_of, message, story, talkative
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until
from umwelten.testing import Call, Reply


@pytest.fixture
def machine(machine):
    machine.env |= {"HABITAT_API_KEY": KEY}
    configure(machine.work, allowedHosts=["127.0.0.1"])
    return machine


def streamed(updates):
    """The answer as a 1.0 client builds it, and how often it had to begin."""
    text, beginnings = "", 0
    for chunk in (each["artifactUpdate"] for each in updates if "artifactUpdate" in each):
        beginnings += not chunk.get("append")
        text = (text if chunk.get("append") else "") + chunk["artifact"]["parts"][0]["text"]
    return text, beginnings


def test_a_task_outlives_its_server_and_its_webhook_and_its_terminal_hear_of_it(either_store, machine):
    released = threading.Event()

    def script(request):
        if not request.results:
            return Call("deploy", {"target": request.prompt})
        return Reply(story(20), seconds_per_chunk=0 if released.is_set() else 60)

    model = machine.model(script)
    machine.tool("deploy", TOOLS["deploy"])
    hook, received = machine.enter_context(stand_in(lambda _: Response(status=200 if released.is_set() else 503)))
    server = Server(machine)
    sent = message("a")
    task_id = server.operator.begin("a", messageId=sent["messageId"], webhook={"url": hook})
    terminal = machine.start("habitat", "chat", "--url", server.url, "--token", KEY, "--one-shot", "b")
    until(lambda: len(model.requests) == 4)

    server.process.crash()
    old = {"id": "old", "contextId": "c", "status": {"state": "TASK_STATE_WORKING"}}
    file = hashlib.sha256(b"old").hexdigest()
    machine.write(f"tasks/{file}.task.json", json.dumps({"version": 2, "id": "old", "task": old}))
    machine.write(
        f"push-notifications/{file}.push.json",
        json.dumps({"version": 1, "taskId": "old", "configs": [{"url": f"{hook}/old"}]}),
    )
    released.set()
    client = Server(machine, port=server.port).operator

    assert answer_of(client.task_in(task_id, "completed")) == story(20)
    assert client.mcp("tasks/get", taskId=task_id)["result"]["content"][0]["text"] == story(20)
    assert client.rpc("message/send", message=sent)["id"] == task_id
    until(
        lambda: (
            {(each.json["id"], each.json["status"]["state"]) for each in received}
            >= {(task_id, "completed"), ("old", "failed")}
        )
    )
    assert terminal.finish().out == story(20) + "\n"
    assert [(machine.home / f"deployed-{each}").read_text() for each in "ab"] == ["x", "x"]
    assert len(machine.tasks()) == 2


def test_a_retry_tells_no_word_twice_a_cancel_stops_the_model_and_a_drain_finishes_its_streams(machine):
    heard, sent = threading.Semaphore(0), []

    class Broken(list):
        """It breaks off once its reader has had both words."""

        def __iter__(self):
            yield {"choices": [{"index": 0, "delta": {"content": "a b"}}]}
            heard.acquire(timeout=60)

    broken = Reply(chunks=Broken(), drop=True)
    attempts = {"same": iter([broken, Reply("a b c")]), "other": iter([broken, Reply("a x")])}

    class Endless(list):
        def __iter__(self):
            try:
                while True:
                    yield {"choices": [{"index": 0, "delta": {"content": "on "}}]}
            finally:
                sent.append("hung up")

    def script(request):
        if request.prompt == "endless":
            return Reply(chunks=Endless(), seconds_per_chunk=0.05)
        return next(attempts[request.prompt]) if request.prompt in attempts else talkative(request)

    machine.model(script)
    server = Server(machine, env={"UMWELTEN_GRACE_SECONDS": "60"})
    client = server.operator

    def stream(text):
        return client.events(
            "SendStreamingMessage", message={"messageId": text, "role": "ROLE_USER", "parts": [{"text": text}]}
        )

    def retried(text):
        updates = stream(text)
        first = next(each for each in updates if "artifactUpdate" in each)
        heard.release()
        return streamed([first, *updates])

    assert (retried("same"), retried("other")) == (("a b c", 1), ("a x", 2))

    endless = stream("endless")
    task_id = next(each for each in endless if "artifactUpdate" in each)["artifactUpdate"]["taskId"]
    client.rpc("CancelTask", id=task_id)
    assert [*endless][-1]["statusUpdate"]["status"]["state"] == "TASK_STATE_CANCELED"
    until(lambda: sent, "the model's connection to close")

    last = stream("STORY 60 0.05")
    begun = [next(last)]
    server.process.send_signal(signal.SIGTERM)
    until(lambda: client.get("/ready").status_code == 503)
    refused = client.post("/api/chat", json={"messages": [{"role": "user", "content": "hi"}]})
    assert (refused.status_code, streamed([*begun, *last])) == (503, (story(60), 1))
    assert "Traceback" not in server.process.finish().err


@pytest.mark.timeout(900)
@pytest.mark.parametrize("count", [20, pytest.param(200, marks=pytest.mark.full)])
@pytest.mark.full
def test_two_servers_and_two_workers_finish_every_task_when_one_of_each_is_killed(postgresql, machine, count):
    halfway, killed = threading.Semaphore(0), threading.Event()

    class Held(list):
        """Each story stops in the middle until the processes are dead."""

        def __iter__(self):
            for number, chunk in enumerate(Reply(story(30)).as_chunks()):
                if number == 15:
                    halfway.release()
                    killed.wait(600)
                yield chunk

    machine.model(lambda _: Reply(chunks=Held(), seconds_per_chunk=0.01))
    machine.env |= {"UMWELTEN_DATABASE_URL": postgresql(), "UMWELTEN_IDLE_SECONDS": "600"}
    machine.run("up")
    machine.env |= {"TEMPORAL_ADDRESS": machine.address()}
    doomed, lasting = (Server(machine, "--no-worker", wait=False) for _ in range(2))
    workers = [Server(machine, command=["worker"], wait=False) for _ in range(2)]
    for each in (doomed, lasting, *workers):
        each.wait()

    def in_hand(process):
        return float(process.operator.get("/metrics").text.partition("\numwelten_tasks_in_hand ")[2].split()[0])

    with ThreadPoolExecutor(count) as pool:
        ids = [(doomed, lasting)[number % 2].operator.begin("go") for number in range(count)]
        watched = ids[: min(count, 50)]
        streams = [lasting.operator.events("SubscribeToTask", id=each) for each in watched]
        firsts = [next(each for each in stream if "artifactUpdate" in each) for stream in streams]
        assert all(halfway.acquire(timeout=120) for _ in ids)
        busiest = max(workers, key=in_hand)
        assert (in_hand(busiest) >= count / 2, in_hand(doomed), in_hand(lasting)) == (True, 0, 0)
        busiest.process.crash()
        doomed.process.crash()
        killed.set()
        told = [*pool.map(lambda first, rest: streamed([first, *rest]), firsts, streams)]

    assert set(told) == {(story(30), 1)}
    assert {answer_of(lasting.operator.task_in(each, "completed")) for each in ids} == {story(30)}
    assert lasting.operator.get("/api/activity").json()["tasks"]["byState"] == {"completed": count}
