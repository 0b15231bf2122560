"""The books on both databases: under crowds, hang-ups and kills, and as the operator's commands keep them."""

import contextlib
import csv
import io
import itertools
import json
import random
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from sqlalchemy import text
from temporalio.client import Client

from tests.exchange.running import Mycel, events_in, name, refusal, words_in
from tests.support.temporal import raw
from tests.support.waiting import until
from umwelten.exchange import ledger, offers
from umwelten.exchange.audit import audit
from umwelten.exchange.meter import Meter, tokenizer
from umwelten.exchange.prices import Prices
from umwelten.exchange.tables import ENTRIES, REQUESTS
from umwelten.infra.database import DatabaseError
from umwelten.workers.exchange import workflow_id


def test_twenty_calls_at_once_through_two_processes_never_overdraw(own, upstream):
    buyer, urls = own.buyer(10**6), [own.serve().url for _ in range(2)]
    model = own.model(upstream.url(), prices=Prices(0, 0, 0, 10**10))  # thirty tokens are thirty cents

    with ThreadPoolExecutor(20) as pool:
        calls = [
            pool.submit(buyer.ask, model, "WORDS 30 HOLD 0", url=urls[n % 2], max_tokens=30, stream=n % 4 < 2)
            for n in range(20)
        ]
        until(lambda: sum(each.done() for each in calls) + len(upstream.seen) == 20)
        assert sum(each.amount for each in own.holds()) == 10**6
        upstream.released = True

    own.assert_balanced()
    assert Counter(each.outcome for each in buyer.requests) == {"completed": 3, "credit-exhausted": 1}
    assert sum(each.result().status_code == 402 for each in calls) >= 16
    assert 0 <= buyer.balance < 100_000
    assert (
        min(own.read(lambda tx: [it.balance for it in tx.execute(ENTRIES.select()) if it.account.startswith("client")]))
        >= 0
    )


def test_a_buyer_who_hangs_up_pays_once_for_what_was_relayed_also_if_the_server_is_killed(own, upstream):
    buyer, model = own.serve().buyer(), own.model(upstream.url())

    for is_killed in (False, True):
        with buyer.streaming(model, "WORDS 100 HOLD 5") as response:
            words = words_in(response.iter_lines())
            assert len(list(itertools.islice(words, 5))) == 5
            if is_killed:
                until(lambda: own.holds()[0].relayed_tokens == 5, "a checkpoint")
                own.process.crash()
                assert "a process that is gone" in own.machine.run("mycel", "audit", expect=1).out
                own.serve()
        record = own.record(response)
        assert (record.outcome, record.completion_tokens) == ("interrupted" if is_killed else "buyer-aborted", 5)
        until(lambda: upstream.seen[-1].has_ended, "the Supplier to be stopped")

    with pytest.raises(httpx2.ReadTimeout):
        buyer.post(
            f"{own.url}/v1/chat/completions",
            json={"model": model, "messages": [{"role": "user", "content": "HOLD 0"}]},
            timeout=2,
        )
    own.assert_balanced()
    assert [each.charge - 10 * each.prompt_tokens for each in buyer.requests] == [500, 500, 0]
    assert buyer.balance == 10**7 - sum(each.charge for each in buyer.requests)


@pytest.mark.full
async def test_an_error_inside_the_exchange_costs_nothing_and_its_text_stays_out_of_temporal(machine, upstream):
    program = """
        from umwelten.cli.main import main
        from umwelten.exchange.dispatch import Dispatch

        async def broken(*_):
            raise KeyError("SECRET")

        Dispatch.relay = broken
        main()
    """
    mycel = Mycel(machine)
    buyer = mycel.served_by(machine.python(program, "mycel", "serve", "--port", 0)).buyer()

    response = buyer.ask(mycel.model(upstream.url()))

    workflow = (await Client.connect(machine.address())).get_workflow_handle(
        workflow_id(response.headers["x-request-id"])
    )
    await workflow.result()
    held = raw(await workflow.fetch_history())
    assert (b"KeyError" in held, b"SECRET" in held, "SECRET" in response.text) == (True, False, False)
    assert "SECRET" in mycel.process.err
    assert (response.is_server_error, buyer.balance) == (True, 10**7)
    mycel.assert_balanced()


@pytest.mark.full
def test_a_reply_outlives_temporal_and_a_shutdown_waits_for_it(machine, upstream):
    mycel = Mycel(machine).serve()
    buyer, model = mycel.buyer(), mycel.model(upstream.url())

    with buyer.streaming(model, "WORDS 9 HOLD 2") as response, machine.outage():
        assert (refusal(buyer.ask(model)), buyer.get(f"{mycel.url}/health").json()["temporal"]) == (
            (503, "unavailable"),
            "unreachable",
        )
        upstream.released = True
        assert len(list(words_in(response.iter_lines()))) == 9
        assert buyer.requests[0].outcome == "completed"

    until(lambda: buyer.ask(model).status_code == 200, "Temporal to be back")
    upstream.released = False
    with buyer.streaming(model, "WORDS 9 HOLD 2") as response:
        mycel.process.send_signal(signal.SIGTERM)
        until(lambda: buyer.get(f"{mycel.url}/health").status_code == 503)
        assert list(events_in(response.iter_lines()))[-1]["error"]["code"] == "interrupted"
    assert "Traceback" not in mycel.process.finish().err
    assert (mycel.record(response).completion_tokens, mycel.holds()) == (2, [])


@pytest.mark.full
def test_a_paused_process_has_its_hold_settled_by_another_and_charges_nothing_more(own, upstream):
    own.machine.env["UMWELTEN_LEASE_SECONDS"] = "1"
    own.serve()
    buyer, model, paused = own.serve().buyer(), own.model(upstream.url()), own.process

    with buyer.streaming(model, "WORDS 9 HOLD 2") as response:
        until(lambda: own.holds()[0].relayed_tokens == 2)
        while own.holds():  # between its transactions, or on SQLite nobody could write
            paused.send_signal(signal.SIGSTOP)
            time.sleep(3)
            paused.send_signal(signal.SIGCONT)
        assert list(events_in(response.iter_lines()))[-1]["error"]["code"] == "interrupted"

    own.assert_balanced()
    assert [(each.outcome, each.completion_tokens) for each in buyer.requests] == [("interrupted", 2)]


@pytest.mark.timeout(900)
@pytest.mark.parametrize("count", [100, pytest.param(2000, marks=pytest.mark.full)])
def test_a_seeded_run_with_hang_ups_drops_and_kills_leaves_clean_books(own, upstream, count):
    machine, chance, model = own.serve().machine, random.Random(count), name("model")
    upstream.models = [model]
    buyers = [own.buyer(10**9), own.buyer(0, limit=10**9), own.buyer(30_000)]
    own.supplier(model, upstream.url(), Prices(10**6, 10**6, 10**8, 10**8))
    agent, key = own.supplier(model)
    dial = (
        "supplier",
        "dial",
        "--mycel",
        own.url,
        "--credential",
        key,
        "--runtime",
        upstream.url("agent"),
        "--no-probe",
    )
    faults = ["", "", "", "FAULT drop AT 3", "FAULT garbage AT 0", "FAULT 500"]
    plans = [
        (chance.choice(buyers), f"WORDS 12 PAUSE 0.01 {chance.choice(faults)} N {n}", chance.choice([None, None, 1, 6]))
        for n in range(count)
    ]
    finished, answered = [], {}

    def buy(number):
        """Like a client with retries: under one key, until it has an answer or chooses to hang up."""
        buyer, prompt, patience = plans[number]
        prompt += f" HOLD {patience}" * bool(patience)  # so that the reply cannot end before the hang-up
        while True:
            with (
                contextlib.suppress(httpx2.TransportError),
                buyer.streaming(model, prompt, {"idempotency-key": str(number)}) as response,
            ):
                words = list(itertools.islice(words_in(response.iter_lines()), patience))
                answered[number] = response.headers.get("x-request-id") if len(words) == 12 else None
                return finished.append(number)
            time.sleep(0.05)

    def dialled():
        process = machine.start(*dial)
        until(lambda: "Offering" in process.err, "the agent")
        return process

    supplier = dialled()
    with ThreadPoolExecutor(12) as pool:
        work = pool.map(buy, range(count))
        for turn, moment in enumerate(sorted(chance.sample(range(5, count - 20), 2 if count < 1000 else 10))):
            until(
                lambda moment=moment: len(finished) >= moment and (own.holds() or len(finished) == count), seconds=300
            )
            if turn % 2:
                own.process.crash()
                own.serve(port=own.port)
            else:
                supplier.crash()
                supplier = dialled()
        list(work)

    own.assert_balanced()
    assert "The books balance" in machine.run("mycel", "audit").out
    records = {each.id: each for buyer in buyers for each in buyer.requests}
    served = Counter(each.body["messages"][0]["content"] for each in upstream.seen)
    assert sum(each.charge > 0 for each in records.values()) <= sum("FAULT" not in it or "drop" in it for it in served)
    charged_keys = own.read(
        lambda tx: tx.execute(text(f"SELECT count(*) FROM {own.database.schema or 'main'}.repeats")).scalar()
    )
    assert charged_keys == sum(each.charge > 0 for each in records.values())  # one for each key, and a key for each
    assert all(
        records[each].completion_tokens == 12
        for each in answered.values()
        if each and records[each].outcome == "completed"
    )
    assert {"completed", "buyer-aborted", "supply-failed"} <= {each.outcome for each in records.values()}
    assert own.balance(ledger.SUPPLIER + agent) > 0 and buyers[2].balance >= 0


def test_the_ledger_cannot_be_changed_and_the_audit_finds_it_if_it_is(own, upstream):
    buyer = own.serve().buyer()
    buyer.ask(own.model(upstream.url()))
    own.process.crash()
    for change in (ENTRIES.update().values(amount=0), ENTRIES.delete()):
        with pytest.raises(DatabaseError, match="append-only"):
            own.write(lambda tx, change=change: tx.execute(change))
    guards = (
        ["entries_no_change ON mycel.entries"] if own.database.schema else ["entries_no_update", "entries_no_delete"]
    )
    for guard in guards:
        own.write(lambda tx, guard=guard: tx.execute(text(f"DROP TRIGGER {guard}")))
    is_charge, theirs = ENTRIES.c.kind == "charge", ledger.CLIENT + buyer.client
    tamperings = [
        (
            "add up to 1",
            lambda tx: tx.execute(
                ENTRIES.update().where(ENTRIES.c.account == ledger.REVENUE).values(amount=351, balance=351)
            ),
        ),
        ("a Balance of 5", lambda tx: tx.execute(ENTRIES.update().where(is_charge).values(balance=5))),
        ("entered as (0, 65)", lambda tx: tx.execute(ENTRIES.delete().where(is_charge))),
        ("due as (950, 185)", lambda tx: tx.execute(REQUESTS.update().values(completion_tokens=9))),
        ("belongs to no request", lambda tx: ledger.transfer(tx, "charge again", "charge", theirs, ledger.REVENUE, 1)),
        (f"took {theirs} to -", lambda tx: ledger.transfer(tx, "grant", "grant", theirs, ledger.CASH, 10**8)),
        ("no hold, and has not ended", lambda tx: tx.execute(REQUESTS.update().values(outcome=None))),
    ]

    for finding, tamper in tamperings:
        with contextlib.suppress(InterruptedError), own.database.transaction("write") as tx:
            if own.database.schema:
                tx.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
            tamper(tx)
            assert finding in str(audit(tx).faults)
            raise InterruptedError

    own.assert_balanced()


@pytest.mark.parametrize("own", ["sqlite", pytest.param("postgresql", marks=pytest.mark.full)], indirect=True)
def test_an_operator_sets_up_grants_reads_statements_and_settles(own, upstream):
    def run(*words, expect=0):
        return own.machine.run("mycel", *words, expect=expect)

    run("client", "create", "acme", "--name", "Acme & Co")
    key = run("application", "create", "shop", "--client", "acme").out.strip()
    run("supplier", "register", "cloud", "--kind", "vendor", "--base-url", upstream.url())
    run("offers", "sync", "cloud", "--models", "big,small")
    rates = (
        "--wholesale-prompt",
        "1usd",
        "--wholesale-completion",
        "20usd",
        "--retail-prompt",
        10**7,
        "--retail-completion",
        "$100",
    )
    run("price", "cloud", "big", *rates)
    for _ in range(2):
        run("grant", "acme", "5usd", "--reason", "=cmd()", "--reference", "invoice 1")
    assert "has $5.00 to give" in run("grant", "shop", "6usd", "--user", "ada", expect=1).err
    buyer = own.serve().buyer()
    for user in ("ada", "@bob"):
        assert buyer.ask("big", headers={"authorization": f"Bearer {key}", "x-mycel-end-user": user}).status_code == 200

    assert "$4.9993 (4999300 micro-dollars)" in run("balance", "acme").out
    assert "client:acme pays" in run("balance", "shop", "--user", "newcomer").err
    assert "acmee" in own.machine.run("mycel", "usage", "--client", "acmee", expect=1).err
    assert "Nothing was bought" in run("usage", "--month", "9999-12").err
    [line] = json.loads(run("usage", "--by", "day,client,supplier", "--since", "1d", "--json").out)
    assert (line["requests"], line["charge"], line["cost"], line["day"]) == (
        2,
        700,
        130,
        time.strftime("%Y-%m-%d", time.gmtime()),
    )
    ours = run("statement", "acme").out
    rows = [(it["amount"], it["balance"], it["end_user"], it["note"]) for it in csv.DictReader(io.StringIO(ours))]
    assert rows == [
        ("5000000", "5000000", "", "'=cmd() (invoice 1)"),
        ("-350", "4999650", "ada", ""),
        ("-350", "4999300", "'@bob", ""),
    ]
    paid = [json.loads(run("settle", "cloud", "--reference", "wire 1", "--json").out) for _ in range(2)]
    assert paid == [[{"supplier": "cloud", "paid": amount, "owed": 0}] for amount in (130, 0)]
    theirs = run("statement", "cloud", "--supplier").out
    assert ("cloud" in ours, "ada" in theirs, ",-130,0," in theirs) == (False, False, True)
    own.assert_balanced()


def test_prices_round_half_up_and_a_hold_covers_exactly_what_it_says():
    chance = random.Random(1)

    assert (Prices(5 * 10**5, 499_999, 0, 0).cost(1, 1), Prices().charge(5, 1), Prices().charge(15, 4)) == (1, 1, 4)
    for _ in range(2000):
        prices, prompt = (
            Prices(0, 0, *(chance.randrange(1, 10 ** chance.randrange(1, 9)) for _ in "ab")),
            chance.randrange(1, 999),
        )
        amount = prices.charge(prompt, 0) + chance.randrange(5000)
        most = prices.tokens_within(amount, prompt)
        assert prices.charge(prompt, most) <= amount < prices.charge(prompt, most + 1)


def test_any_text_has_one_count_however_it_is_cut():
    chance = random.Random(2)
    for _ in range(40):
        parts = chance.choices(
            ["word ", "  ", "\n", "長い文章", "🙂", "x" * 3000, "1234567", " ", "'s"], k=chance.randrange(1, 60)
        )
        units, counts = "".join(parts).encode("utf-16-le"), set()
        for most in (3, 500, 10**7):
            meter, at = Meter(), 0
            while at < len(units):
                piece, at = units[at : (end := at + 2 * chance.randint(1, most))], end
                meter.add_within([("content", piece.decode("utf-16-le", "surrogatepass"))], float("inf"))
            counts.add(meter.count())
        assert len(counts) == 1
        assert "x" * 3000 in parts or counts == {len(tokenizer().encode_ordinary("".join(parts)))}


@pytest.mark.parametrize(
    ("change", "status", "code"),
    [
        ({"offers": "all"}, 400, "invalid_body"),
        ({"guarantees": ["eu"]}, 403, "guarantee_not_granted"),
        ({"offers": [{"model": "a"}]}, 400, "invalid_offer"),
        ({"offers": [{"model": "a", "capabilities": ["flying"], "servingMode": "adapted"}]}, 400, "unknown_capability"),
        ({"offers": [{"model": "a", "headroomMeta": {"unitCost": 1}}]}, 400, "price_not_accepted"),
    ],
)
def test_a_publication_that_is_refused_changes_nothing(mycel, upstream, change, status, code):
    _, key = mycel.supplier(model := name("model"), upstream.url())

    response = mycel.buyer().post(
        f"{mycel.url}/suppliers/offers", json={"offers": []} | change, headers={"authorization": f"Bearer {key}"}
    )

    assert (refusal(response), len(mycel.read(offers.listed, model))) == ((status, code), 1)
