"""Talking to an agent in the Shell."""

import base64
import contextlib
import re
import sqlite3

from playwright.sync_api import expect

from tests.shell.browsing import PHONE, UNREACHABLE
from tests.support.served import Server, name, story
from umwelten.testing import Reply

PIXEL = base64.b64decode("R0lGODlhAQABAIAAAAAAAP///yH5BAEAAAAALAAAAAABAAEAAAIBRAA7")
HOSTILE = """<img src=x onerror="window.hurt=1"> <script>window.hurt=1</script> [press](javascript:window.hurt=1)
![seen](http://tracker.invalid/pixel.png) <iframe src=/shell/></iframe> <b>bold</b>"""


def test_a_tool_call_is_a_card_with_its_arguments_and_result_and_reasoning_folds_out(tab, shop):
    answer = tab.ask([["read_file", {"path": "notes.md"}], ["read_file", {"path": "nowhere.md"}]])
    read, failed = answer.locator(".tool").all()
    read.locator("summary").click()
    expect(read.locator(".arguments")).to_have_text("pathnotes.md")
    expect(read.locator(".output")).to_contain_text("buy oat milk")
    expect(failed.get_by_role("img", name="failed")).to_be_visible()
    tab.ask("THINK").get_by_text("Reasoning").click()
    expect(tab.answers.last.locator(".parts")).to_have_text("ReasoningLet me see.Thought.", use_inner_text=False)
    expect(tab.ask("FAIL").get_by_role("alert")).to_contain_text("no such luck")
    assert all(url.startswith(shop.url) for url in tab.requested)


def test_an_approval_outlasts_a_reload_and_runs_its_tool_once_and_a_denial_does_not(tab, shop):
    yes, no = name(), name()
    tab.say([["deploy", {"target": yes}]])
    expect(tab.page.locator(".approval")).to_contain_text(yes)
    tab.page.reload()
    expect(tab.page).to_have_title("● shop")
    assert not (shop.machine.home / f"deployed-{yes}").exists()
    tab.say("Yes!")
    expect(tab.page.get_by_role("alert")).to_contain_text("a message denies the call")
    tab.button("Approve").dblclick()
    expect(tab.answer()).to_contain_text(f"deployed {yes}")
    expect(tab.box).to_be_focused()
    tab.say([["deploy", {"target": no}]])
    tab.button("Deny").click()
    expect(tab.answer(2).get_by_role("img", name="failed")).to_be_visible()
    assert (shop.machine.home / f"deployed-{yes}").read_text() == "x"
    assert not (shop.machine.home / f"deployed-{no}").exists()


def test_a_reload_in_the_middle_of_an_answer_picks_its_stream_up_and_keeps_the_draft(tab, shop):
    before = len(shop.model.requests)
    tab.say("STORY 5000 0.05")
    expect(tab.answers).to_contain_text("w5 ")
    tab.box.fill("half a thought")
    tab.page.reload()
    expect(tab.answers).to_contain_text("w0 w1 w2 w3 w4 w5 ")
    shown = len(tab.answers.inner_text().split())
    expect(tab.answers).to_contain_text(story(shown + 10))
    expect(tab.box).to_have_value("half a thought")
    tab.button("Stop").click()
    expect(tab.answer()).to_contain_text("Stopped.")
    words = tab.answers.locator(".prose").inner_text().split()
    assert " ".join(words) == story(len(words)) and len(words) >= shown + 10
    assert len(shop.model.requests) == before + 1


def test_a_stopped_answer_is_shown_once_though_some_of_its_text_was_stored_twice(tab, shop):
    tab.say("STORY 5000 0.05")
    expect(tab.answers).to_contain_text("w5 ")
    tab.button("Stop").click()
    expect(tab.answer()).to_contain_text("Stopped.")
    # As when the step's commit and a batch of streamed text cross.
    again = "INSERT INTO events (task_id, event) SELECT task_id, event FROM events WHERE event LIKE '%offset%'"
    with contextlib.closing(sqlite3.connect(shop.work / ".umwelten/store/store.db")) as store, store:
        store.execute(f"{again} ORDER BY id DESC LIMIT 1")
    tab.page.reload()
    assert tab.answer().locator(".prose").count() == 1


def test_a_turn_ends_once_in_the_open_page_when_the_server_is_killed_and_started_again(machine, new_tab):
    def slow_at_first(request):
        if request.prompt == "And then?":
            return "That was all."
        return Reply(story(5000), seconds_per_chunk=0.05) if len(model.requests) == 1 else Reply(story(40))

    model = machine.model(slow_at_first)
    server = Server(machine)
    tab = new_tab(server.url, None).go()
    tab.excuse(UNREACHABLE)
    tab.say("Tell a story")
    expect(tab.answers).to_contain_text("w5 ")
    server.process.crash()
    expect(tab.page.locator(".offline")).to_contain_text("cannot be reached")
    tab.say("And then?", "Alt+Enter")
    Server(machine, port=server.port)
    expect(tab.answer(2)).to_contain_text("That was all.")
    expect(tab.answers.locator(".prose")).to_have_text([story(40), "That was all."])
    expect(tab.said.locator(".said")).to_have_text(["Tell a story", "And then?"])
    expect(tab.page.locator(".offline")).to_be_empty()


def test_a_broken_config_is_named_and_a_message_that_waits_for_it_outlasts_a_reload(tab, shop):
    config = shop.work / "config.json"
    sound = config.read_text()
    tab.excuse("status of 503")
    tab.page.on("dialog", lambda question: question.accept())
    expect(tab.box).to_be_visible()
    try:
        config.write_text("{bad")
        expect(tab.page.locator(".offline")).to_contain_text("config.json line 1")
        tab.say("SAY kept")
        expect(tab.said).to_contain_text("Not sent yet")
        tab.page.reload()
        expect(tab.said).to_contain_text("Not sent yet")
    finally:
        config.write_text(sound)
    expect(tab.answer()).to_contain_text("kept")
    tab.page.reload()
    tab.say("SAY next")
    expect(tab.answers.locator(".prose")).to_have_text(["kept", "next"])


def test_a_message_steers_the_running_turn_or_waits_behind_it(tab, shop):
    gate = shop.work / name()
    tab.say([["wait_for", {"path": str(gate)}]])
    expect(tab.answers.locator(".tool")).to_contain_text("waiting")
    tab.say("SAY steered")
    expect(tab.said).to_have_count(2)
    tab.box.fill("SAY queued")
    tab.button("Queue").click()
    expect(tab.said.last).to_contain_text("Queued")
    gate.touch()
    expect(tab.answers.last.locator(".prose")).to_have_text("queued")
    expect(tab.answers.locator(".prose")).to_have_text(["steered", "queued"])
    thread = tab.page.url.rpartition("/")[2]
    assert len([each for each in shop.operator.get("/api/tasks").json()["tasks"] if each["context_id"] == thread]) == 2


def test_a_fork_goes_on_from_an_earlier_answer_and_leaves_the_original(tab):
    tab.ask("SAY one")
    tab.ask("SAY two")
    original = tab.page.url
    tab.answers.first.get_by_role("button", name="Fork from here").click()
    expect(tab.answers).to_have_count(1)
    recalled = tab.ask("RECALL").inner_text()
    assert "SAY one" in recalled and "SAY two" not in recalled
    tab.page.goto(original)
    expect(tab.answers.locator(".prose")).to_have_text(["one", "two"])
    tab.said.last.get_by_role("button", name="Edit in a fork").click()
    expect(tab.box).to_have_value("SAY two")
    expect(tab.answers).to_have_count(1)


def test_attachments_reach_the_model_and_come_back_and_a_bad_one_loses_no_text(tab, tmp_path):
    def attach(*files):
        chosen = [dict(zip(("name", "mimeType", "buffer"), each, strict=True)) for each in files]
        tab.page.locator("input[type=file]").set_input_files(chosen)

    attach(("list <b>.txt", "text/plain", b"eggs and flour"), ("dot.gif", "image/gif", PIXEL))
    expect(tab.ask("Now RECALL these")).to_contain_text("eggs and flour")
    expect(tab.said.get_by_role("img", name="dot.gif")).to_have_js_property("naturalWidth", 1)
    with tab.page.expect_download() as download:
        tab.said.get_by_role("button", name="list <b>.txt").click()
    assert download.value.path().read_bytes() == b"eggs and flour"
    (film := tmp_path / "film.mov").write_bytes(bytes(21 * 2**20))
    tab.page.locator("input[type=file]").set_input_files(film)
    expect(tab.page.locator(".toast")).to_contain_text("film.mov is left out")
    tab.excuse("status of 4")
    attach(("blob.bin", "application/octet-stream", bytes(range(256))))
    tab.say("What is this?")
    expect(tab.page.locator(".toast")).to_contain_text("blob.bin")
    expect(tab.box).to_have_value("What is this?")


def test_text_from_a_user_a_tool_and_the_model_stays_text(tab, shop):
    file = shop.machine.write(f"{name()}.md", HOSTILE)
    expect(tab.ask(f"SAY {HOSTILE}")).to_contain_text("<script>window.hurt=1</script>")
    expect(tab.answers.get_by_role("link")).to_have_text(["seen", re.compile("tokens")])
    tab.ask([["read_file", {"path": file.name}]]).locator("summary").click()
    expect(tab.page.locator(".output")).to_contain_text("<b>bold</b>")
    for panel in ("sessions", "tasks"):
        expect(tab.go(panel).part(panel)).to_contain_text("SAY <img src=x")
    assert tab.page.locator("#region :is(img, script, iframe, b)").count() == 0
    assert tab.page.evaluate("window.hurt") is None
    assert all(url.startswith(shop.url) for url in tab.requested)


def test_a_tools_page_runs_in_a_frame_that_cannot_reach_the_shell(tab):
    probe = "<script>try { parent.localStorage.x } catch { document.write('shut-out') }</script>"
    tab.ask([["page", {"html": probe}]])
    expect(tab.page.frame_locator("iframe.written").locator("body")).to_contain_text("shut-out", use_inner_text=True)


def test_a_long_session_opens_at_its_end_and_scrolls_back_to_its_start(tab, shop):
    line = '{{"type": "{0}", "uuid": "{0}{1}", "message": {{"role": "{0}", "content": "{0} {1}"}}}}\n'
    lines = [line.format(role, number) for number in range(70) for role in ("user", "assistant")]
    shop.machine.write(f"sessions/{(session := name())}/transcript.jsonl", "".join(lines))
    expect(tab.go(f"session/{session}").page.get_by_text("assistant 69")).to_be_in_viewport()
    assert tab.answers.count() == 25
    for shown in (50, 70):
        tab.page.locator(".log").evaluate("log => log.scrollTo(0, 0)")
        expect(tab.answers).to_have_count(shown)
    expect(tab.answers.locator(".prose")).to_have_text([f"assistant {number}" for number in range(70)])


def test_on_a_phone_enter_makes_a_line_and_the_button_sends(shop, new_tab):
    phone = new_tab(shop.url, **PHONE).go()
    phone.say("SAY first")
    phone.box.press_sequentially("second")
    phone.button("Send").tap()
    expect(phone.answer().locator(".prose")).to_have_text("first second")
    phone.button("Menu").tap()
    phone.page.get_by_role("link", name="Status").tap()
    expect(phone.part("status")).to_contain_text("Ready")
    expect(phone.part("layout-menu")).to_be_hidden()
