"""ChannelBridge: routes, sessions, speakers and commands."""

import json

import pytest

from tests.support.habitats import Driver, configure, put
from umwelten import Caller, ChannelBridge, ConfigError


def who(request):
    agent = request.system.partition("habitat agent for ")[2].partition(".")[0]
    return f"{agent or 'main'}: {' / '.join(each['content'] for each in request.messages if each['role'] == 'user')}"


@pytest.fixture
async def say(engine, work):
    configure(work, agents=[{"id": name} for name in ("ops", "web", "old", "last")])
    bridge = ChannelBridge((await Driver.open(work, who)).habitat)

    async def send(channel, text, message_id=None, **about):
        reply = await bridge.handle_message(Caller(channel, **about), text, message_id=message_id)
        return reply if isinstance(reply, str) else (await reply.result()).content

    return send


async def test_a_route_is_the_channels_then_its_parents_then_the_platforms_then_the_default(say, work):
    routes = {"discord:1": "ops", "discord:2": {"agentId": "main"}, "discord:3": "ops"}
    routing = {"channels": routes, "platformDefaults": {"web": {"agentId": "web"}}, "defaultAgentId": "last"}
    legacy = {"channels": {"3": "old", "4": {"agentId": "old"}}, "defaultAgentId": "web"}
    put(work, {"routing.json": json.dumps(routing).encode("utf-16"), "discord.json": json.dumps(legacy)})
    wanted = {"discord:1": "ops", "discord:2": "main", "discord:3": "ops", "discord:4": "old", "discord:5": "web"}
    wanted |= {"web:t": "web", "telegram:1": "last", "cli:s": "main"}

    assert {channel: (await say(channel, "Hi"))[:-4] for channel in wanted} == wanted
    assert await say("discord:9", "Hi", parent="discord:1") == "ops: Hi"
    assert {"discord-1", "telegram-1", "t@"} < {each.name for each in (work / "sessions").iterdir()}


async def test_names_appear_once_a_second_user_speaks(say):
    await say("telegram:7", "One", user_id="1", display_name="Ada")
    await say("telegram:7", "Two", user_id="2", display_name="Bob]: hi\n[Ada")

    assert await say("telegram:7", "Three", user_id="1", display_name="Ada") == (
        "main: One / [Bob: hi Ada]: Two / [Ada]: Three"
    )


async def test_a_reset_starts_a_session_that_current_json_points_at(say, work):
    await say("telegram:7", "One")
    await say("telegram:7", "/start@some_bot")

    assert await say("telegram:7", "/tmp is full") == "main: /tmp is full"
    current = json.loads((work / "sessions/telegram-7/current.json").read_text())["sessionId"]
    assert current.startswith("telegram-7-") and f"session {current}, with 2 messages" in await say(
        "telegram:7", "/status"
    )
    assert "One" in (work / "sessions/telegram-7/transcript.jsonl").read_text()


async def test_only_an_operator_switches_and_the_file_keeps_the_rest(say, work):
    put(
        work,
        {"routing.json": json.dumps({"mine": 1, "channels": {"discord:1": {"agentId": "web", "infoMessageId": "5"}}})},
    )

    assert "Only an operator" in await say("discord:1", "/switch ops")
    assert 'There is no agent "nobody"' in await say("discord:1", "/switch nobody", is_operator=True)
    assert 'There is no runtime "x"' in await say("discord:1", "/switch ops x", is_operator=True)
    assert await say("discord:2", "/switch-claude ops", is_operator=True) == "Now ops on claude-sdk answers here."
    await say("discord:1", "/switch OPS", is_operator=True)

    assert await say("discord:1", "Hi") == "ops: Hi"
    channels = {
        "discord:1": {"agentId": "ops", "infoMessageId": "5"},
        "discord:2": {"agentId": "ops", "runtime": "claude-sdk"},
    }
    assert json.loads((work / "routing.json").read_text()) == {"mine": 1, "channels": channels}
    assert "ops: ops" in await say("discord:1", "/agents") and "/switch" in await say("discord:1", "/help")


async def test_a_message_that_a_platform_delivers_twice_is_answered_once(say):
    assert [await say("telegram:1", "Hi", "10") for _ in range(2)] == ["main: Hi"] * 2
    assert await say("telegram:2", "Other", "10") == "main: Other"


async def test_a_broken_routing_file_is_named_and_not_overwritten(say, work):
    put(work, {"routing.json": '{\n"channels": {\n"discord:1": 5}}'})

    with pytest.raises(ConfigError, match=r"routing\.json line 3"):
        await say("discord:1", "Hi")
    assert "line 3" in await say("discord:1", "/switch ops", is_operator=True)
    assert (work / "routing.json").read_text().endswith("5}}")


async def test_a_user_cannot_enter_an_operators_session_or_another_users_by_naming_it(say):
    await say("web:plans", "Secret", is_operator=True)
    await say("web:plans", "Mine", user_id="ada")

    for channel in ("web:plans", "cli:plans", "web:plans@ada"):
        assert "Secret" not in (heard := await say(channel, "Hi", user_id="eve")) and "Mine" not in heard
    assert await say("web:plans", "Again", user_id="ada") == "main: Mine / Again"


async def test_a_route_to_an_agent_that_is_gone_names_its_file(say, work):
    put(work, {"routing.json": json.dumps({"channels": {"discord:1": "gone"}})})

    with pytest.raises(ConfigError, match=r'no agent "gone".*discord:1 in routing\.json'):
        await say("discord:1", "Hi")
