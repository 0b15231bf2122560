"""`ask_remote_agent` and `habitat chat`, with the shared server as the other side."""

import json
import signal

import pytest

from tests.support.habitats import Driver, calls, configure, put
from tests.support.served import name, story, talkative
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import eventually, until
from umwelten import Caller, ChannelBridge


def befriend(folder, url, token):
    configure(
        folder,
        agents=[{"id": "shop", "kind": "remote-habitat", "a2aUrlSecret": "SHOP_URL", "a2aTokenSecret": "SHOP_TOKEN"}],
    )
    return put(folder, {"secrets.json": json.dumps({"SHOP_URL": url, "SHOP_TOKEN": token})})


def asking(message):
    return calls(["ask_remote_agent", {"agentId": "shop", "message": message}])


@pytest.fixture
async def home(tmp_path, ada, engine):
    return await Driver.open(befriend(tmp_path, f"{ada.url}/a2a", ada.token))


async def test_the_remote_agent_remembers_and_gets_the_run(home, ada):
    chat = await home.habitat.create_interaction()
    await chat.chat(asking("SAY one"), run_id="run-1")

    [recalled] = json.loads((await chat.chat(asking("RECALL"))).content)

    assert json.loads(recalled)[:2] == [["user", "SAY one"], ["assistant", "one"]]
    assert await home("ask_remote_agent", agentId="shop", message="RECALL") == [["user", "RECALL"]]
    assert ada.get("/api/tasks?runId=run-1").json()["total"] == 1
    assert "no such luck" in await home("ask_remote_agent", agentId="shop", message="FAIL")


async def test_a_remote_approval_is_asked_here_and_a_cancel_goes_there(home, ada, deployments):
    chat, target = await home.habitat.create_interaction(), name()
    task = await chat.send(asking(calls(["deploy", {"target": target}])))
    [asked] = await task.wait_for_approvals()
    assert (target in asked.reason, deployments(target)) == (True, 0)

    await task.approve(asked)
    assert (f"deployed {target}" in (await task.result()).content, deployments(target)) == (True, 1)

    slow = await chat.send(asking("STORY 900 0.1"))
    await eventually(lambda: ada.get("/api/tasks?state=working").json()["total"])
    await eventually(lambda: "text-delta" in first_lines(ada))
    await slow.cancel()
    assert await eventually(lambda: ada.get("/api/tasks?state=canceled").json()["total"]) == 1


@pytest.mark.parametrize("verb", ["deny", "cancel"])
async def test_a_remote_task_does_not_go_on_waiting_for_a_yes_that_will_not_come(home, ada, verb):
    task = await (await home.habitat.create_interaction()).send(asking(calls(["deploy", {"target": name()}])))
    await task.wait_for_approvals()
    await getattr(task, verb)()
    assert await eventually(lambda: ada.get("/api/tasks?state=canceled").json()["total"]) == 1


async def test_an_agent_that_has_answered_before_is_waited_for_and_a_new_one_is_not(tmp_path, ada, engine, monkeypatch):
    monkeypatch.setattr("umwelten.protocols.a2a_client.FIRST_CONTACT_SECONDS", 0)
    away = []

    def proxy(request):
        if away:
            return Response(status=away.pop())
        reply = ada.request(request.method, request.path, content=request.data, headers={"a2a-version": "1.0"})
        return Response(reply.content, headers={"content-type": reply.headers["content-type"]})

    with stand_in(proxy) as (url, _):
        home = await Driver.open(befriend(tmp_path, url, ada.token))
        answers = []
        for statuses in ([503], [], [503, 503]):
            away += statuses
            answers.append(await home("ask_remote_agent", agentId="shop", message="SAY here"))
    assert ("status 503" in answers[0], answers[1:]) == (True, ["here", "here"])


def first_lines(ada):
    context = ada.get("/api/tasks?state=working").json()["tasks"][0]["context_id"]
    with ada.stream("GET", f"/api/chat/{context}/stream") as stream:
        return next(line for line in stream.iter_lines() if "text-delta" in line)


async def test_the_chain_goes_along_and_a_cycle_or_a_fourth_hop_is_refused(tmp_path, engine):
    def answer(request):
        if request.method == "GET":
            card = {
                "name": "old",
                "description": "",
                "version": "1",
                "protocolVersion": "0.3",
                "capabilities": {},
                "skills": [],
            }
            return Response(card | {"url": "http://127.0.0.1:9/a2a", "defaultInputModes": [], "defaultOutputModes": []})
        said = {"kind": "message", "messageId": "m", "role": "agent", "parts": [{"kind": "text", "text": "Aye."}]}
        return Response({"jsonrpc": "2.0", "id": request.json["id"], "result": said})

    with stand_in(answer) as (url, received):
        bridge = ChannelBridge((await Driver.open(befriend(tmp_path, url, "token-for-the-shop"))).habitat)

        async def through(*chain, is_operator=True):
            task = await bridge.handle_message(
                Caller(f"a2a:{name()}", is_operator=is_operator, chain=chain), asking("hi")
            )
            return json.loads((await task.result()).content)[0]

        assert await through("a", "b") == "Aye."
        assert "a cycle: shop → b → shop" in await through("shop", "b")
        assert "more than 3" in await through("a", "b", "c")
        assert "no tool named" in await through(is_operator=False)

    [sent] = [each for each in received if each.method == "POST"]
    assert (sent.json["method"], sent.headers["authorization"]) == ("message/send", "Bearer token-for-the-shop")
    assert sent.json["params"]["message"]["metadata"] == {"umwelten.agentChain": ["a", "b", "shop"]}


def test_a_caller_that_is_killed_picks_up_the_same_remote_task(machine, ada):
    machine.model(talkative)
    befriend(machine.work, ada.url, ada.token)
    caller = machine.start("habitat", asking(calls(["nap", {"seconds": 3}])))
    until(lambda: ada.get("/api/tasks").json()["total"])
    caller.crash()

    task = json.loads(machine.run("tasks", "wait", machine.tasks()[0]["id"], "--json").out)

    assert ("rested" in task["answer"], ada.get("/api/tasks").json()["total"]) == (True, 1)


def test_the_chat_command_streams_asks_and_cancels(served, ada, tmp_path, deployments):
    def chat(*arguments, token=ada.token, **options):
        return served.machine.start(
            "habitat", "chat", "--url", served.url, *arguments, env={"HABITAT_CHAT_TOKEN": token}, **options
        )

    (lines := tmp_path / "lines").write_text(
        "\n".join(["STORY 5 0.01", calls(["deploy", {"target": (target := name())}]), "yes", "/status"])
    )
    with lines.open() as typed:
        repl, refused, slow = chat("--session", "s", stdin=typed), chat("hi", token="wrong"), chat("STORY 900 0.1")

    assert repl.finish().out.splitlines()[:2] == [story(5), f'["deployed {target}"]']
    assert ("May deploy run?" in repl.err, f"session s@{ada.id}" in repl.out, deployments(target)) == (True, True, 1)
    assert "does not accept this one" in refused.finish(1).err
    until(lambda: ada.get("/api/tasks?state=working").json()["total"] and first_lines(ada))
    slow.send_signal(signal.SIGINT)
    slow.finish(130)
    assert ada.get("/api/tasks?state=canceled").json()["total"] == 1
