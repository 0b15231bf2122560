"""A folder as an agent: its files, its tools and its transcripts."""

import json

import pytest

from tests.habitat.folders import open_chat, write
from umwelten import ApprovalRequired, ConfigError, Habitat
from umwelten.testing import Call, Reply

pytestmark = pytest.mark.usefixtures("engine")


def lines(folder, session="s"):
    return (folder / "sessions" / session / "transcript.jsonl").read_text().splitlines()


async def test_first_use_creates_the_folder_and_later_use_changes_nothing_in_it(tmp_path):
    chat, model = await open_chat(tmp_path / "new", ["Hi."])
    await chat.chat("Hello.")
    assert {"config.json", "STIMULUS.md", "tools", "skills", "sessions"} <= {
        p.name for p in (tmp_path / "new").iterdir()
    }
    assert {"current_time", "read_file", "wget", "bash", "agent_ask"} <= set(model.requests[0].tools)

    write(tmp_path / "new/config.json", '{"name": "Mine", "future": [1]}')

    assert (await Habitat.create(tmp_path / "new")).name == "Mine"
    assert (tmp_path / "new/config.json").read_text() == '{"name": "Mine", "future": [1]}'


PERSONA = """\
---
role: café guide
objective: Help with: anything
instructions:
  - Note: be brief
  - no
maxToolSteps: 7
---
You know Zürich.
"""
SAVED_AS = {
    "plain": PERSONA.encode(),
    "BOM and CRLF": PERSONA.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": PERSONA.encode("utf-16"),
    "Windows-1252": PERSONA.encode("cp1252"),
    "tabs and a blank first line": ("\n" + PERSONA.replace("  -", "\t-").replace("---\n", "--- \n")).encode(),
}


@pytest.mark.parametrize("saved", SAVED_AS)
async def test_a_persona_reads_the_same_however_it_was_saved(tmp_path, saved):
    write(tmp_path / "STIMULUS.md", SAVED_AS[saved])

    stimulus = (await open_chat(tmp_path, []))[0].stimulus

    assert (stimulus.role, stimulus.objective) == ("café guide", "Help with: anything")
    assert (stimulus.instructions, stimulus.max_tool_steps) == (["Note: be brief", "no"], 7)
    assert stimulus.get_prompt().endswith("# Additional Context\nYou know Zürich.")


@pytest.mark.parametrize(
    ("name", "text", "told"),
    [
        ("STIMULUS.md", "---\nrole: a\nmaxToolSteps: many\n---\n", 'line 3: maxToolSteps must be a number, not "many"'),
        ("STIMULUS.md", "---\nrole: a\n", "line 1: the header that starts here has no closing ---"),
        ("STIMULUS.md", "---\nrole: a\ninstructions: [a\n---\n", "line 3: the header is not valid YAML"),
        ("config.json", '{\n"name": "a",\n}', "line [23]: JSON allows no comma after the last item"),
        ("config.json", '{\n// mine\n"name": "a"}', "line 2: JSON allows no comments"),
        ("config.json", '{"toolsDir": 5}', "toolsDir must be a string, not 5"),
        ("config.json", '{"approvals": {"bash": "yes"}}', "approvals.bash must be 'allow', 'ask' or 'deny'"),
        ("config.json", "[]", "must hold one JSON object"),
    ],
)
async def test_a_broken_file_is_named_with_the_cause_and_left_as_it_is(tmp_path, name, text, told):
    write(tmp_path / name, text)

    with pytest.raises(ConfigError, match=f"{name}( line 1)?:? {told}"):
        await open_chat(tmp_path, [])

    assert (tmp_path / name).read_text() == text


async def test_a_message_to_a_habitat_whose_config_has_just_broken_is_kept(tmp_path):
    chat, _ = await open_chat(tmp_path, [])
    write(tmp_path / "config.json", "{")

    with pytest.raises(ConfigError, match="line 1"):
        await chat.chat("Remember me.")

    assert "Remember me." in lines(tmp_path)[0]


async def test_a_tool_added_or_edited_between_two_turns_is_there_for_the_second(tmp_path):
    chat, model = await open_chat(tmp_path, lambda r: r.results[0] if r.results else Call("greet", {"name": "Ada"}))
    assert "no tool named" in (await chat.chat("One.")).content

    write(tmp_path / "tools/greet/TOOL.md", "---\ndescription: Greets.\neffect: read\n---\n")
    write(tmp_path / "tools/greet/words.py", "WORD = 'Hello'")
    write(
        tmp_path / "tools/greet/handler.py", "from .words import WORD\nasync def handler(name: str): return WORD + name"
    )
    assert (await chat.chat("Two.")).content == "HelloAda"
    assert model.requests[-1].body["tools"][0]["function"]["description"] == "Greets."
    assert chat.stimulus.tools["greet"].effect == "read"

    write(tmp_path / "tools/greet/handler.py", "def handler(name: str): return 'Bye ' + name")
    assert (await chat.chat("Three.")).content == "Bye Ada"


async def test_what_a_caller_changes_in_the_stimulus_stays_while_the_folder_changes(tmp_path):
    def mine() -> str:
        return "ok"

    chat, model = await open_chat(tmp_path, lambda _: "Hi.")
    chat.stimulus.add_tool(mine)
    chat.stimulus.temperature = 0.5
    del chat.stimulus.tools["write_file"]
    write(tmp_path / "STIMULUS.md", "---\nrole: pirate\n---\n")

    await chat.chat("One.")
    await chat.chat("Two.")

    last = model.requests[1]
    assert [name in last.tools for name in ("read_file", "write_file", "mine")] == [True, False, True]
    assert ("pirate" in last.system, last.body["temperature"]) == (True, 0.5)


@pytest.mark.parametrize(
    ("header", "code", "told"),
    [
        ("", "def handler(:", "handler.py line 1: SyntaxError"),
        ("", "\nimport no_such_module", "handler.py line 2: ModuleNotFoundError"),
        ("", "def other(): ...", "defines no function named handler"),
        ("effect: safe\n", "def handler(): ...", 'TOOL.md line 2: effect must be read, idempotent or once, not "safe"'),
    ],
)
async def test_a_broken_tool_is_reported_once_and_the_rest_works(tmp_path, caplog, header, code, told):
    write(tmp_path / "tools/bad/TOOL.md", f"---\n{header}---\n")
    write(tmp_path / "tools/bad/handler.py", code)
    write(tmp_path / "tools/good/handler.py", "def handler(): ...")
    chat, model = await open_chat(tmp_path, ["Hi."])

    await chat.chat("Hello.")

    assert caplog.text.count(told) == 1
    assert model.requests[0].tools[0] == "good" and "current_time" in model.requests[0].tools


async def test_a_denied_tool_is_not_offered_and_one_that_needs_asking_waits_for_a_yes(tmp_path, caplog):
    write(tmp_path / "config.json", '{"approvals": {"read_file": "deny", "write_file": "ask", "Pay": "ask"}}')
    chat, model = await open_chat(tmp_path, [Call("write_file", {"path": "a", "content": "b"}), lambda r: r.results[0]])

    with pytest.raises(ApprovalRequired) as parked:
        await chat.chat("Go.")

    assert "read_file" not in model.requests[0].tools
    assert not (tmp_path / "a").exists()
    assert caplog.text.count('names "Pay", and there is no such tool') == 1
    await parked.value.task.approve()
    await parked.value.task.result()
    assert (tmp_path / "a").read_text() == "b"


async def test_the_transcript_has_every_message_and_the_session_its_meta(tmp_path):
    chat, _ = await open_chat(tmp_path, [Reply("Looking.", [Call("read_file", {"path": "none"})]), "Line\u2028break."])

    await chat.chat("Read it.")

    entries = [json.loads(line) for line in lines(tmp_path)]
    call_id = entries[1]["message"]["content"][1]["id"]
    result = {
        "type": "tool_result",
        "tool_use_id": call_id,
        "content": "none: No such file or directory",
        "is_error": True,
    }
    call = {"type": "tool_use", "id": call_id, "name": "read_file", "input": {"path": "none"}}
    assert [(entry["type"], entry["message"]["content"]) for entry in entries] == [
        ("user", "Read it."),
        ("assistant", [{"type": "text", "text": "Looking."}, call]),
        ("user", [result]),
        ("assistant", "Line\u2028break."),
    ]
    assert all(entry["uuid"] and entry["timestamp"].endswith("Z") for entry in entries)
    meta = json.loads((tmp_path / "sessions/s/meta.json").read_text())
    assert meta.items() >= {"sessionId": "s", "userId": "ada", "provider": "scripted", "model": "model"}.items()
    assert meta["lastUsed"] == entries[-1]["timestamp"]


@pytest.mark.parametrize("damage", ["deleted", "torn", "given a final newline"])
async def test_a_damaged_transcript_is_made_whole_by_the_next_turn(tmp_path, damage):
    chat, _ = await open_chat(tmp_path, ["One.", "Two."])
    await chat.chat("First.")
    await chat._habitat.close()  # so that the first turn's delivery is over
    before, file = lines(tmp_path), tmp_path / "sessions/s/transcript.jsonl"
    if damage == "deleted":
        file.unlink()
    else:
        write(file, file.read_text()[:-9] if damage == "torn" else file.read_text() + "\n")

    await chat.chat("Second.")

    assert lines(tmp_path)[:2] == before
    assert [json.loads(line)["message"]["content"] for line in lines(tmp_path)[2:]] == ["Second.", "Two."]


async def test_lines_that_another_program_wrote_are_kept(tmp_path):
    theirs = '{"type":"user","uuid":"theirs","message":{"role":"user","content":"Old."}}'
    write(tmp_path / "sessions/s/transcript.jsonl", theirs)
    write(tmp_path / "sessions/s/meta.json", '{"created": "long ago", "chatId": 7}')
    chat, _ = await open_chat(tmp_path, ["One."])

    await chat.chat("New.")

    assert (lines(tmp_path)[0], len(lines(tmp_path))) == (theirs, 3)
    assert (
        json.loads((tmp_path / "sessions/s/meta.json").read_text()).items()
        >= {"created": "long ago", "chatId": 7}.items()
    )


@pytest.mark.parametrize("session", ["../../out", "..", "/etc/x", "记" * 200])
async def test_a_session_id_cannot_name_a_place_outside_the_sessions_folder(tmp_path, session):
    chat, _ = await open_chat(tmp_path / "work", ["Hi."], session)

    await chat.chat("Hello.")

    [transcript] = tmp_path.rglob("transcript.jsonl")
    assert transcript.parent.parent == tmp_path / "work/sessions"
