"""What a Habitat's callers may see of history."""

from tests.history.writing import KEY, claude, result, use
from tests.support.habitats import Driver, configure
from tests.support.scholar import scholar
from umwelten import Habitat
from umwelten.testing import ScriptedModel


async def test_a_user_finds_only_their_own_sessions_and_an_operator_only_the_habitats_projects(engine, home, project):
    configure(work := home / "work", agents=[{"id": "shop", "projectPath": str(project)}])
    claude(home, "ours", f"a marmot in the shop, {KEY}", [use("Bash", "a")], [result("a", "ok")], cwd=project)
    claude(home, "private", "a marmot elsewhere", cwd=home / "diary")
    other = await Driver.open(home / "other")
    await (await other.habitat.create_interaction("foreign")).chat("a marmot of another Habitat")
    call = await Driver.open(work)
    for name in ("ada", "bob"):
        await (await call.habitat.create_interaction(name, user_id=name, is_operator=False)).chat(f"{name}'s marmot")
    ada = {"user_id": "ada", "is_operator": False}

    assert [each["id"] for each in await call("history_search", query="marmot", on=ada)] == ["habitat:ada"]
    assert (await call("history_read", sessionId="habitat:ada", on=ada))["total"] == 2
    for hidden in ("habitat:bob", "claude-code:ours", "b"):
        assert "There is no session" in await call("history_read", sessionId=hidden, on=ada)
    assert not [name for name in call.model.requests[-1].tools if name.startswith(("external", "knowledge"))]

    everything = {each["id"] for each in await call("history_search", query="marmot", limit=50)}
    assert everything >= {"habitat:ada", "habitat:bob", "claude-code:ours"}
    assert not everything & {"claude-code:private", "habitat:foreign"}
    [listed] = await call("external_interactions_list", agentId="shop")
    named = {"agentId": "shop", "externalInteractionId": listed["id"]}
    assert (await call("external_interactions_show", **named))["first_prompt"] == "a marmot in the shop, [secret]"
    assert (await call("external_interactions_stats", **named))["tools"] == {"Bash": 1}
    assert [each["text"] for each in (await call("external_interactions_messages", **named, limit=1))["messages"]] == [
        "ok"
    ]
    assert "There is no session" in await call("external_interactions_show", externalInteractionId="private")
    assert "no sub-agent or project" in await call("knowledge_digest", project=str(home / "diary"))


async def test_where_others_can_read_the_tools_reach_only_that_conversation(engine, home, project):
    configure(work := home / "work", historyProjects=[str(project)], sharedContexts=["room-*"])
    claude(home, "ours", "a marmot in the shop", cwd=project)
    call = await Driver.open(work)
    ada, bob = ({"user_id": name, "is_operator": False} for name in ("ada", "bob"))
    await (await call.habitat.create_interaction("diary", **ada)).chat("my marmot")
    await (await call.habitat.create_interaction("group", **bob)).chat("Hello")

    for place in ("room-1", "group"):
        for speaker in (ada, {}):
            assert await call("history_search", query="marmot", on=speaker | {"session_id": place}) == []
            listed = await call("sessions_list", on=speaker | {"session_id": place})
            assert [each["sessionId"] for each in listed] == [place]
            assert "Others can read" in await call(
                "sessions_messages", sessionId="diary", on=speaker | {"session_id": place}
            )
            assert "no session" in await call("history_read", sessionId="diary", on=speaker | {"session_id": place})
        assert await call("external_interactions_list", on={"session_id": place}) == []
    assert [each["id"] for each in await call("external_interactions_list")] == ["claude-code:ours"]


async def test_what_a_habitat_reads_does_not_become_its_history(engine, home):
    habitat = await Habitat.create(
        home / "work", model=ScriptedModel(lambda asked: "Hi." if asked.tools else scholar(asked))
    )
    await (await habitat.create_interaction("talk")).chat("FACT: We ship on Mondays.")

    assert (await habitat.knowledge().digest()).done == 1
    assert (await habitat.knowledge().reflect("When do we ship")).citations[0].session_id == "habitat:talk"

    assert (await habitat.knowledge().digest()).total == 0
    assert [each.name for each in (home / "work" / "sessions").iterdir()] == ["talk"]
