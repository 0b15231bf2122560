"""Every route, as a stranger and as another user."""

import json
import re
from urllib.parse import quote

import pytest

from tests.support.habitats import calls
from tests.support.served import answer_of, message, name
from tests.support.stand_in import Response, stand_in
from umwelten import Habitat
from umwelten.api.habitat.app import build_app
from umwelten.api.habitat.door import Door

# A new route has to be named here before it may answer a stranger with anything but 401.
PUBLIC = {
    *("/", "/health", "/ready", "/openapi.json", "/api/status", "/api/manifest", "/connect/{provider}/callback"),
    *("/.well-known/agent.json", "/.well-known/agent-card.json", "/.well-known/oauth-authorization-server"),
    *("/.well-known/oauth-protected-resource", "/.well-known/oauth-protected-resource/{path}"),
    *(f"/oauth/{each}" for each in ("register", "authorize", "token", "revoke", "consent", "upstream-callback")),
    *("/agents/{agent_id}", "/agents/{agent_id}/manifest.json", "/agents/{agent_id}/{path}"),
    *(f"/shell{each}" for each in ("", "/", "/manifest.json", "/solo/{name}/", "/custom/{name}.js", "/{path}")),
}


@pytest.fixture
async def routes(tmp_path, engine):
    """From the app itself, so that one which the OpenAPI document leaves out is walked too."""

    def within(router):
        for route in router.routes:
            if inner := getattr(route, "original_router", None):
                yield from within(inner)
            else:
                yield from ((method, route.path_format) for method in route.methods - {"HEAD"})

    return sorted(within(build_app(Door(await Habitat.create(tmp_path)))._app))


@pytest.fixture
def private(served, ada):
    """Ada has one of everything, each marked with a word that nobody else knows."""
    word, context = f"secret{name()}", f"diary-{name()}"
    made = calls(
        ["write_file", {"path": (path := f"{name()}.txt"), "content": word}],
        ["chart", {"title": word}],
        ["sessions_learnings_append", {"kind": "facts", "payload": word}],
    )
    done = ada.say(made, contextId=context, metadata={"runId": word})
    published = ada.say(calls(["publish_artifact", {"path": path, "name": word}]), contextId=context)
    (served.work / path).unlink()
    ada.post("/api/capability-gaps", json={"capability": word}).raise_for_status()
    ada.post("/api/secrets", json={"name": f"NOTES_TOKEN:{ada.id}", "value": f"value-{name()}"}).raise_for_status()
    with stand_in(lambda _: Response()) as (url, _):
        parked = ada.begin(calls(["deploy", {"target": word}]), contextId=context, webhook={"url": f"{url}/{word}"})
        ada.task_in(parked, "input-required")
        file = published["artifacts"][1]["parts"][0]["file"]["uri"]
        yield {
            "word": word,
            "context": context,
            "session": f"{context}@{ada.id}",
            "tasks": [done["id"], parked],
            "file": file,
        }
        assert ada.rpc("tasks/get", id=parked)["status"]["state"] == "input-required"
        assert [
            each["pushNotificationConfig"]["id"] for each in ada.rpc("tasks/pushNotificationConfig/list", id=parked)
        ] == [parked]
        ada.rpc("tasks/cancel", id=parked)


def walk(client, routes, private):
    """Each route with each of Ada's names in its path. Gives (method, route, response)."""
    names = [private["context"], private["session"]]
    files = [private["file"].partition("/files/")[2], f"sessions/{private['session']}/transcript.jsonl"]
    files += [f"artifacts/../{files[1]}", f"../../{files[1]}", ".umwelten/store/store.db"]
    values = {"task_id": private["tasks"], "path": files, "agent_id": ["coach"], "provider": ["fitness"], "name": ["x"]}
    body = {"question": "RECALL", "id": private["context"], "messages": [{"role": "user", "content": "RECALL"}]}
    body["session"] = private["session"]
    for method, route in routes:
        paths = [route]
        for parameter in re.findall(r"\{(\w+)\}", route):
            given = [quote(each, safe="") for each in values.get(parameter, names)]
            paths = [path.replace(f"{{{parameter}}}", each) for path in paths for each in given]
        if route.startswith("/api/shell/"):
            paths = [f"{path}?{key}={quote(each)}" for path in paths for key in ("thread", "session") for each in names]
        if route == "/api/history":
            paths += [f"{route}?q=secret"]
        sent = {"message": "RECALL"} if route.endswith("/steer") else body
        for path in paths:
            yield method, route, client.request(method, path, json=sent if method == "POST" else None)


def test_a_stranger_and_another_user_get_nothing_from_any_route(served, ada, routes, private):
    marks = (private["word"], ada.id, *private["tasks"])

    def leaks(response):
        asked = str(response.request.url).replace("%40", "@") + response.request.content.decode()
        return [mark for mark in marks if mark in response.text and mark not in asked]

    documented = served.stranger.get("/openapi.json").json()["paths"]
    assert {(method.upper(), path) for path, each in documented.items() for method in each} <= set(routes)
    for caller in (served.stranger, served.client("not-a-token")):
        for _, route, response in walk(caller, routes, private):
            if route not in PUBLIC:
                told = response.json()
                error, hint = told["error"]["message"].split(". ", 1) if "/v1/" in route else told.values()
                assert (response.status_code, error) == (401, "Unauthorized") and "`umwelten token " in hint
            assert not leaks(response), route
    for method, route, response in walk(served.user(), routes, private):
        assert not leaks(response), route
        assert response.status_code < 500, route
        assert response.status_code == 404 or not re.search("task_id|session_id|files", route), (method, route)

    # The same walk does find it all for Ada herself.
    readable = [each for each in routes if each[0] == "GET"]
    found = {route for _, route, response in walk(ada, readable, private) if private["word"] in response.text}
    assert found >= {"/api/tasks", "/api/artifacts", "/files/{path}", "/api/knowledge", "/api/capability-gaps"}
    assert found >= {"/api/history", "/api/history/sessions/{session_id}", "/api/sessions/{session_id}/transcript"}
    assert found >= {"/api/shell/conversation", "/api/tasks/{task_id}/stream"}
    assert found >= {"/api/sessions/{session_id}/messages", "/api/contexts/{context_id}", "/api/chat/{thread}/stream"}


def test_another_user_gets_nothing_from_any_method_or_tool(served, ada, private):
    bob, replies = served.user(), []
    for task_id in private["tasks"]:
        hook = {"url": "http://127.0.0.1:9"}
        by_id = (
            "tasks/get",
            "tasks/cancel",
            "GetTask",
            "CancelTask",
            "SubscribeToTask",
            "tasks/pushNotificationConfig/list",
        )
        refused = [bob.reply(method, id=task_id) for method in (*by_id, "tasks/pushNotificationConfig/get")]
        refused += [
            bob.reply(f"{verb}TaskPushNotificationConfig", taskId=task_id, id=task_id, **hook)
            for verb in ("Create", "Get", "Delete")
        ]
        refused += [
            bob.reply("message/send", message=message("yes", taskId=task_id)),
            *bob.events("tasks/resubscribe", id=task_id),
        ]
        assert {each["error"]["code"] for each in refused} == {-32001}
        assert all("error" in bob.mcp(f"tasks/{verb}", taskId=task_id) for verb in ("get", "update", "cancel"))
        replies.append(bob.mcp("tools/call", name="wait_for_task", arguments={"taskId": task_id, "seconds": 0}))
        replies.append(bob.mcp("tools/call", name="deploy", arguments={"target": "x"}, requestState=task_id))
    for uri in (private["file"], f"ui://chart/{private['word']}"):
        assert "error" in bob.mcp("resources/read", uri=uri)
        assert private["word"] in ada.mcp("resources/read", uri=uri)["contents"][0]["text"]
    tools = calls(
        ["sessions_list", {}],
        ["list_artifacts", {}],
        ["history_search", {"query": "secret"}],
        ["history_read", {"sessionId": private["session"]}],
        ["sessions_messages", {"sessionId": private["session"]}],
        ["ripgrep", {"pattern": "secret", "path": "."}],
        ["list_directory", {"path": "artifacts"}],
    )
    replies += [bob.rpc("ListTasks", contextId=private["context"]), bob.mcp("resources/list"), bob.say(tools)]
    replies += [bob.say("RECALL", contextId=each) for each in (private["context"], private["session"])]

    assert private["word"] not in json.dumps(replies)
    assert private["word"] in served.operator.get(f"/api/sessions/{private['session']}/messages").text


def test_a_user_with_an_operators_name_sees_nothing_of_theirs(served):
    boss = served.user(operator=True)
    sent = message("SAY for my eyes", contextId=(context := name()))
    task_id, namesake = boss.rpc("message/send", message=sent)["id"], served.user(boss.id)

    assert namesake.reply("tasks/get", id=task_id)["error"]["code"] == -32001
    assert namesake.reply("message/send", message=sent)["error"]["code"] == -32001
    assert "for my eyes" not in answer_of(namesake.say("RECALL", contextId=context))


def test_a_shared_context_has_everybody_in_it_by_name(served):
    room = f"room-{name()}"
    first = served.user(name="Ada").say("SAY tea", contextId=room)
    bob = served.user(name="Bob")

    heard = json.loads(answer_of(bob.say("RECALL", contextId=room)))

    assert heard == [["user", "SAY tea"], ["assistant", "tea"], ["user", "[Bob]: RECALL"]]
    assert bob.reply("tasks/get", id=first["id"])["error"]["code"] == -32001


def test_a_task_behind_anothers_approval_says_so_and_goes_on_after_it(served, ada):
    room, bob = f"room-{name()}", served.user()
    parked = ada.say(calls(["deploy", {"target": name()}]), contextId=room)

    behind = bob.begin("SAY next", contextId=room)

    assert "its sender's approval" in bob.rpc("tasks/get", id=behind)["metadata"]["umwelten.waitingFor"]
    ada.say("no", taskId=parked["id"])
    assert answer_of(bob.task_in(behind, "completed")) == "next"


def test_a_session_from_before_the_store_goes_on_for_its_user_alone(served, ada):
    context = name()
    served.machine.write(
        f"sessions/{context}/meta.json", json.dumps({"sessionId": context, "type": "web", "userId": ada.id})
    )
    line = {
        "type": "user",
        "uuid": "u",
        "timestamp": "2026-01-01T00:00:00Z",
        "message": {"role": "user", "content": "of old"},
    }
    served.machine.write(f"sessions/{context}/transcript.jsonl", json.dumps(line))

    assert "of old" not in answer_of(served.user().say("RECALL", contextId=context))
    assert "of old" in ada.get(f"/api/contexts/{context}").text
    assert all("of old" in answer_of(ada.say("RECALL", contextId=context)) for _ in range(2))


def test_not_even_an_operator_is_served_secrets_or_what_lies_outside(served):
    (outside := served.machine.home / "outside.txt").write_text("outside")
    (served.work / (out := name())).symlink_to(outside)
    (served.work / (alias := name())).symlink_to("secrets.json")
    hidden = [
        "secrets.json",
        ".umwelten/store/token-key.pem",
        out,
        alias,
        "..%2Foutside.txt",
        quote(str(outside), safe=""),
        "x" * 300,
    ]

    assert served.operator.get("/files/notes.md").text == "buy oat milk"
    assert {served.operator.get(f"/files/{each}").status_code for each in hidden} == {404}
    assert "fitness-client-secret" not in served.operator.get("/api/settings").text
