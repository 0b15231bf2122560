"""HabitatAgents: taking a project on, what its agent knows, and asking it."""

import asyncio
import json
import shutil

import pytest

from tests.support.habitats import ALLOWED, Driver, calls, configure, obedient, put, repository, saved_config
from umwelten import ApprovalRequired, ConfigError, InputError, build_agent_stimulus
from umwelten.testing import Call

GUEST = {"user_id": "guest", "is_operator": False}


@pytest.fixture
def shop(tmp_path, work):
    files = {"README.md": "The shop sells tea.", "src/till.py": "PRICE = 4\n", ".env": "PIN=77", "status.md": "Open."}
    project = put(tmp_path.resolve() / "shop", files)
    configure(work, agents=[{"id": "shop", "name": "Tea Shop", "projectPath": str(project), "statusFile": "status.md"}])
    return project


async def test_a_clone_goes_into_the_agents_folder_and_a_save_keeps_what_is_not_known(drive, work, tmp_path):
    source = repository(tmp_path / "source", {"README.md": "Bees."})
    put(work, {"config.json": '{\n\t"future": {"é": [1]},\n\t"agents": [{"id": "old", "surface": {"a": 1}}]\n}'})

    first, again = [await drive("agent_clone", gitUrl=str(source), name="Bee Count!") for _ in range(2)]

    assert first == again and first["projectPath"] == str(work / "agents/bee-count/repo")
    assert await drive("read_file", path="README.md", agentId="bee-count") == "Bees."
    assert saved_config(work)["agents"][0] == {"id": "old", "surface": {"a": 1}}
    assert (work / "config.json").read_text().startswith('{\n\t"future": {\n\t\t"é"')


@pytest.mark.parametrize(
    ("arguments", "told"),
    [
        ({"gitUrl": "/no/such/repository", "name": "x"}, "git clone failed"),
        ({"gitUrl": "--upload-pack=touch hit", "name": "x"}, "git clone failed"),
        ({"gitUrl": "/a", "name": "x", "id": "../../x"}, "An agent's id is"),
        ({"gitUrl": "/a", "name": "Main"}, "other than main"),
    ],
)
async def test_a_clone_that_fails_leaves_nothing(drive, work, arguments, told):
    assert told in await drive("agent_clone", **arguments)
    assert saved_config(work)["agents"] == [] and not [*work.glob("agents/*"), *work.glob("hit")]


async def test_a_clone_under_repos_is_found_when_the_path_is_another_machines(drive, work):
    put(work, {"repos/old/README.md": "Still here."})
    configure(work, agents=[{"id": "old", "projectPath": "/home/somebody/habitats/repos/old"}, {"id": "gone"}])

    assert await drive("read_file", path="README.md", agentId="old") == "Still here."
    assert "is not at" in await drive("list_directory", agentId="gone")


async def test_the_stimulus_has_the_projects_files_and_nothing_that_a_link_leads_out_to(drive, shop, work, tmp_path):
    package = {"name": "tea", "scripts": {"brew": "node brew.js"}, "dependencies": {"kettle": "1"}, "other": "UNSAID"}
    skill = "---\ndescription: Weigh leaves.\n---\nGently."
    put(shop, {"package.json": json.dumps(package), "bin/open": "unlock", ".claude/commands/close.md": ""})
    put(shop, {"Makefile": "all: tea".encode("utf-16"), ".claude/skills/weigh/SKILL.md": skill})
    put(tmp_path, {"private.txt": "UNSAID", "work/agents/shop/MEMORY.md": "Closed on Mondays."})
    (shop / "CLAUDE.md").symlink_to(tmp_path / "private.txt")

    stimulus = await build_agent_stimulus("Tea Shop", drive.habitat)

    prompt = stimulus.get_prompt()
    wanted = ("habitat agent for Tea Shop", "sells tea", "node brew.js", "kettle", "unlock", "close", "all: tea")
    assert [each for each in (*wanted, "Mondays", "Weigh leaves") if each not in prompt] == []
    assert "UNSAID" not in prompt
    assert {"agent_ask", "read_file"} <= stimulus.tools.keys()
    assert not {"agents_list", "agent_clone", "agent_configure"} & stimulus.tools.keys()


async def test_a_sub_agents_tools_work_in_its_project_and_keep_its_secrets(drive, shop):
    listed = calls(["read_file", {"path": "src/till.py"}], ["ripgrep", {"pattern": "price|pin"}])
    listed = json.dumps([*json.loads(listed), ["read_file", {"path": ".env"}], ["agent_status", {}]])

    read, found, refused, status = await drive("agent_ask", agentId="shop", message=listed)

    assert (read, found) == ("PRICE = 4\n", "src/till.py:1:PRICE = 4")
    assert "never touch" in refused
    assert json.loads(status)["statusFile"]["content"] == "Open."


async def test_operators_share_a_sub_agents_memory_and_everybody_else_has_their_own(engine, shop, work):
    def script(request):
        if "habitat agent" in request.system:
            return " ".join(each["content"] for each in request.messages if each["role"] == "user")
        return obedient(request)

    line = {"type": "user", "uuid": "1", "message": {"role": "user", "content": "old"}}
    answer = {"type": "assistant", "uuid": "2", "message": {"role": "assistant", "content": "Yes."}}
    put(work, {"sessions/habitat-agent-shop/transcript.jsonl": f"{json.dumps(line)}\n{json.dumps(answer)}"})
    drive = await Driver.open(work, script)

    assert await drive("agent_ask", agentId="shop", message="one") == "old one"
    assert await drive("agent_ask", agentId="shop", message="mine", on=GUEST) == "mine"
    assert "bash" not in drive.model.requests[-2].tools
    agent = await drive.habitat.get_or_create_habitat_agent("shop")
    assert await agent.ask("two") == "old one two"
    assert agent is await drive.habitat.get_or_create_habitat_agent("Tea Shop")


async def test_agents_that_ask_each_other_are_told_of_the_cycle(drive, work):
    configure(work, agents=[{"id": "a"}, {"id": "b"}])
    back = calls(["agent_ask", {"agentId": "a", "message": "?"}])

    [answer] = await drive("agent_ask", agentId="a", message=calls(["agent_ask", {"agentId": "b", "message": back}]))

    assert "habitat-agent-a → habitat-agent-b → habitat-agent-a" in json.loads(answer)[0]


@pytest.mark.parametrize(
    ("tool", "arguments"),
    [
        ("agents_add", {"id": "all", "name": "All", "projectPath": "/"}),
        ("agent_register_directory", {"projectPath": "/"}),
        ("agents_update", {"agentId": "shop", "secrets": ["BANK_KEY"]}),
        ("agents_update", {"agentId": "shop", "logPatterns": ["../*"]}),
    ],
)
async def test_giving_an_agent_another_folder_or_a_secret_asks_first(drive, shop, work, tool, arguments):
    before = saved_config(work)
    with pytest.raises(ApprovalRequired) as parked:
        await drive(tool, **arguments)
    assert saved_config(work) == before

    await parked.value.task.approve()
    await parked.value.task.result()
    assert saved_config(work) != before


async def test_agents_are_updated_listed_and_removed(drive, shop, work):
    await drive("agents_update", id="shop", commands={"run": "make"}, logPatterns=[{"pattern": "*.out"}])

    [listed] = await drive("agents_list")
    assert (listed["commands"], listed["logPatterns"]) == ({"run": "make"}, [{"pattern": "*.out"}])
    assert await drive("agents_remove", agentId="shop") == "shop is removed."
    assert saved_config(work)["agents"] == [] and (shop / "README.md").exists()
    assert 'There is no agent "shop"' in await drive("agent_ask", agentId="shop", message="Hello?")


async def test_agents_that_are_added_at_once_are_all_kept_and_a_broken_config_is_not_overwritten(drive, work):
    await asyncio.gather(*(drive.habitat.add_agent(name=f"Agent {n}", project_path=work) for n in range(20)))
    assert len(drive.habitat.get_agents()) == 20
    with pytest.raises(InputError, match="already an agent agent-3"):
        await drive.habitat.add_agent({"id": "agent-3", "projectPath": "x"})

    put(work, {"config.json": '{"agents": [,]}'})
    with pytest.raises(ConfigError, match="line 1"):
        await drive.habitat.add_agent(id="new")
    assert (work / "config.json").read_text() == '{"agents": [,]}'


async def test_a_survey_is_saved_beside_what_a_person_wrote(engine, shop, work):
    survey = {
        "summary": "It sells tea.",
        "commands": {"run": "theirs", "test": "t"},
        "logPatterns": ["*.log", "/etc/*"],
    }
    drive = await Driver.open(work, lambda ask: json.dumps(survey) if "habitat agent" in ask.system else obedient(ask))
    await drive.habitat.update_agent("shop", commands={"run": "mine"})
    put(work, {"agents/shop/MEMORY.md": "My note."})

    for _ in range(2):
        await drive("agent_configure", agentId="shop")

    [saved] = saved_config(work)["agents"]
    assert (saved["commands"], saved["logPatterns"]) == ({"run": "mine", "test": "t"}, [{"pattern": "*.log"}])
    memory = (work / "agents/shop/MEMORY.md").read_text()
    assert memory.startswith("My note.") and memory.count("It sells tea.") == 1


async def test_agents_converse_from_their_own_projects(engine, shop, work):
    def script(request):
        if "# Dialogue" not in request.system:
            return obedient(request)
        assert "write_file" not in request.tools
        return request.results[0] if request.results else Call("read_file", {"path": "README.md"})

    drive = await Driver.open(work, script)
    await drive.habitat.add_agent(id="farm", project_path=put(work / "farm", {"README.md": "We grow it."}))

    held = await drive("agent_converse", agentIds=["shop", "farm"], topic="Tea", maxTurns=2)

    assert held["entries"][1:] == ["[shop]: The shop sells tea.", "[farm]: We grow it."]


async def test_a_project_in_read_mode_is_not_written(drive, shop, work):
    configure(work, agents=[{"id": "shop", "projectPath": str(shop), "mode": "read"}], **ALLOWED)

    assert "mode is read" in await drive("write_file", path=str(shop / "x"), content="x")
    await drive("bash", command="touch x", agentId="shop")
    if shutil.which("bwrap"):
        await drive("bash", command=f"touch {shop}/x")
    assert not (shop / "x").exists()
