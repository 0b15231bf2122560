"""Whatever is stored, and wherever it is cut, the request is one that a provider accepts."""

import json
import random

import pytest

from tests.support.requests import assert_valid
from umwelten import Attachment, Message, ModelRequest, ToolCall
from umwelten.core.context import NO_RESULT, Caps, prepare
from umwelten.core.draft import Draft
from umwelten.core.messages import Compaction
from umwelten.core.models.wire import Dialect, encoded, request_body

FILES = [
    Attachment(name="a.png", media_type="image/png", data=b"x"),
    Attachment(name="a.pdf", media_type="application/pdf", data=b"x", pages=1),
    Attachment(name='"a".txt', media_type="text/plain", text="text " * 300),
]


def sent(history, model="a:a", caps=None, first=0, dialect=None):
    context = prepare(history, model, caps or Caps(), first)
    return request_body("m", ModelRequest("\n".join(context.system), context.messages), dialect or Dialect())[
        "messages"
    ]


def compacted(start):
    return Message(
        role="system", content="Summary.", compaction=Compaction(strategy="s", start=start, summary="", covered=0)
    )


def calls(*ids):
    return Message(
        role="assistant", model="a:a", tool_calls=[ToolCall(id=each, name="t", arguments="{}") for each in ids]
    )


def result(call_id, text=None):
    return Message(role="tool", tool_call_id=call_id, content=text or f"result {call_id}", is_error=bool(text))


CHAT = [
    Message(role="user", content="One."),
    *(calls("a", "b", "c"), result("c"), result("a"), result("b")),
    *(calls("d"), result("d"), Message(role="assistant", content="Done.")),
    Message(role="user", content="Two."),
    *(calls("e", "f"), result("e"), result("f", "This call was stopped because its turn was canceled.")),
    Message(role="user", content="Three."),
    *(calls("g", "h"), result("h"), Message(role="user", content="Steering."), result("g")),
]


@pytest.mark.parametrize("cut", range(len(CHAT) + 1))
def test_compaction_cut_at_any_index_leaves_every_call_its_own_result(cut):
    messages = sent([*CHAT, compacted(cut)])

    assert_valid(messages)
    results = {each["tool_call_id"]: each["content"] for each in messages if each["role"] == "tool"}
    assert not [text for text in results.values() if NO_RESULT in text]
    assert all(text == f"result {call_id}" for call_id, text in results.items() if call_id != "f")
    assert {each.tool_call_id for each in CHAT[cut:] if each.role == "tool"} <= results.keys()


def any_message(chance, position):
    def text():
        return chance.choice(["", " \n", "words", "记忆\0", "long " * 400])

    def call_id():
        return chance.choice(["", "a", "b", "c", "odd id!", "x" * 90, f"call_{position}_0", f"call_{position + 2}_1"])

    def call():
        arguments = chance.choice(["{}", '{"a": 1}', '{"cut', "[]", ""])
        return ToolCall(id=call_id(), name=chance.choice(["t", "", "a b", "n" * 99]), arguments=arguments)

    model = chance.choice(["a:a", "b:b", None])
    return chance.choice(
        [
            lambda: Message(role="user", content=text(), is_error=chance.random() < 0.2),
            lambda: Message(role="user", content=text(), attachments=chance.sample(FILES, chance.randint(1, 3))),
            lambda: Message(role="assistant", content=text(), model=model),
            lambda: Message(
                role="assistant", content=text(), model=model, tool_calls=[call() for _ in range(chance.randint(1, 3))]
            ),
            lambda: Message(role="tool", content=text(), tool_call_id=call_id()),
            lambda: Message(role="tool", content=text(), tool_call_id=call_id()),
            lambda: Message(role="system", content=text()),
            lambda: Message(role="system", model=model, withheld=[chance.randint(0, position)]),
            lambda: compacted(chance.randint(0, position)),
        ]
    )()


@pytest.mark.parametrize("seed", range(10))
def test_any_stored_history_yields_a_valid_request(seed):
    chance = random.Random(seed)
    for _ in range(500):
        history = [any_message(chance, position) for position in range(chance.randint(0, 14))]
        caps = Caps(reads_pdf=chance.random() < 0.5).within(chance.choice([None, 10, 1000]))
        dialect = Dialect(marks_cache=chance.random() < 0.5)

        messages = sent(history, chance.choice(["a:a", "b:b"]), caps, chance.choice([0, 0, 3, 99]), dialect)

        assert_valid(json.loads(json.dumps(messages)))


@pytest.mark.parametrize("seed", range(5))
def test_a_request_that_goes_on_from_the_last_is_the_same_as_one_made_anew(seed):
    chance = random.Random(seed)
    for _ in range(100):
        history, draft = [], Draft()
        while len(history) < 30:
            if not history or chance.random() < 0.15:
                caps, left_out = Caps().within(chance.choice([None, 10])), chance.choice([(), (), (2, 5)])
                terms = (chance.choice(["a:a", "b:b"]), caps, chance.choice([0, 0, 3, 12]), left_out)
            history = history + [any_message(chance, len(history) + more) for more in range(chance.randint(1, 3))]

            continued, fresh = prepare(history, *terms, draft), prepare(history, *terms)

            assert continued == fresh
            request = ModelRequest(chance.choice(["", "Be brief."]), continued.messages, _draft=draft)
            whole = ModelRequest(request.system, fresh.messages)
            frame = request_body("m", ModelRequest(request.system, ()))
            assert json.loads(encoded(frame, request)) == request_body("m", whole)
            assert request.estimate_tokens() == whole.estimate_tokens()


def test_the_check_can_fail():
    with pytest.raises(AssertionError):
        assert_valid(request_body("m", ModelRequest("", CHAT[:3]))["messages"])
