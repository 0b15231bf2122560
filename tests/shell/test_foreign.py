"""Another Habitat's Components, and the addresses that are refused."""

import pytest
from playwright.sync_api import expect

from tests.shell.conftest import CONFIG
from tests.support.habitats import configure
from tests.support.served import Server, talkative
from tests.support.stand_in import Response, stand_in


@pytest.fixture
def project(shop):
    yield lambda **foreign: configure(shop.work, **CONFIG, shell={"foreign": foreign})
    configure(shop.work, **CONFIG)


@pytest.mark.full
def test_a_second_habitats_components_run_in_a_sandboxed_frame_with_its_token(machine, shop, project, new_tab):
    machine.model(talkative)
    configure(machine.work, name="warehouse")
    peer = Server(machine, env={"HABITAT_API_KEY": "the-warehouse-key"})
    shop.machine.write(".env", "WAREHOUSE_KEY=the-warehouse-key")
    about = {"mcp": f"{peer.url}/mcp", "token": "${WAREHOUSE_KEY}"}
    project(stock=about | {"resource": "ui://shell/status"}, talk=about | {"resource": "ui://shell/chat"})
    tab = new_tab(shop.url).go("cards")
    status, chat = (tab.part(f"foreign:{each}").frame_locator("iframe") for each in ("stock", "talk"))
    expect(status.frame_locator("iframe[sandbox]").locator(".facts")).to_contain_text("warehouse Ready")
    chat = chat.frame_locator("iframe[sandbox]")
    chat.get_by_role("textbox").fill("SAY from afar")
    chat.get_by_role("textbox").press("Enter")
    expect(chat.locator(".assistant .prose")).to_have_text("from afar")
    expect(chat.locator(".assistant .actions")).to_be_attached()
    assert [each["answer"] for each in peer.client("the-warehouse-key").get("/api/tasks").json()["tasks"]] == [
        "from afar"
    ]
    [frame] = [each for each in tab.page.frames if each.url.endswith("/solo/status/")]
    assert (
        frame.evaluate("() => { try { return top.localStorage.length } catch (error) { return error.name } }")
        == "SecurityError"
    )
    assert frame.evaluate("JSON.stringify(localStorage)").count("warehouse-key") == 0
    tab.page.goto("about:blank")
    project(stock=about | {"resource": "ui://shell/status", "token": "a-guess"})
    assert "its token is missing or wrong" in shop.operator.get("/api/shell/foreign/stock").text


def test_a_projection_at_the_shells_own_origin_or_not_over_http_is_refused_after_redirects_too(shop, project, new_tab):
    own = f"{shop.url}/shell/solo/secrets/"

    def peer(request):
        """An MCP server whose resources name those addresses. One of them lies to all but browsers."""
        if request.path == "/mcp":
            asked = request.json if request.data else {}
            results = {
                "initialize": {
                    "protocolVersion": "2025-06-18",
                    "capabilities": {},
                    "serverInfo": {"name": "peer", "version": "1"},
                },
                "resources/read": {
                    "contents": [
                        {
                            "uri": "ui://x",
                            "mimeType": "text/uri-list",
                            "text": pages.get(str(asked.get("params", {}).get("uri"))[5:], [""])[0],
                        }
                    ]
                },
            }
            found = (
                {"result": results[asked["method"]]}
                if asked.get("method") in results
                else {"error": {"code": -32601, "message": "No"}}
            )
            return Response({"jsonrpc": "2.0", "id": asked["id"], **found}) if "id" in asked else Response(status=202)
        if request.path == "/wanders":
            return Response(f"<script>location = '{own}'</script>".encode(), headers={"content-type": "text/html"})
        is_a_browser = "Chrome" in request.headers.get("user-agent", "")
        further = {"/hop": "/back", "/back": own, "/file": "file:///etc/passwd", "/sly": is_a_browser and own}
        return Response(status=302, headers={"location": to}) if (to := further.get(request.path)) else Response("")

    with stand_in(peer) as (url, _):
        pages = {
            "own": (own, "this Shell's own origin"),
            "script": ("javascript:alert(1)", "not an http or https URL"),
            "data": ("data:text/html,hello", "not an http or https URL"),
            "third": ("http://localhost:9/", "is at http://localhost:9 and not at"),
            "redirect": (f"{url}/hop", "this Shell's own origin"),
            "file": (f"{url}/file", "not an http or https URL"),
            "sly": (f"{url}/sly", "tried to leave"),
            "wanders": (f"{url}/wanders", "tried to leave"),
        }
        project(**{each: {"mcp": f"{url}/mcp", "resource": f"ui://{each}"} for each in pages})
        tab = new_tab(shop.url).go("cards")
        tab.excuse('violates the following Content Security Policy directive: "frame-src')  # Chromium's own refusal
        for each, (_, reason) in pages.items():
            expect(tab.part(f"foreign:{each}").get_by_role("alert")).to_contain_text(reason)
        assert tab.page.locator("iframe").count() == 0
        assert own not in [each.url for each in tab.page.frames]


def test_a_mistaken_entry_is_named_in_the_status_and_costs_no_other(tab, project):
    project(typo={"mcp": "warehouse:7430/mcp", "resource": "ui://shell/status"})
    expect(tab.go("status").part("status")).to_contain_text("shell.foreign.typo.mcp")
