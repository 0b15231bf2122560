"""A bot that is killed or stopped owes its answers still, and the next one sends them."""

import contextlib
import re
import sqlite3

import pytest
from temporalio.service import RPCError

from tests.bots.discord_service import Discord
from tests.bots.running import SERVICES, TELEGRAM_IN_FULL, Bot, Gate, furnish
from tests.bots.telegram_service import Telegram
from tests.support.habitats import calls
from tests.support.served import story, talkative
from tests.support.temporal import is_idle
from tests.support.waiting import until
from umwelten import Caller, ChannelBridge, Habitat
from umwelten.core.reply import ChatAddress
from umwelten.core.store import replies
from umwelten.testing import ScriptedModel

either = pytest.mark.parametrize("kind", SERVICES, ids=lambda kind: kind.name)


@pytest.fixture
def service(kind, temporal_program):
    with kind() as service:
        yield service


def start(machine, service):
    process = machine.start("habitat", service.name)
    until(lambda: "Ctrl-C stops" in process.err or process.poll() is not None, "the bot to start")
    assert process.poll() is None, process.err
    return process


def has_recorded(machine, *, messages, cards):
    seen = "SELECT count(*) FROM records WHERE kind = 'seen'"
    asked = "SELECT sum(json_array_length(told, '$.cards')) FROM replies"
    with contextlib.closing(sqlite3.connect(machine.work / ".umwelten/store/store.db")) as store:
        return store.execute(f"SELECT ({seen}), ({asked})").fetchone() == (messages, cards)


def paired(machine, service):
    person = service.new_id()
    furnish(machine.work, service, bots={"users": [f"{service.name}:{person}"]})
    return person, service.private_chat(person)


@either
def test_a_bot_that_is_killed_between_answer_and_send_leaves_the_rest_to_the_next(machine, service):
    paragraphs = [sign * (service.most_units - 100) for sign in "ab"]
    model, gate = machine.model(["\n\n".join(paragraphs)]), Gate()
    person, chat = paired(machine, service)
    service.interfere = lambda _, text: gate.hold() if text == paragraphs[1] else None
    killed = start(machine, service)
    asked = service.say(person, "Go.")
    until(gate.reached.is_set)

    killed.crash()
    service.interfere = lambda *_: None
    assert service.texts_in(chat) == paragraphs[:1]

    # This one has another Temporal too, which has never heard of the Task.
    with Bot(service, machine.work) as bot:
        service.wait_for(chat, paragraphs[1])
        service.deliver(asked)
        service.say(person, "SAY next")
        service.wait_for(chat, "next")
    assert service.texts_in(chat) == [*paragraphs, "next"]
    assert len(model.requests) == len(bot.model.requests) == 1


@pytest.mark.full
@either
def test_from_pairing_to_a_button_that_is_pressed_after_a_kill(machine, service):
    machine.model(talkative)
    furnish(machine.work, service)
    person, notes = service.new_id(), machine.home / "notes"
    chat, first = service.private_chat(person), start(machine, service)
    service.say(person, "Hello?", name="[red]Ada\x1b[2J")
    command = re.search(r"umwelten (.*)", service.wait_for(chat, "Your code is").text)[1]
    assert "Nobody is paired yet" in first.err and command in first.err and "\x1b" not in first.err

    assert "is paired as a user" in machine.run(*command.split()).err
    service.wait_for(chat, "is paired now")
    service.say(person, calls(["note", {"file": str(notes), "line": "tea"}]))
    card = service.wait_for(chat, "Approval needed")
    service.say(person, "/agents")
    service.wait_for(chat, "shop: Shop")
    until(lambda: has_recorded(machine, messages=3, cards=1))  # what is sent and not yet recorded is sent again
    first.crash()
    service.say(person, "/status")
    second = start(machine, service)
    service.wait_for(chat, "This chat is")
    service.press(person, card, card.buttons["Approve"])

    service.wait_for(chat, "noted")
    assert notes.read_text() == "tea\n" and "Approved" in card.text and len(service.texts_in(chat)) == 6
    second.terminate()
    assert "Traceback" not in second.finish().err and service.token not in first.err + second.err


@pytest.mark.parametrize("kind", TELEGRAM_IN_FULL)
def test_an_answer_that_arrived_unnoticed_comes_twice_only_where_a_repeat_cannot_be_told(tmp_path, service):
    real = service._sendMessage if service.name == "telegram" else service._write
    outages = [service.outage()]

    async def accept_and_fail(*arguments):
        accepted = await real(*arguments)
        return outages.pop() if outages else accepted

    setattr(service, real.__name__, accept_and_fail)
    with Bot(service, furnish(tmp_path, service)) as bot:
        person, chat = bot.person()
        service.say(person, "SAY tea")
        service.wait_for(chat, "tea")
        bot.settled()

    assert outages == [] and service.texts_in(chat) == {"telegram": ["tea", "tea"], "discord": ["tea"]}[service.name]


@pytest.mark.parametrize("kind", [Discord])
async def test_answers_that_have_piled_up_sleep_behind_the_first_and_arrive_in_order(engine, tmp_path, service):
    chat, gate = service.private_chat(service.new_id()), Gate()
    habitat = await Habitat.create(furnish(tmp_path, service), model=ScriptedModel(talkative))
    caller, to = Caller("schedule:tea", is_operator=True), ChatAddress(channel=f"discord:{chat}", is_attended=False)
    for number in range(replies.MOST_WATCHING + 2):
        last = await ChannelBridge(habitat)._send(caller, f"SAY {number}", (), None, reply_to=to)
        await last.result()
    await habitat.close()
    service.interfere = lambda *_: gate.hold()

    with Bot(service, tmp_path) as bot:
        until(lambda: gate.reached.is_set() and bot.call(sleeps(replies.id_for(last.id))))
        gate.opened.set()
        bot.settled()

    assert service.texts_in(chat) == ["0", "1", "2", "3"]


async def sleeps(workflow_id):
    try:
        return await is_idle(workflow_id)
    except RPCError:  # it has not been started yet
        return False


@pytest.mark.full
@either
def test_a_worker_with_the_token_delivers_a_schedule_without_a_bot(machine, service):
    chat = service.new_group()
    schedule = {"name": "clock", "cron": "* * * * * *", "tool": "current_time", "deliverTo": f"{service.name}:{chat}"}
    furnish(machine.work, service, schedules=[schedule])
    machine.model([])

    machine.start("worker")

    assert re.search(r"\d\d:\d\d", service.wait_for(chat).text)


@pytest.mark.full
@either
def test_a_bot_on_postgresql_goes_on_after_a_kill_in_a_tool_and_an_outage_of_temporal(postgresql, machine, service):
    machine.env["UMWELTEN_DATABASE_URL"] = postgresql()
    machine.model(talkative)
    person, chat = paired(machine, service)
    killed = start(machine, service)
    service.say(person, calls(["await_file", {"file": str(machine.home / "go")}]))
    progress = until(lambda: service.progress_in(chat))
    with machine.outage():
        service.say(person, "SAY meanwhile")
        until(lambda: len(machine.tasks()) == 2)
        killed.crash()

    (machine.home / "go").touch()
    start(machine, service)

    service.wait_for(chat, "meanwhile")
    assert service.texts_in(chat) == ['["arrived"]', "meanwhile"] and progress.is_deleted


@pytest.mark.full
@either
def test_a_bot_that_is_told_to_stop_sends_the_answer_that_it_is_writing(machine, service):
    machine.model(talkative)
    machine.env["UMWELTEN_GRACE_SECONDS"] = "60"
    person, chat = paired(machine, service)
    process = start(machine, service)
    service.say(person, "STORY 80 0.05")
    until(lambda: service.progress_in(chat))

    process.terminate()

    assert "Traceback" not in process.finish().err and service.texts_in(chat) == [story(80)]


@pytest.mark.full
def test_both_bots_share_one_habitat(machine):
    machine.model(talkative)
    with Telegram() as telegram, Discord() as discord:
        people = {service: service.new_id() for service in (telegram, discord)}
        furnish(machine.work, telegram, bots={"users": [f"{each.name}:{person}" for each, person in people.items()]})
        machine.env |= discord.environment
        for service in people:
            start(machine, service)

        for number in range(4):
            for service, person in people.items():
                service.say(person, f"SAY {service.name} {number}")

        for service, person in people.items():
            service.wait_for(chat := service.private_chat(person), f"{service.name} 3")
            assert service.texts_in(chat) == [f"{service.name} {number}" for number in range(4)]
