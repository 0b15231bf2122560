"""What only Discord has."""

import json
from datetime import UTC, datetime

import pytest

from tests.bots.discord_service import ADMINISTRATOR, GUILD, MANAGE_CHANNELS, Discord
from tests.bots.running import Bot, furnish
from tests.bots.service import File, png
from tests.support.habitats import calls, put
from umwelten import ConfigError
from umwelten.infra.json_files import editing_json


@pytest.fixture(scope="module")
def kind():
    return Discord


@pytest.mark.parametrize("fence", ["```", "~~~"])
def test_a_long_block_of_code_arrives_in_messages_that_are_each_fenced(bot, service, fence):
    person, chat = bot.person()

    service.say(person, bot.prompt_for(f"{fence}text\n{'7' * 5000}\n{fence}"))

    service.wait_for(chat)
    bot.settled()
    assert [each.strip("7\n").replace("7", "") for each in service.texts_in(chat)] == ["```text\n\n```"] * 3
    assert "".join(service.texts_in(chat)).count("7") == 5000


def test_a_mention_opens_a_thread_in_which_none_is_needed(bot, service):
    (person, _), chat = bot.person(), service.new_group()

    service.say(person, "SAY overheard", chat)
    thread = service.id_of(service.say(person, f"{service.mention} SAY ask <@77>", chat))
    service.wait_for(thread, "ask @user77")
    service.say(service.new_id(), "SAY a stranger", thread)
    service.say(person, "SAY more", thread)

    service.wait_for(thread, "more")
    assert service.texts_in(thread) == ["ask @user77", "more"] and service.channels[thread]["name"] == "SAY ask @user77"
    assert len(bot.tasks_in(thread)) == 2 and bot.tasks_in(chat) == service.texts_in(chat) == []


def test_a_bare_mention_opens_no_thread(bot, service):
    (person, _), chat = bot.person(), service.new_group()

    asked = service.id_of(service.say(person, service.mention, chat))

    service.wait_for(chat, "nothing in that for me to read")
    assert asked not in service.channels


def test_where_it_may_open_no_thread_the_bot_answers_in_the_channel(bot, service):
    (person, _), chat = bot.person(), service.new_group()
    service.without_threads.add(chat)

    asked = service.say(person, f"{service.mention} SAY here", chat)

    assert service.wait_for(chat, "here").answers == service.id_of(asked)


def test_a_channel_is_bound_to_an_agent_and_a_runtime_with_one_pinned_card_and_unbound(bot, service):
    (operator, _), chat = bot.person(is_operator=True), service.new_group()

    told = service.command(operator, chat, "bind-agent", MANAGE_CHANNELS, agent_id="Shop")
    assert told == "shop answers every message in this channel."
    [card] = service.shown_in(chat)
    service.command(operator, chat, "set-agent-runtime", MANAGE_CHANNELS, runtime="shout")
    assert card.id in service.pins and card.text.startswith("shop on shout answers")
    assert bot.routes()[bot.id(chat)] == {"agentId": "shop", "runtime": "shout", "infoMessageId": str(card.id)}
    service.say(operator, "tea", chat)
    service.wait_for(chat, "TEA")
    service.say(operator, "Look.", chat, files=[File("red.png", png())])
    service.wait_for(chat, "the runtime shout is given only text")
    service.command(operator, chat, "switch", agent_id="main")
    assert card.text == "The main agent answers mentions in this channel."

    assert "no agent of its own any more" in service.command(operator, chat, "unbind-agent", MANAGE_CHANNELS)
    assert card.is_deleted and bot.id(chat) not in bot.routes()


def test_binding_takes_both_an_operator_and_the_permission_and_names_what_is_unknown(bot, service):
    (user, _), (operator, _), chat = bot.person(), bot.person(is_operator=True), service.new_group()

    def bind(person, permissions, agent_id="shop", **more):
        return service.command(person, chat, "bind-agent", permissions, agent_id=agent_id, **more)

    assert "Your code is" in bind(service.new_id(), ADMINISTRATOR)
    assert "Only an operator" in bind(user, ADMINISTRATOR)
    assert "Manage Channels" in bind(operator, 0)
    assert '"absent"' in bind(operator, ADMINISTRATOR, "absent")
    assert '"whisper"' in bind(operator, ADMINISTRATOR, runtime="whisper")
    assert service.texts_in(chat) == [] and "· shop" not in service.command(operator, chat, "status")


def test_the_usual_commands_are_slash_commands_that_suggest_agents_only_to_the_paired(bot, service):
    operator, chat = bot.person(is_operator=True)

    assert "/switch ID|main" in service.command(operator, chat, "help")
    assert service.command(operator, chat, "switch", agent_id="shop") == "Now shop answers here."
    assert "new conversation" in service.command(operator, chat, "start")
    assert f"session discord-{chat}-" in service.command(operator, chat, "status")
    assert service.command(operator, chat, "stop") == "Nothing of yours is running here."
    assert service.suggestions(operator, chat, "switch", "SH") == ["shop"]
    assert service.suggestions(service.new_id(), chat, "switch", "") == []


def test_provision_makes_a_bound_channel_once_that_is_switched_on(bot, service, monkeypatch):
    (operator, _), chat = bot.person(is_operator=True), service.new_group()

    def provision():
        return service.command(operator, chat, "provision", ADMINISTRATOR, agent_id="shop", channel_name="teapots")

    assert "DISCORD_AUTO_CHANNELS=1" in provision()
    monkeypatch.setenv("DISCORD_AUTO_CHANNELS", "1")
    assert "#teapots" in provision()

    [made] = [number for number, each in service.channels.items() if each.get("name") == "teapots"]
    service.say(operator, calls(["read_file", {"path": "README.md"}]), made)
    service.wait_for(made, "sells teapots")


def test_reload_routing_names_what_is_wrong_in_either_file(bot, service):
    (operator, _), chat = bot.person(is_operator=True), service.new_group()

    def check(legacy):
        put(bot.work, {"discord.json": legacy})
        return service.command(operator, chat, "reload-routing", ADMINISTRATOR)

    assert "discord.json line 1: JSON allows no comma" in check('{"channels": {},}')
    assert "The route of discord:42" in check(json.dumps({"channels": {"42": "absent"}}))
    assert '"discord:#general" in routing.json or' in check(json.dumps({"channels": {"#general": "shop"}}))
    assert "is in order" in check("")


def test_a_published_file_is_sent_and_one_that_the_server_finds_too_large_is_named(bot, service):
    person, chat = bot.person()
    put(bot.work, {"film.zip": bytes(service.most_bytes_out + 1), "tea.md": "# Tea"})

    service.say(person, calls(*(["publish_artifact", {"path": path}] for path in ("film.zip", "tea.md"))))

    service.wait_for(chat, "film.zip could not be sent: it is too large for Discord. It is kept as artifacts/")
    bot.settled()
    assert [each.file for each in service.shown_in(chat) if each.file] == [File("tea.md", b"# Tea")]


def test_a_schedules_approval_is_for_an_operator_and_its_failure_is_told(bot, service, tmp_path):
    (user, _), (operator, _), chat = bot.person(), bot.person(is_operator=True), service.new_group()
    note = {"tool": "note", "args": {"file": str(tmp_path / "notes"), "line": "tea"}}

    def fire(**schedule):
        with editing_json(bot.work / "config.json") as config:
            config["schedules"] = [schedule | {"cron": "0 0 29 2 *", "deliverTo": bot.id(chat)}]
        bot.call(bot.habitat._host.fire(schedule["name"], datetime.now(UTC)))

    fire(name="notes", **note)
    card = service.wait_for(chat, "Approval needed")
    assert "Only the person who asked" in bot.refusal_of(user, card, card.buttons["Approve"])
    service.press(operator, card, card.buttons["Approve"])
    service.wait_for(chat, "noted")
    fire(name="luck", prompt="FAIL")

    service.wait_for(chat, "The schedule luck failed")
    assert (tmp_path / "notes").read_text() == "tea\n"


@pytest.mark.parametrize("fault", ["hang_up", pytest.param("forget_the_session", marks=pytest.mark.full)])
def test_what_is_said_while_the_gateway_is_lost_is_answered_after_it(bot, service, fault):
    person, chat = bot.person()
    service.say(person, "SAY before")
    service.wait_for(chat, "before")

    tell_the_bot = getattr(service, fault)()
    service.say(person, "SAY meanwhile")
    tell_the_bot()

    service.wait_for(chat, "meanwhile")
    assert service.texts_in(chat) == ["before", "meanwhile"]


def test_commands_go_to_one_server_if_it_is_named_and_a_missing_intent_is_explained(tmp_path, temporal_program):
    with Discord() as service:
        service.allows_content = False

        with pytest.raises(ConfigError, match="Turn on Message Content Intent"):
            Bot(service, furnish(tmp_path, service), guild=f" {GUILD} ").__enter__()

    assert list(service.commands) == [f"guilds/{GUILD}"]
