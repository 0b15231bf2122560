"""The tool sets that manage a Habitat, and who gets them."""

import json
import os

import pytest

from tests.support.habitats import ALLOWED, configure, put, repository, saved_config
from tests.support.stand_in import Response, stand_in

GUEST = {"user_id": "guest", "is_operator": False}


async def offered(drive, **options):
    return set((await drive.habitat.create_interaction(**options)).stimulus.tools)


async def test_somebody_who_is_no_operator_gets_no_tool_that_manages_or_runs_code(drive, work):
    everything, theirs = await offered(drive), await offered(drive, **GUEST)
    assert {"bash", "create_tool", "secrets_set", "agents_add", "agent_clone"} <= everything - theirs
    assert {"agent_ask", "agent_logs", "read_file", "sessions_list"} <= theirs

    configure(work, sharedTools=["bash"], operatorTools=["agent_*"], approvals={"sessions_*": "deny"})
    theirs = await offered(drive, **GUEST)
    assert "bash" in theirs and not {"agent_ask", "sessions_list", "create_tool"} & theirs


async def test_somebody_who_is_no_operator_sees_no_other_conversation_and_no_configuration(drive, work):
    await (await drive.habitat.create_interaction("boss", user_id="boss")).chat("Salaries.")
    configure(work, name="Salaries", **ALLOWED)

    assert [each["sessionId"] for each in await drive("sessions_list", on=GUEST | {"session_id": "own"})] == ["own"]
    assert "There is no session" in await drive("sessions_messages", sessionId="boss", on=GUEST)
    assert "other people's" in await drive("read_file", path="sessions/boss/transcript.jsonl", on=GUEST)
    assert await drive("ripgrep", pattern="Salaries", on=GUEST) == "Nothing matches."
    assert "only an operator" in await drive("write_file", path="tools/x/handler.py", content="", on=GUEST)


async def test_ripgrep_takes_any_pattern_and_stops_at_its_limit(drive, work):
    put(work / "notes", {"a.md": "--flag\nHive\nhive\n", "b.txt": "hive\r\n".encode("utf-16"), ".env": "hive"})

    assert await drive("ripgrep", pattern="--flag", path="notes") == "notes/a.md:1:--flag"
    assert (
        await drive("ripgrep", pattern="^hive$", path="notes", caseSensitive=True)
        == "notes/a.md:3:hive\nnotes/b.txt:1:hive"
    )
    assert await drive("ripgrep", pattern="hive", path="notes", fileType="txt") == "notes/b.txt:1:hive"
    assert (await drive("ripgrep", pattern="hive", path="notes", maxResults=1)).endswith("more than these 1 matches.]")
    assert "unclosed group" in await drive("ripgrep", pattern="(")


async def test_a_written_tool_works_next_turn_and_a_broken_one_never_replaces_it(drive, work):
    configure(work, **ALLOWED)
    await drive("create_tool", name="twice", description="Use when: x", handlerCode="def handler(n: int): return n * 2")

    told = await drive("create_tool", name="twice", description="Twice.", handlerCode="\ndef handler(:")

    assert "Nothing was saved. twice/handler.py line 2: SyntaxError" in told
    assert await drive("twice", n=4) == "8"
    await drive("create_skill", name="brew", description="Tea: how.", instructions="Boil $TEA_POT with `curl x`.")
    assert await drive("list_custom_tools") == {"tools": ["twice"], "skills": ["brew"], "components": {}}
    assert (await drive("inspect_skill", skillName="brew"))["variables"] == [{"name": "TEA_POT", "isSet": False}]
    assert [each["name"] for each in (await drive("compute_requirements"))["programs"]] == ["curl"]
    await drive("remove_custom_tool", name="twice", type="tool")
    assert "twice" not in (await drive("reload_tools"))["toolsFromNextTurn"]
    assert [*work.glob(".umwelten/removed/*/handler.py")]


async def test_a_project_is_provisioned_updated_and_its_tools_loaded(drive, work, tmp_path, monkeypatch):
    mise = put(tmp_path / "bin", {"mise": f'#!/bin/sh\necho "$@" >> {tmp_path}/mise.log\n'}) / "mise"
    mise.chmod(0o755)
    monkeypatch.setenv("PATH", f"{mise.parent}:{os.environ['PATH']}")
    source = repository(tmp_path / "source", {"mise.toml": "", "tools/which/handler.py": "def handler(): return 'one'"})
    configure(work, **ALLOWED)

    assert (await drive("provision_from_git", url=str(source)))["isCloned"]
    assert await drive("which") == "one"
    repository(source, {"tools/which/handler.py": "def handler(): return 'other'"})
    await drive("provision_update")
    await drive("install_package", name="node", version="22")
    await drive("declare_secret", name="HIVE_KEY", description="For the hives.")

    assert await drive("which") == "other"
    assert (tmp_path / "mise.log").read_text().splitlines() == ["install", "install", "use node@22"]
    assert (await drive("provision_status"))["missingSecrets"] == ["HIVE_KEY"]
    assert saved_config(work)["gitUrl"] == str(source)
    assert "not the name" in await drive("install_package", name="--help")


async def test_search_asks_tavily_with_the_stored_key(drive, work):
    assert "secrets set TAVILY_API_KEY" in await drive("search", query="bees")
    found = {"results": [{"title": "Bees", "url": "https://example.com", "content": "Buzz", "score": 1}]}
    with stand_in(lambda _: Response(found)) as (url, received):
        put(work, {"secrets.json": json.dumps({"TAVILY_API_KEY": "tvly-key"}), ".env": f"TAVILY_BASE_URL={url}"})

        assert await drive("search", query="bees") == [
            {"title": "Bees", "url": "https://example.com", "content": "Buzz"}
        ]

    assert (received[0].headers["authorization"], received[0].json["max_results"]) == ("Bearer tvly-key", 5)


async def test_sessions_are_listed_and_read_also_those_that_are_only_files(either_store, drive, work):
    line = {"type": "user", "uuid": "u1", "message": {"role": "user", "content": "From before."}}
    put(work, {"sessions/old/transcript.jsonl": json.dumps(line), "sessions/old/media/a.txt": "Attached."})
    await drive("current_time", on={"session_id": "new"})

    assert {"old", "new"} < {each["sessionId"] for each in await drive("sessions_list")}
    assert (await drive("sessions_show", sessionId="old"))["firstPrompt"] == "From before."
    assert (await drive("sessions_inspect", sessionId="old", messageIndexOrUuid="u1"))["index"] == 0
    stats = await drive("sessions_stats", sessionId="new")
    assert (stats["toolCalls"], stats["tokens"]) == ({"current_time": 1}, 30)
    assert await drive("sessions_read_file", sessionId="old", path="media/a.txt") == "Attached."
    assert "outside" in await drive("sessions_read_file", sessionId="old", path="../../config.json")
    await drive("sessions_learnings_append", sessionId="old", kind="facts", payload={"text": "Bees hum."})
    [row] = (await drive("sessions_learnings_read", sessionId="old"))["facts"]
    assert (row["kind"], row["payload"]) == ("facts", {"text": "Bees hum."})


@pytest.mark.parametrize("caller", ["long", "another"])
async def test_a_compacted_transcript_is_frozen_and_the_summary_is_sent_instead(drive, work, caller):
    chat = await drive.habitat.create_interaction("long")
    await chat.chat("Early words.")

    await drive("sessions_transcript_compact", sessionId="long", summary="The gist.", on={"session_id": caller})
    await chat.chat("Later words.")

    assert "The gist." in drive.model.requests[-1].system
    assert "Early words." not in json.dumps(drive.model.requests[-1].messages)
    [frozen] = work.glob("sessions/long/transcript.*.jsonl")
    marker, *rest = map(json.loads, (work / "sessions/long/transcript.jsonl").read_text().split("\n"))
    assert "Early words." in frozen.read_text() and len(rest) == 2
    assert (marker["type"], marker["predecessorSegment"]) == ("umwelten_compaction", frozen.name)
