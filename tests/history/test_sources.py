"""Each tool's history is read as what was said and done, with its usage counted once."""

import contextlib
import json
import re
import sqlite3
import tracemalloc

import pytest
import zstandard

from tests.history.writing import (
    claude,
    claude_file,
    codex,
    cursor,
    entry,
    item,
    lines,
    pi,
    result,
    rollout,
    said,
    shape,
    use,
    vscdb,
)
from umwelten import History, InputError
from umwelten.sessions import lines as reading_lines
from umwelten.sessions.costs import dollars_of

UUID = "0199aaaa-1111-7222-8333-444455556666"


def tokens(session):
    return {name: (it.prompt_tokens, it.cached_tokens, it.completion_tokens) for name, it in session.usage.items()}


def test_claude_code_results_and_reminders_are_not_the_person_and_a_reply_is_counted_once(home, history):
    def reply(block, output):
        usage = {"input_tokens": 10, "cache_read_input_tokens": 90, "output_tokens": output}
        return said("assistant", [block], reply={"id": "m1", "model": "big", "usage": usage})

    lines(
        claude_file(home, "one"),
        said("user", "<command-name>/clear</command-name>\n<command-args></command-args>", gitBranch="fix"),
        said("user", "Caveat: ignore this", isMeta=True),
        said("user", "<system-reminder>Be brief.</system-reminder>\nWhy does login fail?"),
        reply({"type": "thinking", "thinking": "Look first."}, 1),
        reply(use("Read", "a", file_path="auth.py"), 1),
        reply(use("Bash", "b", command="pytest"), 40),
        said("user", [result("b", "1 failed", is_error=True)]),
        said(
            "user",
            [
                result("a", [{"type": "text", "text": "def login"}]),
                {"type": "text", "text": "<system-reminder>x</system-reminder>"},
            ],
        ),
        said("user", "It went on.", isCompactSummary=True),
        {"type": "summary", "summary": "A summary"},
        {"type": "custom-title", "customTitle": "Login"},
        {"type": "attachment"},
    )
    claude(home, "one/subagents/agent-7", "Find the callers.", "Two.")

    [session] = history.sessions()
    found = history.load(session)

    assert shape(found) == [
        ("user", "/clear"),
        ("user", "Why does login fail?"),
        ("assistant", "", "Read", "Bash"),
        ("tool", "1 failed", "Bash"),
        ("tool", "def login", "Read"),
        ("system", "It went on."),
    ]
    assert (found.messages[2].reasoning, found.messages[3].is_error) == ("Look first.", True)
    assert tokens(session) == {"big": (100, 90, 40)}
    assert (session.id, session.project, session.branch, session.title) == (
        "claude-code:one",
        "/code/shop",
        "fix",
        "Login",
    )
    assert (session.first_prompt, session.problems) == ("Why does login fail?", {})
    assert history.find("agent-7").parent_id == "claude-code:one"


def test_each_model_has_its_own_price_and_an_unknown_one_makes_the_cost_unknown(tmp_path, monkeypatch):
    monkeypatch.setenv("UMWELTEN_HOME", str(tmp_path))
    prices = {
        "anthropic:big": {"prompt": 10, "completion": 0, "cacheRead": 1},
        "anthropic:small": {"prompt": 1, "completion": 0},
    }
    (tmp_path / "models.json").write_text(json.dumps(prices))
    usage = {"input_tokens": 100_000, "cache_read_input_tokens": 100_000}
    big, small, other = (
        said("assistant", "Hi.", reply={"model": it, "usage": usage}) for it in ("big", "small", "other")
    )

    assert dollars_of(History.load_file(lines(tmp_path / "a.jsonl", big, small)).session) == 1.3
    assert dollars_of(History.load_file(lines(tmp_path / "b.jsonl", big, other)).session) is None


def test_codex_text_comes_once_injections_and_undone_turns_not_at_all_and_totals_are_not_summed(home, history):
    def event(kind, **fields):
        return rollout("event_msg", type=kind, **fields)

    def count(read, cached, written):
        totals = {"input_tokens": read, "cached_input_tokens": cached, "output_tokens": written}
        return event("token_count", info={"total_token_usage": totals, "last_token_usage": totals})

    def turn(asked, answer):
        done = event("item_completed", item={"type": "AgentMessage", "content": [{"type": "Text", "text": answer}]})
        return (
            item("user", asked),
            event("user_message", message=asked),
            event("agent_message", message=answer),
            item("assistant", answer),
            done,
        )

    path = codex(
        home,
        UUID,
        item("developer", "Rules."),
        item(
            "user", "# AGENTS.md instructions for /code\n\nBe brief.", "<environment_context>bash</environment_context>"
        ),
        rollout("turn_context", model="first"),
        *turn("yes", "Done."),
        count(100, 40, 10),
        count(100, 40, 10),
        *turn("a mistake", "Oops."),
        event("thread_rolled_back", num_turns=1),
        rollout("turn_context", model="second"),
        *turn("yes", "Done."),
        rollout("response_item", type="function_call", name="shell", arguments='{"command": "ls"}', call_id="c1"),
        rollout("response_item", type="custom_tool_call", name="apply_patch", input="*** Begin", call_id="c2"),
        rollout("response_item", type="custom_tool_call_output", output="patched", call_id="c2"),
        rollout("response_item", type="function_call_output", output="Exit code: 2", call_id="c1"),
        count(250, 140, 30),
        event("user_message", message="only an event"),
    )
    names = home / ".codex" / "session_index.jsonl"
    lines(names, {"id": UUID, "thread_name": "Old"})
    assert history.find(UUID).title == "Old"
    lines(names, {"id": UUID, "thread_name": "Old"}, {"id": UUID, "thread_name": "New"})
    plain = history.load(UUID[:8])
    archived = home / ".codex" / "archived_sessions" / f"{path.name}.zst"
    lines(archived, zstandard.compress(path.read_bytes()), end="")
    path.unlink()

    assert (
        shape(plain)
        == shape(history.load(UUID))
        == [
            *(("user", "yes"), ("assistant", "Done."), ("user", "yes"), ("assistant", "Done.", "shell", "apply_patch")),
            *(("tool", "patched", "apply_patch"), ("tool", "Exit code: 2", "shell"), ("user", "only an event")),
        ]
    )
    assert [each.is_error for each in plain.messages[4:6]] == [False, True]
    assert tokens(plain.session) == {"first": (100, 40, 10), "second": (150, 100, 20)}
    assert (history.find(UUID).title, plain.session.branch, plain.session.problems) == ("New", "main", {})


def test_pi_gives_the_live_branch_and_the_cost_of_all_also_from_a_projects_own_folder(home, history, project):
    paid = {"model": "m", "usage": {"input": 5, "cacheRead": 10, "output": 2, "cost": {"total": 0.25}}}
    calling = entry("d", "a", "assistant", "", **paid)
    calling["message"]["content"] = [{"type": "toolCall", "id": "c", "name": "read", "arguments": {"path": "a"}}]
    tree = [entry("a", None, "user", "Start."), entry("b", "a", "assistant", "Abandoned.", **paid), calling]
    tree += [
        entry("e", "d", "toolResult", "text", toolCallId="c"),
        {"type": "session_info", "id": "f", "parentId": "e", "name": "Named"},
    ]
    pi(home / ".pi/agent/sessions/--code--", "tree", *tree, cwd=project)
    flat = [{"type": "message", "message": {"role": role, "content": "Hi."}} for role in ("user", "assistant")]
    pi(project / ".pi/sessions", "flat", *flat)

    found = history.load("pi:tree")

    assert shape(found) == [("user", "Start."), ("assistant", "", "read"), ("tool", "text", "read")]
    assert (tokens(found.session), dollars_of(found.session), found.session.title) == ({"m": (30, 20, 4)}, 0.5, "Named")
    assert shape(history.load("flat")) == [("user", "Hi."), ("assistant", "Hi.")]


def test_cursors_database_gives_messages_in_order_and_is_left_as_it_was(home, history):
    rich = {"root": {"children": [{"type": "paragraph", "children": [{"text": "Fix "}, {"text": "@cart.py"}]}]}}
    tool = {"toolCallId": "t", "name": "read_file", "rawArgs": '{"path": "cart.py"}', "result": "total = 0"}
    bubbles = [{"type": 1, "text": "", "richText": json.dumps(rich)}, {"type": 2, "toolFormerData": tool}]
    bubbles.append({"type": 2, "text": "Fixed.", "tokenCount": {"inputTokens": 70, "outputTokens": 5}})
    database = cursor(home, "chat-1", *bubbles)
    vscdb(database, "cursorDiskKV", {"composerData:broken": '{"name": "cut o'})
    old = vscdb(
        database.parent.parent / "workspaceStorage/b2/state.vscdb",
        "ItemTable",
        {"aiService.prompts": [{"text": "Old."}]},
    )
    with contextlib.closing(sqlite3.connect(database)) as connection:
        connection.execute("PRAGMA journal_mode = WAL")
    lines(
        home / ".cursor/projects/x/agent-transcripts/chat-1/chat-1.jsonl",
        {"role": "user", "message": {"content": "Fix"}},
    )
    before = {file: file.read_bytes() for folder in (database.parent, old.parent) for file in folder.iterdir()}

    found = history.load("chat-1")

    assert shape(found) == [
        *(("user", "Fix @cart.py"), ("assistant", "", "read_file")),
        *(("tool", "total = 0", "read_file"), ("assistant", "Fixed.")),
    ]
    assert (found.session.project, found.session.title, tokens(found.session)) == (
        "/code/my shop",
        "Cart totals",
        {"unknown": (70, 0, 5)},
    )
    assert {each.name for each in history.sessions()} == {"Cart totals", "Old."}
    assert [each.id for each in history.troubled()] == ["cursor:broken"]
    assert before == {file: file.read_bytes() for folder in (database.parent, old.parent) for file in folder.iterdir()}
    vscdb(database, "cursorDiskKV", {"bubbleId:chat-1:b97": {"type": 2, "text": "Mended."}})
    assert [hit.session.id for hit in history.search("mended")] == ["cursor:chat-1"]


def test_a_locked_database_is_reported_and_costs_nothing_else(home, history, caplog):
    database = cursor(home, "chat-1", {"type": 1, "text": "walrus one"})
    history.sessions()
    cursor(home, "chat-2", {"type": 1, "text": "walrus two"})
    claude(home, "other", "walrus three")

    with contextlib.closing(sqlite3.connect(database)) as editor:
        editor.execute("BEGIN EXCLUSIVE")
        assert {hit.session.native_id for hit in history.search("walrus")} == {"chat-1", "other"}

    assert f"{database} cannot be read: the database is locked" in caplog.text
    assert len(history.search("walrus")) == 3


def test_cursors_and_antigravitys_transcripts_are_paired_by_order_and_find_their_project(home, history):
    (project := home / "my-shop.v2").mkdir()
    slug = re.sub(r"[^A-Za-z0-9]+", "-", str(project)).strip("-")
    asked = {"role": "user", "message": {"content": [{"type": "text", "text": "<user_query>\nList.\n</user_query>"}]}}
    blocks = [{"type": "text", "text": "[REDACTED]"}, {"type": "tool_use", "name": "Shell", "input": {}}]
    lines(
        home / f".cursor/projects/{slug}/agent-transcripts/c9/c9.jsonl",
        asked,
        {"role": "assistant", "message": {"content": blocks}},
    )
    gravity = home / ".gemini" / "antigravity-cli"
    steps = [
        {
            "source": "USER_EXPLICIT",
            "type": "USER_INPUT",
            "content": "<USER_REQUEST>\nLook.\n</USER_REQUEST><MORE>x</MORE>",
        },
        {"source": "SYSTEM", "type": "SYSTEM_MESSAGE", "content": "Injected."},
        {"source": "MODEL", "type": "PLANNER_RESPONSE", "tool_calls": [{"name": "list_dir"}, {"name": "view_file"}]},
        {"source": "MODEL", "type": "LIST_DIRECTORY", "content": "a.txt"},
        {"source": "MODEL", "type": "VIEW_FILE", "content": "hello"},
    ]
    lines(gravity / "brain/g1/.system_generated/logs/transcript.jsonl", *steps)
    lines(gravity / "history.jsonl", {"display": "Look.", "workspace": str(project)})
    lines(gravity / "conversations/g2.pb", b"\x8f\x00sealed")

    assert {each.id for each in history.sessions(project=project)} == {"cursor:c9", "antigravity:g1"}
    assert shape(history.load("c9")) == [("user", "List."), ("assistant", "", "Shell")]
    assert shape(history.load("g1"))[1:] == [
        ("assistant", "", "list_dir", "view_file"),
        ("tool", "a.txt", "list_dir"),
        ("tool", "hello", "view_file"),
    ]
    assert [list(each.problems) for each in history.troubled()] == [
        ["encrypted conversation without a plain transcript"]
    ]


def test_an_old_habitats_segments_flat_copies_and_rewritten_files_are_each_one_session(home, project):
    folder, history = project / "sessions", History([project])
    lines(folder / "long/transcript.2026-01-02.jsonl", said("user", "second"), end="")
    lines(folder / "long/transcript.2026-01-01.jsonl", said("user", "first"), end="")
    lines(
        folder / "long/transcript.jsonl",
        {"type": "umwelten_compaction", "summary": "so far"},
        said("user", "third"),
        end="",
    )
    flat = [{"role": "system", "content": "persona"}, {"role": "user", "content": "Save it."}]
    flat += [{"role": "tool", "content": "Tool: write", "tool": {"name": "write", "input": {}}}]
    flat += [{"role": "user", "content": "[Tool Result: write]\nok", "sourceData": {"type": "tool_result_message"}}]
    lines(folder / "long.jsonl", *flat)
    lines(folder / "lone.jsonl", *flat)

    assert sorted(each.id for each in history.sessions(project=project)) == ["habitat:lone", "habitat:long"]
    assert [text for _, text in shape(history.load("long"))] == ["first", "second", "so far", "third"]
    assert shape(history.load("lone")) == [("user", "Save it."), ("assistant", "", "write"), ("tool", "ok", "write")]
    before = history.find("long").fingerprint
    lines(
        folder / "long/transcript.jsonl",
        {"type": "umwelten_compaction", "summary": "so far"},
        said("user", "third", days=0),
    )
    assert (history.find("long").fingerprint, len(history.search("third")[0].snippets)) == (before, 1)


def test_a_bad_record_costs_only_itself_and_is_counted(home, history, caplog, monkeypatch):
    monkeypatch.setattr(reading_lines, "MAX_LINE_BYTES", 2**20)
    lines(
        claude_file(home, "bad"),
        b"\xef\xbb\xbf" + json.dumps(said("user", "first")).encode() + b"\r",
        *(
            b"[1]",
            b"",
            b'{"type": "user", "mess',
            {"type": "hologram"},
            {"type": "user", "message": 7},
            {"type": ["x"]},
        ),
        json.dumps(said("user", "café"), ensure_ascii=False).encode("cp1252"),
        json.dumps(said("user", "half \ud83d", timestamp="soon")).encode(),
        said("user", "x" * 2**21),
        said("user", "last"),
    )
    (claude_file(home, "folder")).mkdir()

    assert [text for _, text in shape(history.load("bad"))] == ["first", "café", "half \ufffd", "last"]
    assert history.find("bad").problems == {
        "line that is not a JSON object": 1,
        "line that is cut off or is not JSON": 1,
        'record of the unknown type "hologram"': 1,
        "record of an unexpected shape": 2,
        "line that is not UTF-8, read as Windows-1252": 1,
        "line of over 1 MB": 1,
    }
    assert "7 records in 1 file could not be read as written" in caplog.text
    assert "folder.jsonl cannot be read: it is not a file" in caplog.text


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_named_file_is_told_by_its_records(tmp_path, encoding):
    files = {"claude-code": said("user", "记忆"), "codex": item("user", "记忆"), "pi": entry("a", None, "user", "记忆")}
    files["cursor"] = {"role": "user", "message": {"content": "记忆"}}
    files["antigravity"] = {"step_index": 0, "type": "USER_INPUT", "content": "记忆"}
    files["habitat"] = {"type": "user", "message": {"content": "记忆"}}
    for source, record in files.items():
        (tmp_path / "any.txt").write_text(json.dumps(record, ensure_ascii=False), encoding)
        found = History.load_file(tmp_path / "any.txt")
        assert (found.session.source, shape(found)) == (source, [("user", "记忆")])
    with pytest.raises(InputError, match="has no JSON lines of claude-code"):
        History.load_file(lines(tmp_path / "notes.txt", b"hello"))


def test_a_large_file_is_indexed_without_being_held(home, history):
    path = lines(
        claude_file(home, "large"), *(said("assistant", "word " * 4000) for _ in range(1000)), said("user", "needle")
    )
    tracemalloc.start()
    try:
        [hit], peak = history.search("needle"), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert hit.snippets[0].message == 1000
    assert peak < path.stat().st_size / 4
