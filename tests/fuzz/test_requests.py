"""The bodies that callers send, and the replies that the Exchange reads from a Supplier."""

import contextlib
import json
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st
from starlette.responses import JSONResponse

from tests.fuzz.spoiling import changed, or_a_clear_error, spoilt_json
from umwelten.api.common.bodies import sound_json
from umwelten.api.common.json_rpc import INVALID_PARAMS, error_reply
from umwelten.api.gaia.letters import Call
from umwelten.exchange import replies
from umwelten.exchange.buyers import Buyer
from umwelten.exchange.orders import CHAT, EMBEDDINGS, order_of

BUYER = Buyer(None, SimpleNamespace(id="shop", guarantees=(), models=()), "ada")
PARTS = [{"type": "text", "text": "Hi"}, {"type": "image_url", "image_url": {"url": "data:,", "detail": "low"}}]
ORDER = {
    "model": "tea",
    "messages": [{"role": "user", "content": PARTS}],
    "tools": [{"type": "function"}],
    "response_format": {"type": "json_object"},
    "reasoning": {"effort": "low"},
    "max_tokens": 9,
    "n": 2,
    "input": ["Hi", [1]],
}
CALL = {"index": 0, "id": "c1", "function": {"name": "add", "arguments": "{}"}}
SAID = {"role": "assistant", "content": "Hi", "tool_calls": [CALL], "reasoning_details": [{"text": "Hm"}]}
REPLY = {"choices": [{"index": 0, "message": SAID, "logprobs": None, "finish_reason": "stop"}]}


def read(text):
    with contextlib.suppress(ValueError):
        return sound_json(text.encode())[1]


@given(spoilt_json({"jsonrpc": "2.0", "id": 1, "method": "GetTask"}))
@example('{"id": 1e999, "method": "GetTask"}')
@example('{"id": [{"a": -1E+999}]}')
@example('{"id": ' + "9" * 400 + ".5}")
def test_a_call_with_any_id_can_be_refused(text):
    given = body.get("id") if isinstance(body := read(text), dict) else None

    sent = json.loads(JSONResponse(error_reply(INVALID_PARAMS, "No", given)).body)["id"]

    assert sent == given if isinstance(given, str | int) else sent in (given, None)
    with or_a_clear_error():
        assert json.dumps(Call.of(body).request.get("id"), allow_nan=False)


@given(spoilt_json(ORDER), st.sampled_from([CHAT, EMBEDDINGS]))
def test_an_order_is_refused_or_counted(text, path):
    with or_a_clear_error():
        order = order_of(BUYER, path, read(text), {})
        assert order.prompt_tokens > 0
        assert read(replies.as_json(order.body).decode()).keys() == order.body.keys()


@given(spoilt_json(REPLY))
@example(changed(REPLY, (("choices", 0, "index"), "1e999")))
@example(changed(REPLY, (("choices", 0, "logprobs"), "1e999")))
def test_a_reply_is_the_suppliers_fault_or_can_be_cut_and_passed_on(text):
    try:
        part = replies.chat_part(replies.parsed(text.encode()), is_whole=True, as_name="message")
    except replies.SupplyFailure:
        return

    for each in (part, replies.cut_short(part, 2)):
        assert len(replies.parsed(replies.as_json({"choices": each.choices}))["choices"]) == len(part.choices)
