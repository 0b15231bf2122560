import base64
import hashlib
import json
import time
from urllib.parse import parse_qsl, urlsplit

import httpx2
import jwt
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata

from tests.support.habitats import calls
from tests.support.served import answer_of, name

BACK = "http://127.0.0.1:9/callback"
VERIFIER = "v" * 50


def query_of(response):
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


class Memory:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


async def signed_in_call(url, browse, tool, arguments):
    """The official client finds the server, registers and redeems its code. `browse` is the person in between."""
    memory, seen = Memory(), {}

    async def redirect(target):
        seen.update(query_of(browse(target)))

    async def callback():
        return AuthorizationCodeResult(code=seen["code"], state=seen["state"])

    auth = OAuthClientProvider(
        url, OAuthClientMetadata(client_name="<b>Desk</b>", redirect_uris=[BACK]), memory, redirect, callback
    )
    async with (
        httpx2.AsyncClient(auth=auth, timeout=60, trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http)) as client,
    ):
        return (
            await client.call_tool(tool, arguments),
            [each.name for each in (await client.list_tools()).tools],
            memory,
        )


async def test_an_mcp_client_signs_in_with_the_users_token_and_gets_mcp_alone(served, ada):
    browser = served.client(None)

    def browse(url):
        page = browser.get(url, follow_redirects=True)
        assert "&lt;b&gt;Desk&lt;/b&gt;" in page.text
        assert browser.post(page.url, data={"choice": "allow", "token": "wrong"}).status_code == 401
        return browser.post(page.url, data={"choice": "allow", "token": ada.token})

    result, tools, memory = await signed_in_call(f"{served.url}/mcp", browse, "ask", {"message": "SAY hi"})

    assert ada.get(f"/api/tasks/{result.meta['umwelten/taskId']}").json()["answer"] == "hi"
    assert "bash" not in tools
    granted = served.client(memory.tokens.access_token)
    assert [granted.post(path, json={}).status_code for path in ("/a2a", "/agents/coach/mcp", "/mcp")] == [
        401,
        401,
        400,
    ]
    store = b"".join(file.read_bytes() for file in (served.work / ".umwelten/store").glob("store.db*"))
    assert memory.tokens.access_token.encode() not in store

    form = {
        "grant_type": "refresh_token",
        "refresh_token": memory.tokens.refresh_token,
        "client_id": memory.client.client_id,
    }
    renewed, reused = (browser.post("/oauth/token", data=form).json() for _ in range(2))
    assert reused["error"] == "invalid_grant"
    assert renewed["expires_in"] <= jwt.decode(ada.token, options={"verify_signature": False})["exp"] - time.time() + 1
    browser.post(
        "/oauth/revoke", data={"token": renewed["refresh_token"], "client_id": form["client_id"]}
    ).raise_for_status()
    assert served.client(renewed["access_token"]).post("/mcp", json={}).status_code == 401


def test_a_code_needs_its_verifier_and_works_once_and_a_no_gives_none(served, ada):
    browser = served.client(None)
    client_id = browser.post("/oauth/register", json={"redirect_uris": [BACK]}).json()["client_id"]
    challenge = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode().rstrip("=")
    asked = {"client_id": client_id, "response_type": "code", "code_challenge": challenge, "redirect_uri": BACK}

    def choose(choice):
        page = browser.get("/oauth/authorize", params=asked).headers["location"]
        return query_of(browser.post(page, data={"choice": choice, "token": ada.token}))

    form = {
        "grant_type": "authorization_code",
        "code": choose("allow")["code"],
        "client_id": client_id,
        "redirect_uri": BACK,
    }
    statuses = [
        browser.post("/oauth/token", data=form | {"code_verifier": each}).status_code
        for each in ("w" * 50, VERIFIER, VERIFIER)
    ]

    assert statuses == [400, 200, 400]
    assert choose("deny") == {"error": "access_denied"}
    assert browser.get("/oauth/authorize", params=asked | {"redirect_uri": "https://other.example"}).status_code == 400
    for uri in ("javascript:alert(1)", "http://other.example/back"):
        assert browser.post("/oauth/register", json={"redirect_uris": [uri]}).status_code == 400


async def test_a_hosted_agent_has_its_page_and_signs_people_in_at_its_provider(served):
    browser = served.client(None)

    def browse(url):
        upstream = browser.post(browser.get(url).headers["location"], data={"choice": "upstream"})
        back = browser.get(upstream.headers["location"]).headers["location"]
        assert served.client(None).get(back).status_code == 400, "another browser must not finish this sign-in"
        return browser.get(back)

    manifest = browser.get("/agents/coach/manifest.json").json()
    result, tools, _ = await signed_in_call(manifest["mcpUrl"], browse, "ask", {"message": "SYSTEM"})

    assert "The coach's own notes." in result.content[0].text
    assert tools == ["ask", "wait_for_task"]
    assert served.operator.get(f"/api/tasks/{result.meta['umwelten/taskId']}").json()["user_id"] == "fitness:77"
    assert browser.get(manifest["uiUrl"]).text == "<h1>Coach</h1>"
    assert browser.get("/agents/coach/..%2FREADME.md").status_code == 404
    sandboxed = browser.get("/agents/coach", headers={"origin": "null"}, follow_redirects=True)
    assert (sandboxed.text, sandboxed.headers["access-control-allow-origin"]) == ("<h1>Coach</h1>", "*")
    assert served.operator.post("/agents/coach/mcp", json={}, headers={"origin": "null"}).status_code == 403


def test_a_hosted_agent_continues_the_context_that_it_names(ada):
    def ask(**arguments):
        return ada.mcp("tools/call", path="/agents/coach/mcp", name="ask", arguments=arguments)

    context = ask(message="SAY stretch")["_meta"]["umwelten/contextId"]

    assert "stretch" in ask(message="RECALL", contextId=context)["content"][0]["text"]


def test_a_call_that_needs_an_account_is_auth_required_until_its_user_connects(served, ada):
    bob, browser, call = served.user(f"bob {name()} é"), served.client(None), calls(["steps_today", {}])
    parked, others = bob.say(call), ada.say(call)
    [asked] = parked["status"]["message"]["parts"][1]["data"]["approvals"]
    assert parked["status"]["state"] == bob.say("done", taskId=parked["id"])["status"]["state"] == "auth-required"

    landed = browser.get(asked["connectUrl"], params={"jwt": bob.token}, follow_redirects=True)

    assert (landed.status_code, browser.get(landed.url).status_code) == (200, 400)
    assert json.loads(answer_of(bob.task_in(parked["id"], "completed"))) == ["used token number 2"]
    twice = json.loads(answer_of(bob.say(calls(["steps_today", {}], ["steps_today", {}]))))
    assert sorted(twice) == ["used token number 3", "used token number 4"]
    assert ada.rpc("tasks/get", id=others["id"])["status"]["state"] == "auth-required"
    assert [each.get("/connect").json()["providers"][0]["connected"] for each in (bob, ada)] == [True, False]
    bob.delete("/connect/fitness").raise_for_status()
    assert bob.say(call)["status"]["state"] == "auth-required"
