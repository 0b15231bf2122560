import contextlib
import json

import httpx2
import pytest
from mcp import Client, types
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import MCPError

from tests.support.habitats import calls
from tests.support.served import answer_of, name
from tests.support.waiting import until

TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


@contextlib.asynccontextmanager
async def connected(caller, **options):
    async with (
        httpx2.AsyncClient(headers={"authorization": f"Bearer {caller.token}"}, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(f"{caller.url}/mcp", http_client=http), **options) as client,
    ):
        yield client


@pytest.mark.parametrize("mode", ["auto", "legacy"])
async def test_the_official_client_gets_tools_prompts_and_resources(ada, mode):
    progress = []

    async def note(_, __, text):
        progress.append(text)

    async with connected(ada, mode=mode) as client:
        tools = {each.name: each for each in (await client.list_tools()).tools}
        read = await client.call_tool("read_file", {"path": "notes.md"})
        refused = [await client.call_tool("read_file", given) for given in ({"path": "secrets.json"}, {"paht": 1})]
        await client.call_tool("nap", {"seconds": 0.2}, progress_callback=note)
        await client.call_tool("ask", {"message": "SAY first", "contextId": "c"})
        recalled = await client.call_tool("ask", {"message": "RECALL", "contextId": "c"})
        chart = await client.call_tool("chart", {"title": "x"})
        link = (await client.call_tool("publish_artifact", {"path": "notes.md"})).content[-1]
        resources = [each for each in (await client.list_resources()).resources if "ui://shell/" not in each.uri]
        contents = [(await client.read_resource(each.uri)).contents[0].text for each in resources]
        prompts = (await client.list_prompts()).prompts
        haiku = await client.get_prompt("haiku", {"arguments": "rain"})
        with pytest.raises(MCPError, match='no tool "bash"'):
            await client.call_tool("bash", {"command": "true"})

    assert {"ask", "read_file", "deploy"} <= tools.keys()
    assert not {"bash", "secrets_list", "drive_list"} & tools.keys()
    assert (tools["read_file"].annotations.read_only_hint, tools["deploy"].annotations.read_only_hint) == (True, False)
    assert (read.is_error, "buy oat milk" in read.content[0].text) == (False, True)
    assert [each.is_error for each in refused] == [True, True]
    assert progress == ["dozing"]
    assert json.loads(recalled.content[0].text)[:2] == [["user", "SAY first"], ["assistant", "first"]]
    assert [each.type for each in chart.content] == ["resource", "text"]
    assert ([each.uri for each in resources], contents) == ([link.uri, "ui://chart/x"], ["buy oat milk", "<b>x</b>"])
    assert [each.name for each in prompts] == ["haiku"]
    assert "Write a haiku about rain." in haiku.messages[0].content.text
    assert [each["firstPrompt"] for each in ada.get("/api/sessions").json()["sessions"]] == ["SAY first"]


@pytest.mark.parametrize(("action", "runs"), [("accept", 1), ("decline", 0)])
async def test_a_client_that_can_ask_its_user_is_given_the_question(ada, deployments, action, runs):
    target, asked = name(), []

    async def ask(_, params):
        asked.append(params.message)
        return types.ElicitResult(action=action)

    async with connected(ada, elicitation_callback=ask) as client:
        result = await client.call_tool("deploy", {"target": target})

    assert asked == [f'May deploy run? {{"target": "{target}"}}']
    assert (result.is_error, deployments(target)) == (not runs, runs)


async def test_any_other_client_is_told_how_a_person_approves_and_then_fetches_the_result(ada, deployments):
    async with connected(ada, mode="legacy") as client:
        parked = await client.call_tool("deploy", {"target": (target := name())})
        task_id = parked.meta["umwelten/taskId"]
        assert (parked.is_error, deployments(target)) == (True, 0)
        assert f"/api/tasks/{task_id}/approve" in parked.content[0].text

        ada.post(f"/api/tasks/{task_id}/approve").raise_for_status()
        result = await client.call_tool("wait_for_task", {"taskId": task_id})

    assert (result.content[0].text, deployments(target)) == (f"deployed {target}", 1)


def test_the_tasks_extension_shows_the_same_task_as_a2a(ada, deployments):
    def when(status):
        return until(lambda: (found := ada.mcp("tasks/get", taskId=task_id))["status"] == status and found)

    prompt = calls(["deploy", {"target": (target := name())}])
    created = ada.mcp("tools/call", capabilities=TASKS, name="ask", arguments={"message": prompt})
    task_id = created["taskId"]
    [key] = when("input_required")["inputRequests"]
    assert (created["resultType"], ada.rpc("tasks/get", id=task_id)["status"]["state"]) == ("task", "input-required")

    ada.mcp("tasks/update", taskId=task_id, inputResponses={"stale": {"action": "accept"}})
    assert deployments(target) == 0
    ada.mcp("tasks/update", taskId=task_id, inputResponses={key: {"action": "accept"}})
    assert when("completed")["result"]["content"][0]["text"] == answer_of(ada.rpc("tasks/get", id=task_id))

    task_id = ada.begin("STORY 900 0.1")
    ada.mcp("tasks/cancel", taskId=task_id)
    when("cancelled")
    assert ada.rpc("tasks/get", id=task_id)["status"]["state"] == "canceled"


def test_a_slow_tool_becomes_a_task_and_a_failure_is_a_result(ada):
    slow = ada.mcp("tools/call", capabilities=TASKS, name="nap", arguments={"seconds": 60})
    failed = ada.mcp("tasks/get", taskId=ada.say("FAIL")["id"])

    assert (slow["resultType"], slow["status"]) == ("task", "working")
    assert ada.post(f"/api/tasks/{slow['taskId']}/cancel").json()["ended_at"]
    assert (failed["status"], failed["result"]["isError"]) == ("completed", True)


def test_malformed_requests_get_their_codes(ada):
    accept = {"accept": "application/json, text/event-stream"}
    bodies = ["{", "[]", '{"jsonrpc":"2.0","id":1}']

    assert [ada.post("/mcp", content=each, headers=accept).json()["error"]["code"] for each in bodies] == [
        -32700,
        -32600,
        -32600,
    ]
    assert ada.mcp("nope")["error"]["code"] == -32601
    assert ada.mcp("tools/call")["error"]["code"] == ada.mcp("tasks/get", taskId="nope")["error"]["code"] == -32602
    assert ada.get("/mcp").status_code == 405
