"""What only Telegram has."""

import json

import pytest

from tests.bots.running import Bot, furnish
from tests.bots.service import File
from tests.bots.telegram_service import Telegram, refusal
from tests.support.habitats import calls, put
from tests.support.waiting import until
from umwelten import ConfigError


@pytest.fixture(scope="module")
def kind():
    return Telegram


def test_the_longest_texts_and_stray_markup_arrive_whole(bot, service):
    answers = {"!" * 4096: 1, "😀" * 2049: 2, "a_b <c>": 1}
    chats = []
    for answer in answers:
        person, chat = bot.person()
        service.say(person, bot.prompt_for(answer))
        chats.append(chat)

    until(lambda: all(map(service.texts_in, chats)))
    bot.settled()
    assert {"".join(texts): len(texts) for texts in map(service.texts_in, chats)} == answers


def test_markup_that_telegram_does_not_take_is_sent_as_plain_text(bot, service):
    person, chat = bot.person()
    service.interfere = lambda _, text: refusal(400, "Bad Request: can't parse entities") if "<b>" in text else None

    service.say(person, bot.prompt_for("**a_b** <c> [tea](https://example.com) @somebody"))

    assert service.wait_for(chat).raw == "a_b <c> tea (https://example.com) @\N{WORD JOINER}somebody"


def test_a_group_is_answered_only_when_it_speaks_to_this_bot(bot, service):
    (person, _), chat = bot.person(), service.new_group()

    service.say(person, "SAY overheard", chat)
    service.say(service.new_id(), "a stranger who is overheard", chat)
    service.say(person, "/status@another_bot", chat)
    service.say(person, "@helper_bot_two SAY not you", chat)
    service.say(person, "@Helper_Bot, SAY named", chat)
    service.say(person, "/agents@helper_bot", chat, answering=service.wait_for(chat, "named"))

    service.wait_for(chat, "shop: Shop")
    assert service.texts_in(chat) == ["named", "shop: Shop"]
    assert [task.prompt for task in bot.tasks_in(chat)] == ["SAY named"]


def test_a_topic_has_its_own_session_and_its_groups_route(bot, service):
    (person, _), chat = bot.person(), service.new_group()
    bot.route(chat, "shop")

    reading = calls(["read_file", {"path": "README.md"}])
    service.say(person, reading, chat, is_topic_message=True, message_thread_id=7)

    service.wait_for(f"{chat}:7", "sells teapots")
    assert len(bot.tasks_in(f"{chat}:7")) == 1 and bot.tasks_in(chat) == service.texts_in(chat) == []


def test_a_long_text_that_the_app_has_split_is_one_message(bot, service):
    person, chat = bot.person()

    service.say(person, "a" * 4096)
    service.say(person, "and the end")

    service.wait_for(chat, "Hello.")
    assert [task.prompt for task in bot.tasks_in(chat)] == ["a" * 4096 + "\nand the end"]


def test_the_commands_on_the_menu_answer_and_reset_keeps_the_old_session(bot, service):
    person, chat = bot.person()
    service.say(person, "SAY before")
    service.wait_for(chat, "before")

    service.say(person, "/start")
    service.say(person, "RECALL")
    assert json.loads(service.wait_for(chat, "RECALL").text) == [["user", "RECALL"]]
    other, elsewhere = bot.person()
    service.say(other, "/help")
    service.say(other, "/status")

    assert f"you are telegram:{other}, a user" in service.wait_for(elsewhere, "This chat is").text
    assert {"reset", "stop", "switch"} < set(service.menu)
    assert service.menu["stop"] == "Stop what I am doing for you here"
    assert all(f"/{name}" in service.texts_in(elsewhere)[0] for name in service.menu)
    assert [task.answer for task in bot.tasks_in(chat)] == ["before"]


def test_an_update_that_cannot_be_read_holds_no_other_up(bot, service, caplog):
    person, chat = bot.person()

    service.deliver({"message": {"message_id": "of a later Bot API"}})
    service.say(person, "", new_chat_title="Tea")
    service.say(person, "", dice={"emoji": "🎲", "value": 3})
    service.say(person, "", location={"latitude": 45.76, "longitude": 4.84})

    service.wait_for(chat, "Hello.")
    assert service.texts_in(chat) == ["There is nothing in that for me to read. Send text or a file.", "Hello."]
    assert bot.tasks_in(chat)[0].prompt == "[Location: 45.76, 4.84]" and "passed over" in caplog.text


def test_polling_goes_on_after_an_outage(bot, service, monkeypatch, caplog):
    (person, chat), faults, poll = bot.person(), [service.outage(), service.outage()], service._getUpdates

    async def faulty(form):
        return faults.pop() if faults else await poll(form)

    monkeypatch.setattr(service, "_getUpdates", faulty)
    service.say(person, "SAY before")
    until(lambda: not faults)
    service.say(person, "SAY after")

    service.wait_for(chat, "after")
    assert service.texts_in(chat) == ["before", "after"] and "Messages are not coming in" in caplog.text


def test_a_pause_that_is_asked_for_before_a_download_is_waited_out(bot, service, monkeypatch):
    (person, chat), faults, get_file = bot.person(), [service.pause(1)], service._getFile

    async def faulty(form):
        return faults.pop() if faults else await get_file(form)

    monkeypatch.setattr(service, "_getFile", faulty)
    service.say(person, "Look.", files=[File("a.txt", b"tea")])

    assert service.wait_for(chat).text == "Hello." and not faults


def test_an_image_that_is_refused_as_a_photo_comes_as_a_file(bot, service):
    person, chat = bot.person()
    put(bot.work, {"odd.png": b"no photo"})

    service.say(person, calls(["publish_artifact", {"path": "odd.png"}]))

    assert until(lambda: service.shown_in(chat)[1:])[0].file == File("odd.png", b"no photo", kind="document")


def test_a_bot_that_has_a_webhook_says_why_it_cannot_poll(tmp_path, temporal_program):
    with Telegram() as service:
        service.has_webhook = True

        with pytest.raises(ConfigError, match="has a webhook"), Bot(service, furnish(tmp_path, service)) as bot:
            until(bot._running.done)


@pytest.mark.full
def test_a_busy_group_gets_every_answer_and_the_bot_is_never_told_to_slow_down(bot, service):
    (person, _), chat = bot.person(), bot.group()

    for number in range(23):
        service.say(person, f"SAY {number}", chat)

    until(lambda: len(service.texts_in(chat)) == 23, seconds=150)
    assert service.texts_in(chat) == list(map(str, range(23))) and service.too_fast == []
