import json
import socket

import pytest

from tests.support.habitats import calls
from tests.support.served import KEY, data_of, message, name, story
from tests.support.waiting import until


def test_health_and_the_card_say_where_and_what_the_habitat_is(served):
    proxied = {"x-forwarded-proto": "https", "x-forwarded-host": "shop.example"}
    health = served.stranger.get("/health").json()
    card = served.stranger.get("/.well-known/agent-card.json", headers=proxied).json()

    assert health == {
        "status": "ok",
        "name": "shop",
        "tools": health["tools"],
        "auth": "jwt+bearer",
        "model": "vllm/model",
    }
    assert health["tools"] == len(served.operator.get("/api/habitat").json()["tools"])
    assert (card["url"], card["protocolVersion"]) == ("https://shop.example/a2a", "0.3")
    assert card["capabilities"]["extensions"][0]["params"] == {"url": "https://shop.example/connect"}
    assert card["requiredCredentials"] == [{"name": "SHOP_KEY", "required": False, "configured": False}]
    assert served.stranger.get("/ready").json() == {"status": "ready"}
    assert served.stranger.head("/health").status_code == 200


def test_only_our_own_names_and_allowed_pages_get_in(served):
    def status(**headers):
        return served.operator.get("/api/me", headers=headers).status_code

    asked = {"origin": "https://app.example", "access-control-request-headers": "authorization"}
    preflight = served.stranger.options("/api/chat", headers=asked)

    assert [status(host=each) for each in ("rebound.example", "localhost.example", "localhost:1", "[::1]")] == [
        403,
        403,
        200,
        200,
    ]
    assert [status(origin=each) for each in ("https://other.example", "null", served.url)] == [403, 403, 200]
    assert (preflight.status_code, preflight.headers["access-control-allow-origin"]) == (204, "https://app.example")


def test_a_body_that_is_too_large_is_refused_before_it_is_read(served):
    with socket.create_connection(("127.0.0.1", served.port)) as line:
        head = (
            f"POST /a2a HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {KEY}\r\ncontent-length: 99000000\r\n\r\n"
        )
        line.sendall(head.encode())
        assert line.recv(100).startswith(b"HTTP/1.1 413")

    assert served.stranger.post("/oauth/register", content=iter([b" " * 70_000])).status_code == 413
    assert served.operator.post("/api/chat", content="{").status_code == 400
    assert served.operator.post("/api/chat", json={"messages": [{"role": "user", "content": " "}]}).status_code == 400


def test_a_user_past_their_limit_gets_429_everywhere_and_can_still_cancel(served, ada):
    ids = [ada.begin("STORY 900 0.1", contextId="c") for _ in range(12)]
    chat = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}
    call = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "current_time"}}
    sends = [
        call | {"method": each, "params": {"message": message("hi")}} for each in ("message/send", "message/stream")
    ]

    refused = [
        ada.post(*each[:1], json=each[1])
        for each in (("/api/chat", chat), ("/v1/chat/completions", chat), ("/mcp", call))
    ]
    refused += [ada.post("/a2a", json=each) for each in sends]

    assert {(each.status_code, each.headers["retry-after"]) for each in refused} == {(429, "2")}
    assert served.user().say("hi")["status"]["state"] == "completed"
    assert ada.get("/api/activity").json()["tasks"]["active"] == 12
    assert {ada.rpc("tasks/cancel", id=each)["status"]["state"] for each in reversed(ids)} == {"canceled"}


def test_a_reader_that_takes_nothing_does_not_hold_up_the_turn(served, ada):
    body = json.dumps({"id": "c", "messages": [{"role": "user", "content": "STORY 5000 0"}]})
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        line.connect(("127.0.0.1", int(served.port)))
        head = f"POST /api/chat HTTP/1.0\r\nhost: localhost\r\nauthorization: Bearer {ada.token}"
        line.sendall(f"{head}\r\ncontent-length: {len(body)}\r\n\r\n{body}".encode())

        until(lambda: ada.get("/api/tasks?state=completed").json()["total"])
        lines = line.makefile().read().splitlines()

    assert "".join(each.get("delta", "") for each in data_of(lines)) == story(5000)


def test_a_chat_stream_has_the_chunks_that_its_clients_know(ada):
    body = {
        "threadId": "t",
        "messages": [{"id": "m", "role": "user", "content": calls(["read_file", {"path": "notes.md"}])}],
    }
    assert ada.get("/api/chat/t/stream").status_code == 204

    first, again, resumed = (
        ada.post("/api/chat", json=body),
        ada.post("/api/chat", json=body),
        ada.get("/api/chat/t/stream"),
    )

    kinds = [each["type"] for each in data_of(first.text.splitlines()) if "step" not in each["type"]]
    assert [*dict.fromkeys(kinds)] == [
        "start",
        "tool-input-available",
        "tool-output-available",
        "text-start",
        "text-delta",
        "text-end",
        "finish",
    ]
    assert (first.headers["x-vercel-ai-ui-message-stream"], first.text.endswith("data: [DONE]\n\n")) == ("v1", True)
    assert len({each.headers["x-task-id"] for each in (first, again, resumed)}) == 1


def test_regenerating_or_editing_drops_what_the_client_has_dropped(ada):
    def send(message_id, text, **fields):
        body = {"id": "again", "message": {"id": message_id, "role": "user", "content": text}, **fields}
        return "".join(each.get("delta", "") for each in data_of(ada.post("/api/chat", json=body).text.splitlines()))

    for word in ("one", "two", "three"):
        send(word, f"SAY {word}")
    assert send("three", "SAY three", trigger="regenerate-message") == "three"
    assert len(ada.get("/api/contexts/again").json()["messages"]) == 6

    heard = json.loads(send("two", "RECALL", trigger="submit-message", messageId="two"))

    assert heard == [["user", "SAY one"], ["assistant", "one"], ["user", "RECALL"]]
    assert json.loads(send("one", "RECALL", messageId="one")) == [["user", "RECALL"]]


def test_sessions_are_read_digested_and_asked_about(served, ada):
    ada.say(calls(["read_file", {"path": "notes.md"}]), contextId="a/b é")
    ada.say("SAY FACT: oat milk", contextId="a/b é")
    [listed] = ada.get("/api/sessions").json()["sessions"]
    path = f"/api/sessions/{listed['sessionId']}"
    assert ada.get(f"{path}/digest").status_code == 404

    made = ada.post(f"{path}/digest").json()
    asked = ada.post(f"{path}/ask", json={"question": "What should I buy"}).json()

    assert [each["role"] for each in ada.get(f"{path}/messages").json()["messages"]][:3] == [
        "user",
        "assistant",
        "tool",
    ]
    assert [each["tools"] for each in ada.get(f"{path}/beats").json()["beats"]] == [["read_file"], []]
    assert (ada.get(path).json()["messages"], ada.get(f"{path}/digest").json()) == (6, made)
    assert (
        [each["text"] for each in ada.get("/api/knowledge?q=MILK").json()["results"]]
        == made["allFacts"]
        == ["oat milk"]
    )
    assert asked["citations"][0] == {"number": 1, "message": 2, "role": "tool", "quote": "buy oat milk"}
    assert ada.get("/api/sessions").json()["total"] == 1
    assert served.model.requests[-1].tools == []
    transcript = served.work / "sessions" / listed["sessionId"].replace("/", "%2F") / "transcript.jsonl"
    assert ada.get("/api/contexts/a/b é/transcript").text.strip() == transcript.read_text()
    assert ada.get(f"{path}/transcript").text.strip() == transcript.read_text()


def test_usage_activity_and_metrics_count_what_was_done(served, ada):
    before = ada.get("/api/activity").json()["lastRequestAt"]
    served.stranger.get("/health")
    assert ada.get("/api/activity").json()["lastRequestAt"] == before

    ada.say("hi"), ada.say("FAIL")
    usage, activity = ada.get("/api/usage").json(), ada.get("/api/activity").json()
    metrics = served.operator.get("/metrics").text

    assert (usage["totalTokens"], list(usage["byUser"])) == (15, [ada.id])
    assert usage["unpricedRequests"] and usage["costMicros"] is None
    assert (activity["tasks"]["byState"], activity["lastRequestAt"] != before) == ({"completed": 1, "failed": 1}, True)
    assert 'umwelten_http_requests_total{method="POST",route="/a2a",status="200"}' in metrics
    assert 'umwelten_tasks{state="failed"} 0.0' not in metrics


@pytest.mark.parametrize(
    ("secret", "as_user", "as_operator"),
    [("NOTES_TOKEN:{}", 200, 200), ("NOTES_TOKEN:other", 403, 200), ("NOTES_TOKEN:", 403, 403), ("PATH", 403, 403)],
)
def test_a_secret_is_set_only_under_a_name_that_is_the_callers_to_set(served, ada, secret, as_user, as_operator):
    body = {"name": secret.format(ada.id), "value": f"value-{name()}"}

    assert [each.post("/api/secrets", json=body).status_code for each in (ada, served.operator)] == [
        as_user,
        as_operator,
    ]
    assert (body["value"] in (served.work / "secrets.json").read_text()) == (as_operator == 200)


def test_some_routes_are_for_operators(served, ada):
    paths = ("/api/settings", "/metrics", "/api/agents/coach/requirements")

    assert [each.get(path).status_code for each in (ada, served.operator) for path in paths] == [403] * 3 + [200] * 3
    assert ada.post("/api/inference", json={"provider": "vllm", "model": "x"}).status_code == 403
    assert ada.get("/api/agents").json() == {"agents": [{"id": "coach", "name": "coach", "kind": "mcp-agent"}]}
    assert (
        served.client("older-key-for-tests").get("/api/me").json().items()
        >= {"userId": "bearer-user", "operator": True}.items()
    )
