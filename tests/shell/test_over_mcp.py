"""The Shell's Components as MCP resources, and inside a host of MCP Apps."""

import os
import subprocess
from pathlib import Path

from playwright.sync_api import expect

from tests.support.served import name


def test_each_panel_is_a_resource_that_names_its_solo_page_for_those_who_have_it(shop, new_tab):
    def listed(client):
        return {each["uri"] for each in client.mcp("resources/list")["resources"] if "shell" in each["uri"]}

    ada = shop.user()
    assert listed(shop.operator) - listed(ada) == {
        f"ui://shell/{each}" for each in ("history", "secrets", "schedules", "evaluations")
    }
    assert "ui://shell/layout" not in listed(shop.operator)
    for uri in ("secrets", "data/api/schedules", "data/api/shell/foreign/x", "data/../config.json"):
        assert "error" in ada.mcp("resources/read", uri=f"ui://shell/{uri}")
    [found] = ada.mcp("resources/read", uri="ui://shell/status")["contents"]
    assert (found["mimeType"], found["text"]) == ("text/uri-list", f"{shop.url}/shell/solo/status/")
    tab = new_tab(shop.url, ada.token)
    tab.page.goto(found["text"])
    expect(tab.page.locator("[data-component]")).to_have_count(1)
    expect(tab.part("status")).to_contain_text("shop Ready")


def test_the_official_bridge_shows_a_live_panel_and_a_chat_that_answers(shop, new_tab, node_modules):
    command = [node_modules / ".bin" / "esbuild", "--bundle", Path(__file__).with_name("app_host.js")]
    host = subprocess.check_output(command, env=os.environ | {"NODE_PATH": str(node_modules)}, text=True)
    tab, ada, word = new_tab(shop.url, None), shop.user(), name()
    tab.excuse("status of 405")  # the client asks whether the server keeps a stream open
    tab.page.goto(shop.other_site)
    tab.page.add_script_tag(content=host)
    for panel in ("chat", "tasks"):
        given = [f"{shop.url}/mcp", ada.token, "show_component", {"id": panel}]
        assert tab.page.evaluate("given => show(...given)", given) == "text/html;profile=mcp-app"
    chat, tasks = tab.page.frame_locator("#chat"), tab.page.frame_locator("#tasks")
    expect(tasks.locator(".panel")).to_contain_text("No Tasks yet")
    expect(tasks.locator("html")).to_have_attribute("data-theme", "dark")
    chat.get_by_role("textbox").fill(f"SAY {word}")
    chat.get_by_role("textbox").press("Enter")
    expect(chat.locator(".assistant .prose")).to_have_text(word)
    expect(tasks.locator(".item")).to_contain_text([word])
