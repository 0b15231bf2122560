"""A work directory that was written before there was a store opens as it is."""

import json

import pytest

from tests.habitat.folders import open_chat, write
from tests.support.requests import assert_valid


def line(number, role, content):
    message = {"role": role, "content": content}
    return json.dumps({"type": role, "uuid": f"u{number}", "timestamp": "2026-01-02T03:04:05.000Z", "message": message})


def call(call_id):
    return {"type": "tool_use", "id": call_id, "name": "read_file", "input": {"path": "é.md"}}


def result(call_id, content):
    return {"type": "tool_result", "tool_use_id": call_id, "content": content, "is_error": False}


OLD = [
    line(1, "user", "Read both."),
    line(2, "assistant", [{"type": "text", "text": "Reading."}, call("a"), call("b")]),
    line(3, "user", [result("a", "first"), result("b", [{"type": "text", "text": "second"}])]),
    *(line(number, ("assistant", "user")[number % 2], f"text {number}") for number in range(4, 15)),
]


def test_a_session_goes_on_with_its_whole_history_across_restarts_and_its_files_only_grow(either_store, machine):
    transcript = machine.write("sessions/old/transcript.jsonl", "\n".join(OLD))
    meta = machine.write("sessions/old/meta.json", '{"sessionId": "old", "type": "web", "metadata": {"kept": 1}}')
    model = machine.model(lambda request: f"re {request.prompt}")

    for prompt in ("One.", "Two.", "Three."):
        machine.run("habitat", "--session", "old", prompt)

    sent = model.requests[-1].messages
    assert_valid(sent)
    texts = ["Read both.", "Reading.", "first", "second", *(f"text {number}" for number in range(4, 15))]
    assert [each["content"] for each in sent[1:]] == [*texts, "One.", "re One.", "Two.", "re Two.", "Three."]
    assert sent[2]["tool_calls"][1]["function"] == {"name": "read_file", "arguments": '{"path":"é.md"}'}
    assert transcript.read_text().split("\n")[:-6] == OLD
    assert json.loads(meta.read_text()).items() >= {"type": "web", "metadata": {"kept": 1}}.items()


async def test_frozen_segments_are_kept_and_their_summary_is_what_is_sent(engine, tmp_path):
    marker = json.dumps({"type": "umwelten_compaction", "schema": 1, "summary": "They read files."})
    write(tmp_path / "sessions/s/transcript.2026-01-02T00-00-00.000Z.jsonl", "\n".join(OLD[3:]))
    write(tmp_path / "sessions/s/transcript.2026-01-01T00-00-00.000Z.jsonl", "\n".join(OLD[:3]))
    write(live := tmp_path / "sessions/s/transcript.jsonl", marker)
    chat, model = await open_chat(tmp_path, ["Hi.", "Hi."])

    await chat.chat("One.")
    await chat.chat("Two.")

    assert model.requests[0].system.endswith("They read files.") and len(model.requests[0].messages) == 2
    assert [each.content for each in chat.get_messages()][:15:14] == ["Read both.", "text 14"]
    assert (live.read_text().split("\n")[0], live.read_text().count("\n")) == (marker, 4)


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-16")])
async def test_a_line_that_cannot_be_read_costs_only_itself(engine, tmp_path, caplog, saved):
    unreadable = ["not json", '{"type": "user"}', "", line(4, "assistant", [call(None)])]
    lines = [OLD[0], *unreadable, OLD[1], line(5, "user", "lone \ud800"), OLD[3][:35]]
    write(tmp_path / "sessions/s/transcript.jsonl", saved("\n".join(lines)))
    chat, model = await open_chat(tmp_path, ["Hi."])

    await chat.chat("Go on.")

    assert_valid(model.requests[0].messages)
    assert [each.content for each in chat.get_messages()] == ["Read both.", "Reading.", "lone \ufffd", "Go on.", "Hi."]
    assert "4 of its lines cannot be read, the first at line 2" in caplog.text
    assert (tmp_path / "sessions/s/transcript.jsonl.original").read_bytes() == saved("\n".join(lines))
    assert len([json.loads(each) for each in (tmp_path / "sessions/s/transcript.jsonl").read_text().split("\n")]) == 5


async def test_the_context_is_the_persona_agent_md_and_the_memory_files_with_the_end_of_the_journal(engine, tmp_path):
    listed = {"enabled": True, "files": ["journal.md", "facts.md", "absent.md"], "journalFile": "journal.md"}
    files = {"config.json": json.dumps({"memoryFiles": listed}), "STIMULUS.md": "Persona", "AGENT.md": "Notes\r\n"}
    for name, text in (
        files | {"facts.md": "Facts", "journal.md": "old\n" * 3_000_000 + "\n".join(map(str, range(30)))}
    ).items():
        write(tmp_path / name, text)

    chat, _ = await open_chat(tmp_path, [])

    journal = "\n".join(["## journal.md", *map(str, range(10, 30))])
    assert chat.stimulus.system_context.split("\n\n---\n\n") == ["Persona", "Notes", "## facts.md\nFacts", journal]


@pytest.mark.parametrize(
    ("files", "used"),
    [
        (["prompts/persona.md", "project/STIMULUS.md"], ["prompts/persona.md"]),
        (["prompts/a.md", "project/prompts/main.md"], ["project/prompts/main.md"]),
        (["prompts/b.md", "prompts/a.md"], ["prompts/a.md", "prompts/b.md"]),
    ],
)
async def test_without_stimulus_md_the_persona_is_found_elsewhere(engine, tmp_path, files, used):
    for name in files:
        write(tmp_path / name, name)

    chat, _ = await open_chat(tmp_path, [])

    assert chat.stimulus.system_context.split("\n\n---\n\n") == used
