"""What coding agents write: one bad line costs only that line."""

import json

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzz.spoiling import DEEP, ODD_PIECES, changed, mixtures, or_a_clear_error, spoilt_json
from umwelten.core.messages import Message
from umwelten.habitat import importing
from umwelten.habitat.runtimes.programs import _Output
from umwelten.habitat.runtimes.readers import READERS, Report
from umwelten.sessions.query import folded, terms_of
from umwelten.sessions.reading import blank, load

TIME = "2026-01-02T03:04:05Z"
BLOCKS = [
    {"type": "text", "text": "Hi"},
    {"type": "thinking", "thinking": "Hm"},
    {"type": "tool_use", "id": "c1", "name": "add", "input": {"a": 1}},
    {"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "2"}]},
]
REPLY = {
    "type": "assistant",
    "uuid": "u",
    "timestamp": TIME,
    "message": {"content": BLOCKS, "usage": {"input_tokens": 1}},
}
PI_USAGE = {"input": 1, "output": 2, "cost": {"total": 0.5}}
PI_REPLY = {"role": "assistant", "content": BLOCKS[:1], "usage": PI_USAGE}


def anthropic(text):
    return {"type": "user", "message": {"content": text}}


def codex(kind, **payload):
    return {"type": kind, "timestamp": TIME, "payload": payload}


# How each writes a prompt, and its other records.
SOURCES = {
    "claude-code": (anthropic, [REPLY | {"cwd": "/a"}, {"type": "summary", "summary": "Tea"}]),
    "habitat": (anthropic, [REPLY, {"role": "tool", "tool": {"name": "add", "input": {}}, "createdAt": 1.7e12}]),
    "cursor": (lambda text: {"role": "user", "message": {"content": text}}, [REPLY | {"role": "assistant"}]),
    "pi": (
        lambda text: {"type": "message", "message": {"role": "user", "content": text}},
        [{"type": "message", "id": "a", "timestamp": TIME, "message": PI_REPLY}, {"type": "session", "id": "s"}],
    ),
    "codex": (
        lambda text: codex("event_msg", type="user_message", message=text),
        [
            codex("session_meta", id="s", cwd="/a", git={"branch": "b"}),
            codex("response_item", type="function_call", name="add", arguments="{}", call_id="c1"),
            codex("response_item", type="function_call_output", output=BLOCKS[:1]),
            codex("event_msg", type="token_count", info={"total_token_usage": {"input_tokens": 1}}),
        ],
    ),
    "antigravity": (
        lambda text: {"type": "USER_INPUT", "content": text},
        [{"type": "PLANNER_RESPONSE", "created_at": TIME, "content": "Hi", "tool_calls": [{"name": "a", "args": {}}]}],
    ),
}
KEPT = st.sampled_from([None, None, None, 1, 30, -1])


@pytest.mark.parametrize("source", SOURCES)
@given(data=st.data(), kept=KEPT)
def test_a_bad_line_of_a_history_costs_only_itself(folder, source, data, kept):
    prompt, others = SOURCES[source]
    lines = [json.dumps(prompt("First")), data.draw(spoilt_json(*others))[:kept], json.dumps(prompt("Last"))]
    (file := folder / "history.jsonl").write_text("\n".join(lines))

    transcript = load(blank(source, str(file)))

    assert (transcript.messages[0].text, transcript.messages[-1].text) == ("First", "Last")
    assert "broke its adapter" not in transcript.session.model_dump_json()


@given(spoilt_json(REPLY, {"type": "umwelten_compaction", "summary": "Tea"}), KEPT)
def test_a_bad_line_of_a_transcript_that_is_imported_costs_only_itself(folder, line, kept):
    lines = [json.dumps(anthropic("First")), line[:kept], json.dumps(anthropic("Last"))]
    (file := folder / "transcript.jsonl").write_text("\n".join(lines))

    importing._read(file, rows := [])

    messages = [Message.model_validate_json(row["message"].model_dump_json()) for row in rows]
    assert (messages[0].content, messages[-1].content) == ("First", "Last")


PI_END = {"type": "message_end", "message": PI_REPLY}
CLAUDE_END = {"usage": {"input_tokens": 1, "output_tokens": 2}, "dollars": 0.5}
CODEX_END = {"type": "turn.completed", "usage": {"input_tokens": 1, "output_tokens": 2}}
ANSWERS = [
    {"text": "Last"},
    {"type": "message_end", "message": {"role": "assistant", "content": [{"type": "text", "text": "Last"}]}},
    {"type": "item.completed", "item": {"type": "agent_message", "text": "Last"}},
]


@given(spoilt_json(PI_END, CLAUDE_END, CODEX_END, *ANSWERS))
@example(changed(PI_END, (("message", "content", 0), "null")))
@example(changed(CLAUDE_END, (("dollars",), "1e999")))
@example(changed(CLAUDE_END, (("usage", "input_tokens"), '"x"')))
@example(changed(CLAUDE_END, (("usage",), DEEP)))
@example(changed(CLAUDE_END, (("usage", "input_tokens"), "9" * 30)))
@example(r'{"text": "\ud83d"}')
def test_a_bad_line_of_a_running_agent_costs_only_itself(line):
    for parser, answer in zip(READERS, ANSWERS, strict=True):
        said = []
        report = Report(progress=said.append, on_session=said.append)
        output = _Output(report, parser)

        output.add(f"{line}\n{json.dumps(answer)}".encode())
        output.end()

        assert report.answer.encode() == b"Last"
        assert "\ud83d" not in "".join(said)
        assert 0 <= report.spend.usage.total < 2**63


@given(
    mixtures(*ODD_PIECES[:-3], "tea", "Fixed", "NEAR", "the", "“", "”", "ß", "茶", "\u0301", "_", "?"), st.booleans()
)
def test_each_term_of_a_query_is_found_in_its_own_text(query, case_sensitive):
    with or_a_clear_error("nothing to search for"):
        for term in terms_of(query, case_sensitive=case_sensitive):
            assert term.pattern.search(term.text if case_sensitive else folded(term.text))
