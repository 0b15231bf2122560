"""What a model's provider sends, and what a model writes."""

import asyncio
import contextlib
import json
from types import SimpleNamespace

from hypothesis import example, given
from hypothesis import strategies as st

from tests.fuzz.spoiling import CUTS, DEEP, LONG_NUMBER, changed, cut_up, mixtures, spoilt_json, spoilt_text
from umwelten.core.messages import Message
from umwelten.core.models import direct
from umwelten.core.models.assembler import StreamAssembler, reasoning_details
from umwelten.core.models.failures import ProviderError, provider_message, retry_or_stop
from umwelten.core.models.prices import Facts, Price
from umwelten.core.output import Misfit, Output, partial_object
from umwelten.exchange.replies import Events
from umwelten.infra import masking
from umwelten.infra.secret_shapes import scrubbed

CALL = {"index": 0, "id": "c1", "function": {"name": "add", "arguments": "{}"}, "extra_content": {"a": "b"}}
THOUGHT = {"type": "thinking", "thinking": "Hm", "signature": "s"}
USAGE = {"prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}, "cost": 0.5}
SAYING = {"choices": [{"delta": {"content": "Hi", "reasoning": "Hm", "thinking_blocks": [THOUGHT]}}]}
CALLING = {"choices": [{"delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}
COUNTING = {"usage": USAGE}
_CALL = ("choices", 0, "delta", "tool_calls", 0)


def assembled(pieces):
    shown = {"text": "", "reasoning": ""}
    assembler = StreamAssembler("a:b", lambda part, text: shown.update({part: shown[part] + text}))
    for piece in pieces:
        assembler.feed(piece)
    message = assembler.message()
    assert shown == {"text": message.content, "reasoning": message.reasoning or ""}
    return message


@given(
    st.lists(st.sampled_from(["{}", "é", "a\nb", "[DONE]"])), st.sampled_from(["\n", "\r\n", "\r"]), st.booleans(), CUTS
)
@example(["{}"], "\n", True, [1])
def test_events_read_the_same_however_their_bytes_are_cut(sent, ending, has_mark, cuts):
    text = "".join("data: " + each.replace("\n", "\ndata:") + "\n\n: ping\n\nevent: x\n" for each in sent)
    pieces = cut_up(("\ufeff" * has_mark + text.replace("\n", ending)).encode(), cuts)

    async def arriving():
        for piece in pieces:
            yield piece

    async def read():
        return [data.decode() async for data in direct._event_data(SimpleNamespace(iter_any=arriving))]

    events = Events()
    assert asyncio.run(read()) == sent
    assert [data.decode() for piece in pieces for data in events.feed(piece)] == sent


SECRETS = {"SHORT": "tea-12", "LONG": "tea-12-34", "ROUND": "abc-abc", "URL": "db://me:tea-12@host"}


@given(mixtures("<think>", "</think>", "<", "</", " ", "\n", "a", "\ud83d\ude00", "\ud83d", *SECRETS.values()), CUTS)
@example("tea-12-34", [6])
@example("db://me:tea-12@host", [14])
@example("So tea-12", [4])
def test_a_reply_is_the_same_however_it_is_cut(text, cuts):
    masking.learn(SECRETS)

    assert assembled(cut_up(text, cuts)) == (whole := assembled([text]))
    assert not any(secret in f"{whole.reasoning} {whole.content}" for secret in SECRETS.values())


@given(spoilt_json(SAYING, CALLING, COUNTING))
@example(DEEP)
@example(changed(COUNTING, (("usage", "cost"), "1e999")))
@example(changed(COUNTING, (("usage", "cost"), "-1")))
@example(changed(COUNTING, (("usage", "prompt_tokens"), "9" * 30)))
@example(changed(COUNTING, (("usage", "prompt_tokens"), "-1")))
@example(changed(CALLING, ((*_CALL, "function", "name"), "1.5")))
@example(changed(CALLING, ((*_CALL, "extra_content"), r'"\ud83d"')))
@example(changed(CALLING, ((*_CALL, "extra_content"), "[" * 400 + "]" * 400)))
@example(changed(CALLING, (("choices", 0, "finish_reason"), "[1]")))
@example(changed(SAYING, (("choices", 0, "delta", "thinking_blocks", 0, "signature"), "1.5")))
def test_a_chunk_is_the_providers_fault_or_gives_a_reply_that_can_be_stored(text):
    assembler = StreamAssembler("a:b", lambda part, text: None)
    try:
        assembler.feed(direct._parse(text.encode()))
    except ProviderError as error:
        assert "\n" not in str(error)
    else:
        reasoning_details(message := assembler.message())
        assert Message.model_validate_json(message.model_dump_json()).content == message.content
        assert isinstance(assembler.finish_reason, str | None)
    spend = assembler.spend(SimpleNamespace(estimate_tokens=lambda: 5), Facts(Price(1, 2)))
    assert 0 <= spend.cost.total_micros < 2**63
    assert 0 <= spend.usage.prompt_tokens <= spend.usage.total < 2**63


@given(
    spoilt_json({"error": {"message": "The context length is 4096", "code": "too_long"}}),
    spoilt_text("Wed, 21 Oct 2026 07:28:00 GMT"),
)
@example(f'{{"error": {DEEP}}}', "1")
@example(r'{"error": "\ud83d"}', "1")
@example(r'{"error": {"message": "No", "code": "a\nb"}}', "1")
@example("{}", "Wed, 21 Oct 99999 07:28:00 GMT")
def test_any_failure_gives_one_line_and_a_bounded_wait(body, retry_after):
    error = ProviderError(provider_message(body), 503, {"Retry-After": retry_after})

    assert b"\n" not in str(error).encode()
    assert (error.stated_window or 0) >= 0
    assert (retry := retry_or_stop(error, 1, 3)) is None or 0 < retry.delay_seconds <= 900


ORDER = {"cups": 2, "teas": ["green } ]", '"black"']}
OUTPUT = Output({"type": "object", "required": ["cups"], "properties": {"cups": {"type": "number"}}})
PROSE = mixtures("Here", " ", "\n", ":", "[1]", "[a]", "{b}", '"', "```\n", "é")


@given(PROSE, PROSE)
def test_an_object_is_found_among_any_prose(before, after):
    fenced = f"{before.replace('`', '')}\n```json\n{json.dumps(ORDER)}\n```\n{after}"

    assert OUTPUT.parse(fenced)[1] == ORDER
    assert OUTPUT.parse(f"{before}{json.dumps(ORDER)}{after}".replace("`", ""))[1] == ORDER


@given(PROSE, spoilt_json(ORDER) | spoilt_text(json.dumps(ORDER)))
@example("", '{"cups": NaN}')
@example("", '{"cups": 1e999}')
@example("", f'{{"cups": {LONG_NUMBER}}}')
@example("", r'{"cups": 1, "teas": "\ud83d"}')
def test_a_reply_is_a_misfit_or_an_object_that_can_be_passed_on_as_json(prose, text):
    partial_object(prose + text)
    with contextlib.suppress(Misfit):
        found = OUTPUT.parse(prose + text)[1]
        assert b'"cups"' in json.dumps(found, allow_nan=False, ensure_ascii=False).encode()


@given(PROSE, st.sampled_from(["ghp_" + "a1" * 18, "sk-" + "A1" * 12, "AKIA" + "A1" * 8]), PROSE)
def test_a_token_is_taken_out_of_any_prose_and_the_rest_stays(before, token, after):
    assert scrubbed(f"{before} {token} {after}") == f"{before} [secret] {after}"
