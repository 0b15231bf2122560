"""Signing in, the keyboard, and what the panels beside the chat can do."""

import json
import re

from playwright.sync_api import expect

from tests.support.served import KEY, name


def test_a_person_signs_in_by_keyboard_and_sees_nothing_of_the_one_before(shop, new_tab):
    tab, ada, word = new_tab(shop.url, None), shop.user(), name()
    tab.page.goto(shop.url)
    key = tab.page.get_by_label("Token or API key")
    expect(key).to_be_focused()
    tab.page.keyboard.type("wrong\n")
    expect(tab.page.get_by_role("alert")).to_contain_text("not accepted")
    tab.page.keyboard.type(f"Bearer {KEY} \n")
    expect(tab.box).to_be_focused()
    tab.page.keyboard.type(f"SAY {word}\n")
    expect(tab.answer()).to_contain_text(word)
    tab.button("Sign out").press("Enter")
    key.fill(ada.token)
    key.press("Enter")
    expect(tab.page.get_by_role("heading", name="Talk to shop")).to_be_visible()
    expect(tab.go("sessions").part("sessions")).to_contain_text("No sessions yet")
    expect(tab.page.get_by_role("link", name="Secrets")).to_have_count(0)
    assert word not in tab.page.content()


def test_the_keyboard_reaches_the_panels_stops_a_turn_and_changes_the_theme(tab):
    def background():
        return tab.page.evaluate("getComputedStyle(document.body).backgroundColor")

    keys, light = tab.page.keyboard, background()
    tab.say("STORY 5000 0.05")
    expect(tab.answers).to_contain_text("w1")
    keys.press("Escape")
    expect(tab.answer()).to_contain_text("Stopped.")
    tab.button("New chat").focus()
    keys.press("/")
    expect(tab.box).to_be_focused()
    tab.button("New chat").press("Tab")
    keys.press("Tab")
    keys.press("Enter")
    expect(tab.page.get_by_role("heading", name="Sessions")).to_be_focused()
    tab.button("Switch between light and dark").press("Enter")
    tab.page.reload()
    expect(tab.part("sessions")).to_be_visible()
    assert background() != light


def test_a_task_of_another_channel_is_approved_in_its_panel_and_links_to_its_workflow(tab, shop):
    task = shop.operator.say(json.dumps([["deploy", {"target": name()}]]))["id"]
    row = tab.go(f"tasks/{task}").page.locator(f'details[data-id="{task}"]')
    row.get_by_role("button", name="Approve").click()
    expect(row.locator(".badge")).to_have_text("Done")
    expect(row.locator(".timeline li")).to_have_text(
        [re.compile(each) for each in ("15 tokens", "deploy.*approved", "model")]
    )
    link = row.get_by_role("link", name="Open in Temporal").get_attribute("href")
    workflow = shop.stranger.get(link.replace("/namespaces/", "/api/v1/namespaces/")).json()
    assert workflow["workflowExecutionInfo"]["execution"]["workflowId"] == task


def test_a_secret_is_written_and_removed_and_never_comes_back(tab, shop):
    secrets = tab.go("secrets").part("secrets")
    secrets.get_by_label("Name").fill("SHOP_KEY")
    secrets.get_by_label("Value").fill(" hunter2-hunter2 ")
    tab.button("Save").click()
    expect(tab.button("Replace SHOP_KEY")).to_be_visible()
    assert json.loads((shop.work / "secrets.json").read_text()) == {"SHOP_KEY": "hunter2-hunter2"}
    bodies = [shop.operator.get(url).text for url in set(tab.requested) if "/api/" in url]
    assert "hunter2" not in "".join([*bodies, tab.page.content(), secrets.get_by_label("Value").input_value()])
    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.button("Remove SHOP_KEY").click()
    expect(secrets).to_contain_text("No secrets yet")
