import base64
import hashlib
import json

import httpx
import pytest
from a2a.client import ClientConfig, ClientFactory
from a2a.client.card_resolver import A2ACardResolver
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotCancelableError, TaskNotFoundError

from tests.support.habitats import calls
from tests.support.served import answer_of, message, name, story
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until


def request(text, **fields):
    return a2a.SendMessageRequest(
        message=a2a.Message(message_id=name(), role=a2a.ROLE_USER, parts=[a2a.Part(text=text)], **fields)
    )


@pytest.mark.parametrize("version", ["1.0", "0.3"])
async def test_the_official_python_client_sends_streams_gets_and_cancels(ada, version):
    async with httpx.AsyncClient(headers=ada.headers.items(), timeout=60, trust_env=False) as http:
        card = await A2ACardResolver(http, ada.url).get_agent_card()
        [interface] = [each for each in card.supported_interfaces if each.protocol_version == version]
        del card.supported_interfaces[:]
        card.supported_interfaces.append(interface)
        streaming, plain = (ClientFactory(ClientConfig(each, httpx_client=http)).create(card) for each in (True, False))

        [whole] = [each.task async for each in plain.send_message(request("SAY one", context_id="c"))]
        events = [each async for each in streaming.send_message(request("STORY 12 0.02", context_id="c"))]
        slow = streaming.send_message(request("STORY 900 0.1"))
        slow_id = (await anext(slow)).task.id
        canceled = await plain.cancel_task(a2a.CancelTaskRequest(id=slow_id))
        last = [each async for each in slow][-1]
        again = await plain.get_task(a2a.GetTaskRequest(id=whole.id, history_length=1))
        with pytest.raises(TaskNotFoundError):
            await plain.get_task(a2a.GetTaskRequest(id="nope"))
        with pytest.raises(TaskNotCancelableError):
            await plain.cancel_task(a2a.CancelTaskRequest(id=whole.id))

    assert card.security_schemes["bearer"].http_auth_security_scheme.bearer_format == "JWT"
    assert whole.status.message.parts[0].text == whole.artifacts[0].parts[0].text == "one"
    assert [each.role for each in whole.history] == [a2a.ROLE_USER, a2a.ROLE_AGENT]
    assert [each.role for each in again.history] == [a2a.ROLE_AGENT]
    pieces = [
        each.artifact_update.artifact if version == "1.0" else each.status_update.status.message for each in events[:-1]
    ]
    texts = [part.text for each in pieces for part in each.parts]
    assert "".join(texts) == events[-1].status_update.status.message.parts[0].text == story(12)
    assert len(texts) > 2
    assert canceled.status.state == last.status_update.status.state == a2a.TASK_STATE_CANCELED


def test_an_answer_has_its_usage_its_run_and_the_id_that_a_repeat_gets_too(served, ada):
    sent = message(f"SAY {name()}", metadata={"runId": "run-7"})
    first, again = (ada.rpc("message/send", message=sent) for _ in range(2))
    others = served.user().rpc("message/send", message=sent)
    ada.headers["x-run-id"] = "run-8"
    by_header = ada.say("hi")

    assert first == again
    assert others["id"] != first["id"]
    assert sum(each.prompt == sent["parts"][0]["text"] for each in served.model.requests) == 2
    assert first["history"][0]["messageId"] == sent["messageId"]
    usage = {"promptTokens": 10, "completionTokens": 5, "totalTokens": 15}
    assert (
        first["status"]["message"]["metadata"].items() >= {"usage": usage, "provider": "vllm", "model": "model"}.items()
    )
    assert type(first["status"]["message"]["metadata"]["usage"]["totalTokens"]) is int
    assert (first["metadata"]["runId"], by_header["metadata"]["runId"]) == ("run-7", "run-8")
    assert [each["id"] for each in ada.get("/api/tasks?runId=run-7").json()["tasks"]] == [first["id"]]


def test_an_empty_message_and_a_command_get_a_message_and_a_failure_gets_its_cause(ada):
    ada.say("SAY before", contextId="c")

    assert ada.say(" ")["kind"] == ada.say("/reset", contextId="c")["kind"] == "message"
    assert json.loads(answer_of(ada.say("RECALL", contextId="c"))) == [["user", "RECALL"]]
    failed = ada.say("FAIL")
    assert failed["status"]["state"] == "failed"
    assert "no such luck" in answer_of(failed)


def test_files_and_data_reach_the_model(ada):
    with stand_in(lambda _: Response(b"from afar", headers={"content-type": "text/plain"})) as (url, _):
        inline = {
            "kind": "file",
            "file": {"name": "../a.txt", "bytes": base64.b64encode("crème".encode("utf-16")).decode()},
        }
        linked = {"kind": "file", "file": {"uri": f"{url}/b.txt"}}
        seen = answer_of(
            ada.say([{"kind": "text", "text": "RECALL"}, {"kind": "data", "data": {"n": 1}}, inline, linked])
        )
    binary = {"kind": "file", "file": {"name": "a.zip", "bytes": base64.b64encode(b"PK\0\0").decode()}}

    assert all(
        part in json.dumps(json.loads(seen), ensure_ascii=False) for part in ("crème", "from afar", "b.txt", ": 1}")
    )
    assert ada.reply("message/send", message=message([binary]))["error"]["code"] == -32005


def test_an_approval_is_input_required_and_a_repeated_yes_does_not_approve_the_next_call(ada, deployments):
    first, second = name(), name()
    events = [
        *ada.events(
            "message/stream", message=message(calls(["deploy", {"target": first}], ["deploy", {"target": second}]))
        )
    ]
    task_id, asked = events[0]["id"], events[-1]["status"]["message"]["parts"][1]["data"]["approvals"]
    assert (events[-1]["status"]["state"], events[-1]["final"]) == ("input-required", True)
    assert [each["arguments"]["target"] for each in asked] == [first, second]

    unknown = message([{"kind": "data", "data": {"approve": True, "ids": ["other"]}}], taskId=task_id)
    assert asked[0]["id"] in ada.reply("message/send", message=unknown)["error"]["message"]
    yes = message([{"kind": "data", "data": {"approve": True, "ids": [asked[0]["id"]]}}], taskId=task_id)
    assert [*ada.events("message/stream", message=yes)][-1]["status"]["state"] == "input-required"
    until(lambda: deployments(first))
    repeat = message("yes", taskId=task_id, messageId=yes["messageId"])
    assert ada.rpc("message/send", message=repeat)["status"]["state"] == "input-required"
    done = ada.say("No.", taskId=task_id)

    assert "did not approve" in json.loads(answer_of(done))[1]
    assert (deployments(first), deployments(second)) == (1, 0)
    assert ada.reply("message/send", message=message("yes", taskId=task_id))["error"]["code"] == -32004


def test_a_stream_that_is_dropped_is_taken_up_with_every_word_once(ada):
    stream = ada.events("message/stream", message=message("STORY 40 0.03"))
    task_id = next(stream)["id"]
    next(each for each in stream if "message" in each.get("status", {}))
    stream.close()

    events = [*ada.events("tasks/resubscribe", id=task_id)]

    assert "".join(answer_of(each) for each in events[1:-1] if "message" in each.get("status", {})) == story(40)
    assert (events[-1]["status"]["state"], events[-1]["final"]) == ("completed", True)
    assert ada.reply("SubscribeToTask", id=task_id)["error"]["code"] == -32004


def test_tasks_are_listed_in_pages_the_latest_first(ada):
    ids = [ada.say("hi", contextId="a" if number < 3 else "b")["id"] for number in range(4)]
    failed = ada.say("FAIL")["id"]

    first = ada.rpc("ListTasks", pageSize=3)
    second = ada.rpc("ListTasks", pageSize=3, pageToken=first["nextPageToken"], includeArtifacts=True)

    assert [each["id"] for each in first["tasks"] + second["tasks"]] == [failed, *reversed(ids)]
    assert (first["totalSize"], second["nextPageToken"]) == (5, "")
    assert ("artifacts" in first["tasks"][1], len(second["tasks"][0]["artifacts"])) == (False, 1)
    assert [each["id"] for each in ada.rpc("ListTasks", contextId="b")["tasks"]] == ids[3:]
    assert [each["id"] for each in ada.rpc("ListTasks", status="TASK_STATE_FAILED")["tasks"]] == [failed]


def test_an_artifact_and_a_ui_resource_belong_to_the_task_that_made_them(ada):
    made = calls(["publish_artifact", {"path": "notes.md", "name": "List"}], ["chart", {"title": "sales"}])
    task, later = ada.say(made, contextId="c"), ada.say("hi", contextId="c")

    [file] = [part["file"] for each in task["artifacts"] for part in each["parts"] if part["kind"] == "file"]
    download, shown = ada.get(file["uri"]), task["status"]["message"]["parts"][1]
    assert (file["name"], file["mimeType"], download.text) == ("List", "text/markdown", "buy oat milk")
    assert file["uri"].startswith(f"{ada.url}/files/artifacts/")
    assert download.headers["content-security-policy"].startswith("sandbox")
    assert shown["data"] == {"uri": "ui://chart/sales", "mimeType": "text/html", "text": "<b>sales</b>"}
    assert shown["metadata"] == {"mcpUi": True, "outputMode": "text/html+mcp", "mimeType": "text/html"}
    assert [each["artifactId"] for each in later["artifacts"]] == ["answer"]


def test_a_webhook_is_tried_until_it_answers_and_hears_of_a_question_and_of_the_end(ada):
    def answer(_):
        return Response(status=503 if len(received) < 3 else 204)

    with stand_in(answer) as (url, received):
        hook = {"url": url, "token": "t0ken", "authentication": {"schemes": ["Bearer"], "credentials": "proof"}}
        task_id = ada.begin(calls(["deploy", {"target": name()}]), webhook=hook)
        until(lambda: received[2:] and received[-1].json["status"]["state"] == "input-required")
        listed = ada.rpc("tasks/pushNotificationConfig/list", id=task_id)
        ada.rpc("CreateTaskPushNotificationConfig", taskId=task_id, id="gone", url=f"{url}/gone")
        ada.rpc("DeleteTaskPushNotificationConfig", taskId=task_id, id="gone")
        ada.rpc("CreateTaskPushNotificationConfig", taskId=task_id, id="new", url=f"{url}/new")
        ada.say("yes", taskId=task_id)
        until(lambda: sum(b"ompleted" in each.data or b"COMPLETED" in each.data for each in received) == 2)

    last = {each.path: each for each in received}
    assert (last["/"].json["kind"], last["/"].json["id"], last["/"].json["status"]["state"]) == (
        "task",
        task_id,
        "completed",
    )
    assert (last["/"].headers["x-a2a-notification-token"], last["/"].headers["authorization"]) == (
        "t0ken",
        "Bearer proof",
    )
    assert last["/new"].json["task"]["status"]["state"] == "TASK_STATE_COMPLETED"
    assert [each["pushNotificationConfig"]["id"] for each in listed] == [task_id]
    assert "proof" not in json.dumps(listed)


def test_a_webhook_or_a_file_at_a_private_address_is_refused(ada):
    with stand_in(lambda _: Response()) as (url, received):
        private = url.replace("127.0.0.1", "127.0.0.2")
        hooked = ada.reply(
            "message/send", message=message("hi"), configuration={"pushNotificationConfig": {"url": private}}
        )
        linked = ada.reply("message/send", message=message([{"kind": "file", "file": {"uri": private}}]))

    assert all("private address" in each["error"]["message"] for each in (hooked, linked))
    assert (received, ada.rpc("ListTasks")["totalSize"]) == ([], 0)


@pytest.mark.parametrize("version", [1, 2])
def test_a_task_that_exists_only_as_a_file_is_read_by_operators(served, ada, version):
    ids = {state: name() for state in ("completed", "working")}
    for state, task_id in ids.items():
        said = {"messageId": "m", "role": "agent", "parts": [{"kind": "text", "text": "Long ago."}]}
        status = {"state": state, "message": said, "timestamp": "2026-01-02T03:04:05.000Z"}
        if version == 2:
            status |= {"state": f"TASK_STATE_{state.upper()}", "message": said | {"role": "ROLE_AGENT"}}
        task = {"kind": "task", "id": task_id, "contextId": ids["working"], "status": status}
        file = f"tasks/{hashlib.sha256(task_id.encode()).hexdigest()}.task.json"
        served.machine.write(file, json.dumps({"version": version, "id": task_id, "task": task}))

    done, lost = (served.operator.rpc("tasks/get", id=each) for each in ids.values())

    assert (done["status"]["state"], answer_of(done)) == ("completed", "Long ago.")
    assert (lost["status"]["state"], lost["status"]["message"]["metadata"]) == (
        "failed",
        {"umwelten.task.abandoned": True},
    )
    assert {each["id"] for each in served.operator.rpc("ListTasks", contextId=ids["working"])["tasks"]} == {
        *ids.values()
    }
    assert ada.reply("tasks/get", id=ids["completed"])["error"]["code"] == -32001


def rpc(method, params):
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})


MALFORMED = [
    ("", -32700),
    ('{"jsonrpc":', -32700),
    (b"\xff\xfe\x00", -32700),
    ("[" * 50_000, -32700),
    ('{"jsonrpc":"2.0","id":NaN,"method":"GetTask"}', -32700),
    ("[]", -32600),
    ("7", -32600),
    (f"[{rpc('GetTask', {'id': 'x'})}]", -32600),
    ('{"id":1,"method":"GetTask"}', -32600),
    ('{"jsonrpc":"2.0","id":1}', -32600),
    ('{"jsonrpc":"2.0","id":1,"method":7}', -32600),
    ('{"jsonrpc":"2.0","id":{},"method":"GetTask"}', -32600),
    ('{"jsonrpc":"2.0","id":1e999,"method":"GetTask"}', -32600),
    (rpc("tasks/nope", {}), -32601),
    (rpc("tasks/get", {}), -32602),
    (rpc("GetTask", {}), -32602),
    (rpc("GetTask", {"id": "x", "historyLength": -1}), -32602),
    (rpc("ListTasks", {"pageToken": "x"}), -32602),
    (rpc("ListTasks", {"pageSize": 0}), -32602),
    (rpc("SendMessage", {}), -32602),
    (rpc("message/send", {"message": message([])}), -32602),
    (rpc("message/send", {"message": message("hi", contextId="a\0b")}), -32602),
    (rpc("message/send", {"message": message("hi", metadata={"umwelten.agentChain": [*"abcd"]})}), -32602),
    (rpc("message/send", {"message": message([{"kind": "file", "file": {"bytes": "a"}}])}), -32602),
    (rpc("message/stream", {"message": message([{"kind": "file", "file": {"bytes": "a"}}])}), -32602),
    (rpc("message/send", {"message": message("hi", taskId="nope")}), -32001),
    (rpc("tasks/get", {"id": "a\0\ud83d"}), -32001),
]


def test_malformed_requests_get_their_codes(ada):
    replies = [ada.post("/a2a", content=body) for body, _ in MALFORMED]

    assert {each.status_code for each in replies} == {200}
    assert [each.json()["error"]["code"] for each in replies] == [code for _, code in MALFORMED]
    assert (
        ada.post("/a2a", content=rpc("GetTask", {"id": "x"}), headers={"a2a-version": "9.0"}).json()["error"]["code"]
        == -32009
    )


def test_half_an_emoji_and_a_byte_order_mark_are_taken_in_stride(ada):
    body = b"\xef\xbb\xbf" + rpc("message/send", {"message": message("SAY cut \ud83d")}).encode()

    assert answer_of(ada.post("/a2a", content=body).json()["result"]) == "cut \ufffd"


def test_a_file_that_is_partly_not_base64_is_refused(ada):
    part = {"kind": "file", "file": {"name": "a.txt", "bytes": "aGVs!!bG8g"}}
    assert "not base64" in ada.reply("message/send", message=message([part]))["error"]["message"]
