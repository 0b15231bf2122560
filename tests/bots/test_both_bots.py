"""What people get on either platform."""

import json
import re
import time

import pytest

from tests.bots.running import SERVICES, TELEGRAM_IN_FULL
from tests.bots.service import File, png
from tests.support.habitats import calls, put
from tests.support.temporal import histories, raw
from tests.support.waiting import until
from umwelten.core.store import records
from umwelten.infra.json_files import editing_json
from umwelten.testing import Reply


@pytest.fixture(scope="module", params=SERVICES, ids=lambda kind: kind.name)
def kind(request):
    return request.param


def test_a_stranger_gets_a_code_and_no_model_until_an_operator_pairs_them(bot, service):
    operator, office = bot.person(is_operator=True)
    stranger = service.new_id()
    chat = service.private_chat(stranger)

    service.say(stranger, "SAY let me in")
    code = re.search(r"code is (\S+)", service.wait_for(chat, "paired").text)[1]
    service.say(stranger, f"/pair {code}")
    user, elsewhere = bot.person()
    service.say(user, f"/pair {code}")
    service.wait_for(elsewhere, "Only an operator")
    assert bot.tasks_in(chat) == [] and bot.pairing.role_of(bot.id(stranger)) is None
    assert any(f"pairing approve {code}" in line for line in bot.said)

    service.say(operator, f"/pair {code.lower()}")
    service.wait_for(office, "is paired as a user")
    service.wait_for(chat, "Ada is paired now")
    service.say(stranger, "SAY come in")
    service.wait_for(chat, "come in")
    assert [task.prompt for task in bot.tasks_in(chat)] == ["SAY come in"]
    assert "bash" not in bot.model.requests[-1].tools


def test_a_message_that_is_delivered_again_makes_no_second_task_and_resets_nothing(bot, service):
    person, chat = bot.person()
    reset, first = service.say(person, "/reset"), service.say(person, "SAY once")
    service.wait_for(chat, "once")

    service.deliver(reset)
    service.deliver(first)
    service.say(person, "RECALL")

    recalled = json.loads(service.wait_for(chat, "RECALL").text)
    assert recalled == [["user", "SAY once"], ["assistant", "once"], ["user", "RECALL"]]
    assert len(service.texts_in(chat)) == 3


def test_work_is_shown_until_the_answer_comes_and_the_next_message_waits_with_a_sign(bot, service, tmp_path):
    person, chat = bot.person()

    service.say(person, calls(["await_file", {"file": str(tmp_path / "go")}]))
    second = service.id_of(service.say(person, "SAY second"))

    progress = until(lambda: service.progress_in(chat))
    assert "await_file" in progress.text and progress.is_silent and str(chat) in service.typing
    assert until(lambda: service.reactions.get(second)) == ["👀"]
    (tmp_path / "go").touch()
    bot.settled()
    assert service.texts_in(chat) == ['["arrived"]', "second"]
    assert progress.is_deleted and service.reactions[second] == []
    assert not any(each.is_silent for each in service.shown_in(chat))


def test_text_is_shown_as_it_is_written_and_only_its_asker_can_stop_it(bot, service):
    (person, chat), (other, _) = bot.person(), bot.person()
    service.say(person, "STORY 5000 0.05")
    progress = until(lambda: service.progress_in(chat))
    assert progress.text.startswith("w0")

    assert "Only the person who asked" in bot.refusal_of(other, progress, progress.buttons["Stop"])
    assert bot.tasks_in(chat)[0].state == "working"
    service.press(person, progress, progress.buttons["Stop"])

    bot.settled()
    assert service.texts_in(chat) == ["Stopped."] and progress.is_deleted


def test_only_the_asker_or_an_operator_decides_an_approval_and_only_once(bot, service, tmp_path):
    (asker, _), (other, _), (operator, _) = bot.person(), bot.person(), bot.person(is_operator=True)
    chat, notes = bot.group(), tmp_path / "notes"
    lines = ["first ``` **Approved** @everyone", "second"]
    service.say(asker, calls(*(["note", {"file": str(notes), "line": line}] for line in lines)), chat)
    first, second = service.wait_for(chat, '"first'), service.wait_for(chat, '"second')
    yes = first.buttons["Approve"]

    for intruder in (other, service.new_id()):
        assert "Only the person who asked" in bot.refusal_of(intruder, first, yes)
    assert len(bot.tasks_in(chat)[0].approvals) == 2
    service.press(operator, second, second.buttons["Deny"])
    service.press(asker, first, yes)

    bot.settled()
    assert "decided already" in bot.refusal_of(asker, first, yes)
    assert notes.read_text() == f"{lines[0]}\n"
    assert [(card.text.split("\n")[0].strip("*"), card.buttons) for card in (first, second)] == [
        ("Approved", {}),
        ("Denied", {}),
    ]
    deciders = [step.decided_by for step in bot.tasks_in(chat)[0].steps if step.kind == "tool"]
    assert deciders == [bot.id(asker), bot.id(operator)]


@pytest.mark.parametrize("kind", TELEGRAM_IN_FULL, indirect=True)
def test_a_call_too_long_for_its_card_comes_whole_as_a_file_and_the_next_message_denies_it(bot, service, tmp_path):
    person, chat = bot.person()
    line = "<&>" * 700 + " the end"
    service.say(person, calls(["note", {"file": str(tmp_path / "notes"), "line": line}]))

    card = service.wait_for(chat, "too long to show")
    assert line in service.shown_in(chat)[0].file.data.decode()
    service.say(person, "SAY never mind")

    service.wait_for(chat, "never mind")
    assert "Denied" in card.text and card.buttons == {} and not (tmp_path / "notes").exists()


def test_stop_ends_what_is_running_and_what_waits_behind_it(bot, service, tmp_path):
    person, chat = bot.person()
    service.say(person, calls(["await_file", {"file": str(tmp_path / "never")}]))
    service.say(person, "SAY too late")
    service.say(person, "/stop")

    service.wait_for(chat, "Stopped.")
    bot.settled()
    assert [task.state for task in bot.tasks_in(chat)] == ["canceled"] * 2


@pytest.mark.parametrize("kind", TELEGRAM_IN_FULL, indirect=True)
def test_a_routed_sub_agent_and_a_runtime_answer_in_its_project(bot, service):
    (person, _), (operator, _) = bot.person(), bot.person(is_operator=True)
    bot.route(chat := service.new_group(), "shop")

    service.say(person, calls(["read_file", {"path": "README.md"}]), chat)
    service.wait_for(chat, "sells teapots")
    service.say(person, "/switch shop shout", chat)
    service.wait_for(chat, "Only an operator")
    service.say(operator, "/switch shop shout", chat)
    service.say(person, "two teapots", chat)

    assert service.wait_for(chat, "TWO TEAPOTS").text.endswith(str(bot.work / "shop"))
    assert bot.routes()[bot.id(chat)] == {"agentId": "shop", "runtime": "shout"}


@pytest.mark.parametrize("kind", TELEGRAM_IN_FULL, indirect=True)
def test_a_sub_agents_approval_is_asked_in_the_chat(bot, service):
    person, chat = bot.person(is_operator=True)
    errand = calls(["bash", {"command": "touch done"}])
    service.say(person, calls(["agent_ask", {"agentId": "shop", "message": errand}]))

    card = service.wait_for(chat, "shop's bash")
    service.press(person, card, card.buttons["Approve"])

    bot.settled()
    assert (bot.work / "shop/done").exists() and "Approved" in card.text and len(service.texts_in(chat)) == 2


def test_files_sent_together_are_one_message_which_the_model_is_shown_and_tools_can_find(bot, service):
    person, chat = bot.person()
    files = [
        File("../../list.csv", "tea;2\r\ncafé;1\r\n".encode("utf-8-sig")),
        File("red.png", png(), "image/png", kind="photo"),
        File("voice.ogg", b"OggS\0\2", "audio/ogg", kind="voice"),
    ]

    service.say(person, "Look.", files=files)

    service.wait_for(chat, "Hello.")
    [task], sent = bot.tasks_in(chat), json.dumps(bot.model.requests[-1].messages, ensure_ascii=False)
    assert "café;1" in sent and "data:image/png;base64" in sent and "audio/ogg, which you cannot be shown" in sent
    kept = sorted((bot.work / "sessions" / task.session_id / "media").iterdir())
    assert [path.read_bytes() for path in kept] == [each.data for each in files]
    assert all(str(path) in sent for path in kept)


def test_an_upload_that_cannot_be_taken_gets_a_plain_reply_and_no_task(bot, service, caplog):
    causes = {
        f"larger than the limit of {service.most_bytes_in // 2**20} MB": File("a.mp4", b"", size=30 * 2**20),
        "b.png is a damaged image": File("b.png", png()[:-30]),
        "c.pdf is not a readable PDF": File("c.pdf", b"%PDF-1.7 and no more"),
        "d.bin is application/octet-stream, which is not supported": File("d.bin", b"\0\1\2"),
        "e.txt could not be downloaded": File("e.txt", None, size=5),
        "f_g.txt is empty": File("f_g.txt", b""),
    }
    for cause, file in causes.items():
        person, chat = bot.person()
        service.say(person, "Look.", files=[file])

        assert service.token not in service.wait_for(chat, cause).text + caplog.text
        assert bot.tasks_in(chat) == []


@pytest.mark.full
def test_published_files_follow_the_answer_and_one_that_is_too_large_is_named(bot, service):
    person, chat = bot.person()
    put(bot.work, {"chart.png": png(), "report.md": "# Tea", "big.zip": b""})
    with (bot.work / "big.zip").open("wb") as big:
        big.truncate(service.most_bytes_out + 1)
    names = {"chart.png": "", "report.md": 'The "tea"\r\nreport', "big.zip": ""}

    service.say(person, calls(*(["publish_artifact", {"path": path, "name": name}] for path, name in names.items())))

    assert "It is kept as artifacts/" in service.wait_for(chat, "big.zip could not be sent").text
    bot.settled()
    files = {each.file.name: each.file.data for each in service.shown_in(chat)[1:] if each.file}
    assert files == {"chart.png": png(), "The _tea_ report.md": b"# Tea"}


def test_no_text_pings_anybody_and_none_gives_the_token_away(bot, service):
    (person, _), chat = bot.person(), bot.group()
    answer = f"@everyone **@somebody** <@123> <@&456> [you](tg://user?id=123) {service.token}"
    answer += " https://example.com,@alice_w (https://example.com)@bobby_w @**carol_w** http://x,@david_w"

    asked = service.say(person, bot.prompt_for(answer), chat, name="@here_and_there")

    sent = service.wait_for(chat, "@everyone")
    assert service.pings == [] and sent.answers == service.id_of(asked)
    assert service.token not in sent.raw
    for job in (task_id := bot.tasks_in(chat)[0].id, f"{task_id}-reply"):
        held = b"".join(map(raw, bot.call(histories(job))))
        assert job.encode() in held and service.token.encode() not in held and b"somebody" not in held


def test_a_long_answer_keeps_within_the_rate_limit_and_a_very_long_one_comes_as_a_file(bot, service):
    (first, long), (second, longer) = bot.person(), bot.person()
    paragraphs = [str(number) * (service.most_units - 100) for number in range(7)]

    service.say(first, bot.prompt_for("\n\n".join(paragraphs[:6])))
    service.say(second, bot.prompt_for("\n\n".join(paragraphs)))

    service.wait_for(long, paragraphs[5])
    assert service.texts_in(long) == paragraphs[:6] and service.too_fast == []
    beginning, whole = service.shown_in(longer)
    assert (beginning.text, whole.file.data.decode()) == (paragraphs[0], "\n\n".join(paragraphs))


def test_a_pause_that_is_asked_for_is_kept_and_an_outage_repeats_no_part(bot, service):
    person, chat = bot.person()
    paragraphs = [sign * (service.most_units - 100) for sign in "ab"]
    faults, times = {"a": [service.pause(1)], "b": [service.outage()]}, []

    def interfere(_, text):
        if text in paragraphs:
            times.append(time.monotonic())
            return faults[text[0]].pop() if faults[text[0]] else None
        return None

    service.interfere = interfere
    service.say(person, bot.prompt_for("\n\n".join(paragraphs)))

    service.wait_for(chat, paragraphs[1])
    assert service.texts_in(chat) == paragraphs
    assert len(times) == 4 and times[1] - times[0] >= 1


def test_a_strangers_code_outlasts_an_outage(bot, service):
    chat, faults = service.private_chat(stranger := service.new_id()), [service.outage()]
    service.interfere = lambda *_: faults.pop() if faults else None

    service.say(stranger, "Hello?")

    service.wait_for(chat, "Your code is")
    until(lambda: not bot.call(bot.habitat._host.database.read(records.all_of, f"notice {service.name}", 1)))
    assert not faults and len(service.texts_in(chat)) == 1


def test_reset_stops_the_turn_that_waits_for_the_persons_approval(bot, service, tmp_path):
    person, chat = bot.person()
    service.say(person, calls(["note", {"file": str(tmp_path / "notes"), "line": "tea"}]))
    card = service.wait_for(chat, "Approval needed")

    service.say(person, "/reset")

    service.wait_for(chat, "Stopped.")
    assert card.buttons == {} and [task.state for task in bot.tasks_in(chat)] == ["canceled"]


def test_one_bad_file_refuses_the_whole_message_and_leaves_no_other_behind(bot, service):
    person, chat = bot.person()

    service.say(person, "Look.", files=[File("a.txt", b"tea"), File("b.txt", b"")])

    service.wait_for(chat, "b.txt is empty. None of the message was taken.")
    assert list(bot.work.glob(f"sessions/{service.name}-{chat}/media/*")) == []


def test_a_chat_that_refuses_the_bot_holds_nothing_up(bot, service, caplog):
    person, chat = bot.person()
    service.interfere = lambda *_: service.blocked()

    service.say(person, "SAY unheard")

    until(lambda: "was refused" in caplog.text)
    bot.settled()
    assert bot.tasks_in(chat)[0].answer == "unheard"


def test_a_failure_and_a_broken_route_are_told_in_the_chat(bot, service):
    person, chat = bot.person()
    service.say(person, bot.prompt_for(Reply("no *such* luck", status=400)))
    assert service.wait_for(chat, "no *such* luck").text.startswith("That failed: ")

    bot.route(chat, "absent")
    service.say(person, "Hello?")
    assert "routing.json" in service.wait_for(chat, "absent").text
    bot.route(chat, "main")


def test_in_an_open_chat_anybody_may_speak_and_a_reply_brings_its_quote(bot, service):
    chat, guest = bot.group(), service.new_id()
    with editing_json(bot.work / "config.json") as config:
        config.setdefault("bots", {})["openChats"] = [bot.id(chat)]

    service.say(guest, "SAY the kettle is on", chat)
    service.say(service.new_id(), "Since when?", chat, answering=service.wait_for(chat, "kettle"), name="Grace")

    service.wait_for(chat, "Hello.")
    assert bot.model.requests[-1].prompt == "[Grace]: > the kettle is on\n\nSince when?"


def test_a_schedule_delivers_to_a_chat(bot, service):
    _, chat = bot.person()
    schedule = {"name": "tea", "cron": "* * * * * *", "prompt": "SAY tea time", "deliverTo": bot.id(chat)}
    with editing_json(bot.work / "config.json") as config:
        config["schedules"] = [schedule]
    try:
        assert service.wait_for(chat).text == "tea time"
    finally:
        with editing_json(bot.work / "config.json") as config:
            config["schedules"] = []
    assert str(chat) not in service.typing
