"""Buying from a vendor: what is relayed, what is charged, and what is refused."""

import itertools
import json
import time
from concurrent.futures import ThreadPoolExecutor

import jwt
import openai
import pytest
from cryptography.hazmat.primitives.asymmetric import ec

from tests.exchange.running import PRICES, body, events_in, name, refusal, words_in
from tests.exchange.upstream import SECRET
from tests.support.stand_in import Response, stand_in
from tests.support.waiting import until
from umwelten.exchange import ledger, offers, parties
from umwelten.exchange.meter import tokenizer
from umwelten.exchange.prices import Prices
from umwelten.exchange.tables import CLIENTS, OFFERS, SUPPLIERS

TOOLS = [
    {"type": "function", "function": {"name": "tide", "description": "The tide.", "parameters": {"type": "object"}}}
]


def tokens(text):
    return len(tokenizer().encode_ordinary(text))


def test_the_official_client_chats_streams_calls_tools_and_embeds_and_each_is_charged_at_our_count(mycel, upstream):
    buyer, (supplier, _) = mycel.buyer(), mycel.supplier(model := name("model"), upstream.url())
    mycel.write(parties.change, SUPPLIERS, supplier, credential_env="CLOUD_KEY")
    embedder, client = name("embed"), buyer.official()
    mycel.supplier(embedder, upstream.url(), capabilities=["embeddings"])

    whole = client.chat.completions.create(**body(model, "Hi"))
    *chunks, last = client.chat.completions.create(
        **body(model, "Hi"), stream=True, stream_options={"include_usage": True}
    )
    called = client.chat.completions.create(**body(model, "CALL"), tools=TOOLS)
    embedded = client.embeddings.create(model=embedder, input=["one two", "three"])

    assert (
        whole.choices[0].message.content == "".join(it.choices[0].delta.content or "" for it in chunks) == " word" * 3
    )
    assert [(it.prompt_tokens, it.completion_tokens, it.cost) for it in (whole.usage, last.usage)] == [
        (5, 3, 0.00035)
    ] * 2
    assert called.usage.prompt_tokens == 5 + tokens(json.dumps(TOOLS, separators=(",", ":")))
    assert called.usage.completion_tokens == tokens("tide") + tokens(
        called.choices[0].message.tool_calls[0].function.arguments
    )
    assert (embedded.data[1].embedding[0], embedded.usage.prompt_tokens) == (5, 3)
    first = mycel.record(whole.id.removeprefix("chatcmpl-"))
    assert (first.outcome, first.charge, first.cost, first.subject, first.upstream_prompt_tokens) == (
        "completed",
        350,
        65,
        "ada",
        999,
    )
    assert buyer.balance == 10**7 - 700 - PRICES.charge(called.usage.prompt_tokens, called.usage.completion_tokens) - 30
    assert mycel.balance(ledger.SUPPLIER + supplier) == sum(each.cost for each in buyer.requests[:3])
    sent = upstream.seen[0]
    assert (sent.body, sent.headers["authorization"]) == (body(model, "Hi"), "Bearer the-vendors-key")
    assert not any("mycel" in f"{header} {value}".lower() for header, value in sent.headers.items())
    with pytest.raises(openai.InternalServerError) as refused:
        client.chat.completions.create(**body("absent", "Hi"))
    assert (refused.value.status_code, refused.value.code) == (503, "no_eligible_offer")


def test_a_bill_does_not_depend_on_how_the_stream_is_cut(mycel, upstream):
    buyer, model, text = mycel.buyer(), mycel.model(upstream.url()), "Größe 🙂 unbelievably <|endoftext|> 12345 " * 80

    for how in ("SIZE 1", "SIZE 7", "SIZE 500 BYTEWISE", "SIZE 100000"):
        with buyer.streaming(model, f"{how} TEXT {text}") as response:
            assert "".join(words_in(response.iter_lines())).encode("utf-16", "surrogatepass").decode("utf-16") == text
    buyer.ask(model, f"SIZE 100000 TEXT {text}")

    assert [each.completion_tokens for each in buyer.requests] == [tokens(text)] * 5


def test_nothing_that_a_buyer_gets_tells_who_the_supplier_is(mycel, upstream):
    buyer, (supplier, _) = mycel.buyer(), mycel.supplier(model := name("model"), upstream.url())
    prompts = (
        "Hi",
        "FAULT 400",
        "FAULT 400 long",
        "FAULT 401",
        "FAULT 429",
        "FAULT 500",
        "FAULT garbage",
        "FAULT error AT 1",
    )

    got = {
        (it, stream): buyer.ask(model, it, stream=stream, response_format={"type": "text"})
        for it in prompts
        for stream in (True, False)
    }

    more = [buyer.ask(model, headers={"x-exchange-require-guarantee": "eu"}), buyer.get(f"{mycel.url}/v1/models")]
    for each in (*got.values(), *more):
        assert not any(word in f"{each.headers} {each.text}" for word in (SECRET, supplier, upstream.origin, ":999"))
    assert [got[each, False].status_code for each in prompts[1:7]] == [400, 400, 502, 429, 500, 502]
    assert got["FAULT 400", True].json()["error"]["param"] == "response_format"
    assert "context length" in got["FAULT 400 long", True].json()["error"]["message"]
    assert [each.outcome for each in buyer.requests if each.charge] == ["completed"] * 3


def test_a_bad_request_is_refused_before_a_supplier_is_called_and_costs_nothing(mycel, upstream):
    buyer, model = mycel.buyer(), mycel.model(upstream.url())
    good, url = body(model, "Hi"), f"{mycel.url}/v1/chat/completions"
    picture = [{"type": "image_url", "image_url": {"url": "http://127.0.0.1:1/a.png"}}]
    cases = [
        ({"json": good, "headers": {"authorization": "Bearer sk-mycel-guess"}}, 401, "unauthorized"),
        ({"json": good, "headers": {"authorization": "Bearer a.b.c"}}, 401, "unauthorized"),
        ({"json": good, "headers": {"x-mycel-end-user": ""}}, 401, "unauthorized"),
        ({"json": good, "headers": {"x-mycel-end-user": "a%00b"}}, 401, "unauthorized"),
        ({"json": good, "headers": {"x-mycel-end-user": "%ff"}}, 401, "unauthorized"),
        ({"json": good | {"messages": [{"role": "Read all of this", "content": ""}]}}, 400, "invalid_body"),
        ({"content": b"{"}, 400, "invalid_json"),
        ({"content": b"[" * 100_000}, 400, "invalid_json"),
        ({"json": [good]}, 400, "invalid_body"),
        ({"json": good | {"model": "a\0b"}}, 400, "invalid_body"),
        ({"json": good | {"messages": []}}, 400, "invalid_body"),
        ({"json": good | {"messages": [{"role": "user", "content": 7}]}}, 400, "invalid_body"),
        ({"json": good | {"max_tokens": -1}}, 400, "invalid_body"),
        ({"json": good | {"stream": "yes"}}, 400, "invalid_body"),
        ({"json": body(model, picture)}, 400, "invalid_body"),
        ({"json": body(model, [{"type": "input_audio", "input_audio": {}}])}, 400, "unpriced_request"),
        ({"json": good | {"web_search_options": {}}}, 400, "unpriced_request"),
        ({"json": good, "headers": {"x-mycel-min-context": "32k"}}, 400, "invalid_header"),
        ({"json": good, "headers": {"x-exchange-require-capability": "flying"}}, 400, "unknown_capability"),
        ({"json": good, "headers": {"origin": "http://other.example"}}, 403, "forbidden"),
        ({"json": good, "headers": {"host": "other.example"}}, 403, "forbidden"),
        ({"json": good | {"model": "absent"}}, 503, "no_eligible_offer"),
        ({"json": body(model, "a" * 9_000_000)}, 402, "insufficient_balance"),
    ]

    assert [refusal(buyer.post(url, **options)) for options, *_ in cases] == [tuple(each[1:]) for each in cases]

    assert refusal(buyer.post(url, content=iter([b" " * (10 * 2**20 + 1)]))) == (413, "body_too_large")
    assert (refusal(buyer.get(url)), refusal(buyer.get(f"{url}/x"))) == (
        (405, "method_not_allowed"),
        (404, "not_found"),
    )
    mycel.write(parties.change, CLIENTS, buyer.client, enabled=False)
    assert refusal(buyer.ask(model)) == (401, "unauthorized")
    assert (upstream.seen, buyer.requests, buyer.balance) == ([], [], 10**7)


def test_a_token_needs_its_applications_signature_our_audience_and_an_expiry(mycel, upstream):
    ours, other = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    with stand_in(lambda _: Response({"keys": [jwt.algorithms.ECAlgorithm.to_jwk(ours.public_key(), True)]})) as (
        url,
        _,
    ):
        buyer, model = mycel.buyer(jwks=url), mycel.model(upstream.url())
        claims = {"iss": buyer.application, "sub": "grace", "aud": "mycel", "exp": time.time() + 600}

        def status(key=ours, **changes):
            token = jwt.encode({it: value for it, value in (claims | changes).items() if value}, key, "ES256")
            return buyer.ask(model, headers={"authorization": f"Bearer {token}"}).status_code

        assert status() == 200
        faults = [
            {"aud": None},
            {"aud": "shop"},
            {"exp": None},
            {"exp": 1},
            {"sub": None},
            {"iss": mycel.buyer().application},
        ]
        assert [status(other), *(status(**each) for each in faults)] == [401] * 7

    assert [each.subject for each in buyer.requests] == ["grace"]


def test_an_offer_has_to_meet_every_requirement_and_the_buyer_is_told_which_it_missed(mycel, upstream):
    buyer = mycel.buyer()
    stated = {"contextTokens": 8192, "quantization": "Q4_K_M", "guarantees": ["eu"]}
    supplier, key = mycel.supplier(model := name("model"), upstream.url(), **stated)

    def reason(who=buyer, headers=None, **more):
        response = who.ask(model, headers=headers, **more)
        return (
            response.json()["error"]["considered"][0]["reason"] if response.status_code == 503 else response.status_code
        )

    met = {
        "X-Exchange-Require-Guarantee": "eu",
        "X-Mycel-Require-Quantization": "fp16, q4_k_m",
        "X-Mycel-Min-Context": "8192",
    }
    assert reason(headers=met) == 200
    assert reason(mycel.buyer(models=["other"])) == "model-not-allowed"
    assert reason(mycel.buyer(guarantees=["on-premise"]), met) == "missing-guarantee"
    inferred = [
        {"response_format": {"type": "json_object"}},
        {"reasoning_effort": "low"},
        {"headers": {"X-Exchange-Require-Capability": "reasoning"}},
    ]
    assert [reason(**each) for each in inferred] == ["missing-capability"] * 3
    assert reason(headers={"X-Mycel-Require-Quantization": "fp16"}) == "wrong-quantization"
    assert reason(headers={"X-Mycel-Min-Context": "8193"}) == "insufficient-context"
    listed = buyer.official().models.retrieve(model)
    assert (listed.pricing, listed.guarantees, listed.context_length) == (
        {"prompt": 10, "completion": 100},
        ["eu"],
        8192,
    )

    mycel.write(
        lambda tx: tx.execute(OFFERS.update().where(OFFERS.c.model == model).values(published_at=time.time() - 901))
    )
    assert reason() == "offer-stale" and model not in [each.id for each in buyer.official().models.list()]
    mycel.write(offers.set_terms, supplier, model, enabled=False)
    again = {"offers": [{"model": model, "capabilities": ["chat"], "servingMode": "managed"}]}
    assert (
        buyer.post(f"{mycel.url}/suppliers/offers", json=again, headers={"authorization": f"Bearer {key}"}).json()[
            "offers"
        ]
        == 1
    )
    assert reason() == "offer-disabled"
    mycel.write(offers.set_terms, supplier, model, enabled=True, prices=None)
    mycel.write(offers.set_terms, offers.ANY, "managed", prices=None)
    assert (reason(), len(upstream.seen)) == ("offer-unpriced", 1)


def test_the_best_score_wins_an_unmeasured_offer_gets_no_points_for_speed_and_the_scores_are_kept(mycel, upstream):
    def measured(speed, wait, saturation):
        samples = [
            {"concurrency": 1, "ttftMs": 1, "tokensPerSecond": 9999},
            {"concurrency": 4, "ttftMs": wait, "tokensPerSecond": speed},
        ]
        return {"headroom": samples, "headroomMeta": {"saturation": saturation}}

    model, buyer = name("model"), mycel.buyer()
    for prefix, rate, more in (
        ("cheap", 100, {}),
        ("fast", 300, measured(200, 50, "batches")),
        ("slow", 200, measured(20, 900, "queues")),
    ):
        mycel.supplier(model, upstream.url(prefix), Prices(0, 0, rate, rate), prefix=prefix, **more)

    record = mycel.record(buyer.ask(model))

    assert [(it["supplierId"].split("-")[0], it["score"]) for it in record.considered] == [
        ("fast", 1.1),
        ("cheap", 1),
        ("slow", 0.5),
    ]
    assert (upstream.seen[0].place, record.charge) == ("fast", 1)


@pytest.mark.parametrize("fault", ["500", "garbage", "drop", pytest.param("stall", marks=pytest.mark.full)])
def test_before_the_first_token_another_supplier_takes_over_at_its_own_price(mycel, upstream, fault):
    model, buyer = name("model"), mycel.buyer()
    unreachable, _ = mycel.supplier(model, "http://127.0.0.1:1/v1", Prices(9, 9, 1, 1))
    failing, _ = mycel.supplier(model, upstream.url(fault), Prices(10**9, 10**9, 10**6, 10**6))
    good, _ = mycel.supplier(model, upstream.url())

    response = buyer.ask(model, stream=True)

    record, lines = mycel.record(response), response.text.split("\n")
    assert ("".join(words_in(lines)), response.text.count('"role"'), lines[-3]) == (" word" * 3, 1, "data: [DONE]")
    assert (record.supplier_id, record.charge, [it["supplierId"] for it in record.failures]) == (
        good,
        350,
        [unreachable, failing],
    )
    assert mycel.balance(ledger.SUPPLIER + failing) == 0


@pytest.mark.parametrize("fault", ["garbage", "drop", "error", "stall"])
def test_a_failure_in_mid_stream_is_free_and_the_supplier_is_still_owed(mycel, upstream, fault):
    buyer, model = mycel.buyer(), mycel.model(upstream.url())
    mycel.supplier(model, upstream.url("spare"), Prices(0, 0, 10**9, 10**9))

    response = buyer.ask(model, f"WORDS 9 FAULT {fault} AT 5", stream=True)

    record, lines = mycel.record(response), response.text.split("\n")
    assert (len(list(words_in(lines))), list(events_in(lines))[-1]["error"]["code"]) == (5, "upstream_error")
    assert (record.outcome, record.cost, buyer.balance, len(upstream.seen)) == (
        "supply-failed",
        record.prompt_tokens + 100,
        10**7,
        1,
    )


def test_a_habitat_is_told_at_once_which_capability_is_missing(mycel, upstream, machine):
    model = mycel.model(upstream.url(), capabilities=["chat", "streaming"])
    machine.env |= {"MYCEL_URL": mycel.url, "MYCEL_API_KEY": mycel.buyer().key}

    told = machine.run("habitat", "-m", f"mycel:{model}", "Hello", expect=1).err

    assert "missing-capability (it needs tool-calling)" in told and "attempts" not in told


def test_a_mistyped_model_is_final_and_told_the_offers_and_a_withdrawn_one_may_come_back(mycel, upstream):
    model, forbidden, away = mycel.model(upstream.url()), mycel.model(upstream.url()), name("unpriced")
    supplier, _ = mycel.supplier(name("model"))
    for published in ([{"model": away, "capabilities": ["chat"], "servingMode": "adapted"}], []) * 2:
        mycel.write(offers.publish, supplier, {"offers": published})

    mistyped, withdrawn = mycel.buyer().ask(f"{model}x"), mycel.buyer().ask(away)
    limited = mycel.buyer(models=[model]).ask(f"{forbidden}x")

    assert refusal(mistyped) == refusal(withdrawn) == (503, "no_eligible_offer")
    assert [each.headers.get("x-should-retry") for each in (mistyped, withdrawn)] == ["false", None]
    assert f'no model "{model}x"; on offer: {model}, ' in mistyped.json()["error"]["message"]
    assert limited.json()["error"]["message"].endswith(f"on offer: {model}")
    assert mistyped.headers["vary"] == "origin"


def test_a_prompt_goes_only_where_it_fits(mycel, upstream):
    buyer, model = mycel.buyer(), mycel.model(upstream.url("small"), contextTokens=300)
    mycel.supplier(model, upstream.url("large"), Prices(0, 0, 10**8, 10**9), contextTokens=3000)

    *_, refused = (buyer.ask(model, "tide " * words) for words in (100, 1000, 10_000))

    assert [each.place for each in upstream.seen] == ["small", "large"]
    assert (refusal(refused), len(buyer.requests)) == ((400, "context_length_exceeded"), 2)


def test_a_stream_that_runs_far_past_its_limit_is_ended_and_paid_for_and_a_whole_reply_has_failed(mycel, upstream):
    buyer, model = mycel.buyer(), mycel.model(upstream.url())

    streamed, whole = (buyer.ask(model, "WORDS 5000", stream=each, max_tokens=10) for each in (True, False))

    record, lines = mycel.record(streamed), streamed.text.split("\n")
    assert (record.outcome, record.completion_tokens, len(list(words_in(lines)))) == ("completed", 104, 104)
    assert (list(events_in(lines))[-1]["choices"][0]["finish_reason"], lines[-3]) == ("length", "data: [DONE]")
    assert (refusal(whole), buyer.balance) == ((502, "upstream_error"), 10**7 - record.charge)


def test_a_reply_that_is_no_message_or_lacks_the_end_of_a_choice_is_free(mycel, upstream):
    buyer, model = mycel.buyer(), mycel.model(upstream.url())
    halves = [
        {"index": 0, "delta": {"content": "One."}, "finish_reason": "stop"},
        {"index": 1, "delta": {"content": "Tw"}},
    ]

    for message in ({}, {"role": 7, "content": "Hi"}, {"content": {"a": 1}}):
        assert refusal(buyer.ask(model, f"RAW {json.dumps({'choices': [{'message': message}]})}")) == (
            502,
            "upstream_error",
        )
    cut = buyer.ask(model, f"RAW data: {json.dumps({'choices': halves})}\n\n", stream=True, n=2)

    assert (mycel.record(cut).outcome, buyer.balance) == ("supply-failed", 10**7)


def test_reasoning_is_counted_once_under_whichever_names_it_comes(mycel, upstream):
    buyer, model, thought = mycel.buyer(), mycel.model(upstream.url()), " word" * 20
    details = {"content": " word", "reasoning_details": [{"text": thought}]}

    for message in (
        details,
        details | {"reasoning": thought},
        details | {"reasoning": thought, "reasoning_content": thought},
    ):
        assert (
            buyer.ask(model, f"RAW {json.dumps({'choices': [{'message': message}]})}").json()["usage"][
                "completion_tokens"
            ]
            == 21
        )


def test_a_hold_grows_with_the_reply_and_a_stream_ends_at_the_last_token_that_is_covered(mycel, upstream):
    model, rich, poor, poorer = (
        mycel.model(upstream.url()),
        mycel.buyer(),
        mycel.buyer(200_000, limit=50_000),
        mycel.buyer(1000),
    )

    long, cut, whole = (
        rich.ask(model, "WORDS 3000", stream=True),
        poor.ask(model, "WORDS 3000", stream=True),
        poorer.ask(model, "WORDS 30"),
    )

    assert mycel.record(long).completion_tokens == 3000
    record, lines = mycel.record(cut), cut.text.split("\n")
    assert (record.outcome, len(list(words_in(lines))), record.completion_tokens) == ("credit-exhausted", 2499, 2499)
    assert list(events_in(lines))[-1]["error"]["code"] == "insufficient_balance" and -50_000 <= poor.balance < -49_900
    [choice], record = whole.json()["choices"], mycel.record(whole)
    assert (choice["message"]["content"], choice["finish_reason"], record.outcome) == (
        " word" * 9,
        "length",
        "credit-exhausted",
    )
    assert (record.charge, record.cost) == (10 * record.prompt_tokens + 900, record.prompt_tokens + 30 * 20)
    assert (refusal(poor.ask(model)), refusal(poorer.ask(model))) == ((402, "insufficient_balance"),) * 2


def test_the_nearest_account_that_ever_had_credit_pays_and_a_spent_grant_does_not_fall_through(mycel, upstream):
    buyer, model = mycel.buyer(10_000), mycel.model(upstream.url())
    mycel.machine.run("mycel", "grant", buyer.application, 400, "--user", "Zoë:1")
    as_zoe = [{"x-mycel-end-user": "Zo%C3%AB:1"}, {"x-mycel-end-user": "Zoë:1".encode()}]

    assert [buyer.ask(model, headers=each).status_code for each in (*as_zoe, None)] == [200, 402, 200]
    mycel.write(ledger.move, "grant", ledger.CASH, ledger.APPLICATION + buyer.application, 1000, "", None)
    buyer.ask(model)

    assert [each.payer.partition(":")[0] for each in buyer.requests] == ["user", "client", "application"]
    assert buyer.balance == 10_000 - 400 - 350


def test_caps_hold_for_an_end_user_an_application_and_a_supplier(mycel, upstream):
    buyer, model = mycel.buyer(max_concurrent=2, max_concurrent_per_user=1), name("model")
    for place, rate in (("first", 1), ("second", 2)):
        mycel.cap(mycel.supplier(model, upstream.url(place), Prices(0, 0, rate, rate))[0], 1)

    def ask(user, prompt="Hi", who=buyer):
        return who.ask(model, prompt, {"x-mycel-end-user": user})

    with ThreadPoolExecutor() as pool:
        held = [pool.submit(ask, "ada", "HOLD 0")]
        until(lambda: upstream.seen)
        assert "End User is at its limit" in ask("ada").json()["error"]["message"]
        held.append(pool.submit(ask, "bob", "HOLD 0"))
        until(lambda: upstream.seen[1:])
        third, other = ask("cy"), ask("cy", who=mycel.buyer())
        upstream.released = True

    assert (refusal(third), refusal(other), other.headers["retry-after"]) == (
        (429, "too_many_requests"),
        (503, "no_eligible_offer"),
        "1",
    )
    assert ([it.result().status_code for it in held], [it.place for it in upstream.seen]) == (
        [200, 200],
        ["first", "second"],
    )
    assert [ask("ada").status_code for _ in range(5)] == [200] * 5


@pytest.mark.parametrize("stream", [True, False])
def test_a_repeated_idempotency_key_is_charged_once(mycel, upstream, stream):
    buyer, model = mycel.buyer(), mycel.model(upstream.url())

    def ask(key, prompt="HOLD 0", **headers):
        return buyer.ask(model, prompt, {"idempotency-key": key, **headers}, stream=stream)

    with ThreadPoolExecutor() as pool:
        crowd = [pool.submit(ask, "one") for _ in range(6)]
        until(lambda: sum(each.done() for each in crowd) == 5)
        upstream.released = True

    first, *rest = sorted((each.result() for each in crowd), key=lambda each: each.status_code)
    again = ask("one")
    assert {refusal(each) for each in rest} == {(409, "idempotency_key_in_use")}
    assert (again.content, again.headers["idempotent-replayed"], len(buyer.requests), len(upstream.seen)) == (
        first.content,
        "true",
        1,
        1,
    )
    assert refusal(ask("one", "Another")) == (422, "idempotency_key_reused")
    assert "idempotent-replayed" not in ask("one", **{"x-mycel-end-user": "bob"}).headers
    assert [ask("two", prompt).status_code for prompt in ("FAULT 500", "Hi")] == [500, 200]


def test_a_key_whose_buyer_hung_up_is_not_charged_again(mycel, upstream):
    buyer, model, key = mycel.buyer(), mycel.model(upstream.url()), {"idempotency-key": "one"}
    with buyer.streaming(model, "WORDS 9 HOLD 2", key) as response:
        assert len(list(itertools.islice(words_in(response.iter_lines()), 2))) == 2
    mycel.record(response)

    assert refusal(buyer.ask(model, "WORDS 9 HOLD 2", key, stream=True)) == (409, "idempotency_key_spent")
