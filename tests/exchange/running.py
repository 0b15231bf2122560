"""A running `umwelten mycel serve`, its books, and people who buy from it."""

import contextlib
import json
import re
import uuid

import httpx2
import openai

from tests.support.waiting import until
from umwelten.exchange import holds, ledger, offers, parties
from umwelten.exchange.audit import audit
from umwelten.exchange.prices import Prices
from umwelten.exchange.store import open_store
from umwelten.exchange.tables import APPLICATIONS, HOLDS, REQUESTS, SUPPLIERS

# A token that is read or written costs the buyer 10 or 100 micro-dollars, and earns the Supplier 1 or 20.
PRICES = Prices(10**6, 20 * 10**6, 10 * 10**6, 100 * 10**6)
CAPABILITIES = ["chat", "streaming", "tool-calling"]


def name(prefix):
    return f"{prefix}-{uuid.uuid4().hex[:8]}"


class Mycel:
    def __init__(self, machine, place=None):
        self.machine = machine
        machine.env["MYCEL_DATABASE_URL"] = place = place or str(machine.home / "books.db")
        self.database = machine.enter_context(contextlib.closing(open_store(place)))

    def serve(self, *flags, port=0):
        return self.served_by(self.machine.start("mycel", "serve", "--port", port, *flags))

    def served_by(self, process):
        self.process = process
        until(lambda: "Mycel is at" in process.err or process.poll() is not None, "Mycel")
        assert process.poll() is None, process.err
        self.url = re.search(r"http://[\d.:]+", process.err)[0]
        self.port = int(self.url.rpartition(":")[2])
        return self

    def write(self, work, *arguments, **options):
        with self.database.transaction("write") as tx:
            return work(tx, *arguments, **options)

    def read(self, work, *arguments):
        with self.database.transaction("read") as tx:
            return work(tx, *arguments)

    def buyer(self, credit=10**7, limit=0, jwks=None, guarantees=(), models=(), **caps):
        client, application = name("client"), name("app")
        self.write(parties.create_client, client, None, limit)
        key = self.write(parties.create_application, application, client, jwks, [*guarantees], [*models])
        if credit:
            self.write(ledger.move, "grant", ledger.CASH, ledger.CLIENT + client, credit, "", None)
        if caps:
            self.write(parties.change, APPLICATIONS, application, **caps)
        return self.machine.enter_context(Buyer(self, client, application, key))

    def supplier(self, model, url=None, prices=PRICES, guarantees=(), prefix="supplier", **offer):
        """A vendor if it has a URL. Gives its id and its credential."""
        supplier = name(prefix)
        key = self.write(
            parties.register_supplier, supplier, "vendor" if url else "agent", None, url, None, [*guarantees]
        )
        self.write(offers.set_terms, supplier, model, prices=prices)
        listed = {"model": model, "capabilities": CAPABILITIES, "servingMode": "adapted"} | offer
        self.write(offers.publish, supplier, {"offers": [listed] if url else []})
        return supplier, key

    def model(self, url, **options):
        self.supplier(model := name("model"), url, **options)
        return model

    def cap(self, supplier, most):
        self.write(parties.change, SUPPLIERS, supplier, max_concurrent=most)

    def balance(self, account):
        return self.read(ledger.balance, account)

    def record(self, response):
        """Once it is settled."""
        request_id = response if isinstance(response, str) else response.headers["x-request-id"]
        return until(lambda: (found := self.read(holds.request, request_id)).outcome and found, "it to be settled")

    def holds(self):
        return self.read(lambda tx: tx.execute(HOLDS.select()).all())

    def assert_balanced(self):
        until(lambda: not self.holds(), "every hold to be settled")
        found = self.read(audit)
        assert found.is_clean and sum(found.totals.values()) == 0, found


class Buyer(httpx2.Client):
    def __init__(self, mycel, client, application, key):
        headers = {"authorization": f"Bearer {key}", "x-mycel-end-user": "ada"}
        super().__init__(headers=headers, timeout=60, verify=False, trust_env=False)
        self.mycel, self.client, self.application, self.key = mycel, client, application, key

    def official(self, **options):
        return openai.OpenAI(
            base_url=f"{self.mycel.url}/v1",
            api_key=self.key,
            default_headers={"X-Mycel-End-User": "ada"},
            max_retries=0,
            **options,
        )

    def ask(self, model, prompt="Hi", headers=None, url=None, **more):
        return self.post(
            f"{url or self.mycel.url}/v1/chat/completions", json=body(model, prompt, **more), headers=headers
        )

    def streaming(self, model, prompt, headers=None, **more):
        return self.stream(
            "POST",
            f"{self.mycel.url}/v1/chat/completions",
            json=body(model, prompt, stream=True, **more),
            headers=headers,
        )

    @property
    def balance(self):
        return self.mycel.balance(ledger.CLIENT + self.client)

    @property
    def requests(self):
        own = REQUESTS.select().where(REQUESTS.c.client_id == self.client).order_by(REQUESTS.c.started_at)
        return self.mycel.read(lambda tx: tx.execute(own).all())


def body(model, prompt, **more):
    return {"model": model, "messages": [{"role": "user", "content": prompt}], **more}


def events_in(lines):
    return (json.loads(line[6:]) for line in lines if line.startswith("data: {"))


def words_in(lines):
    return (text for each in events_in(lines) for it in each.get("choices", ()) if (text := it["delta"].get("content")))


def refusal(response):
    return response.status_code, response.json()["error"]["code"]
