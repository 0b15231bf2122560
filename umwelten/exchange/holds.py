"""Holds: credit that is set aside before a Supplier is called, and the one transaction that turns it into a Charge.

A request is charged no more than it holds, and an account holds no more than it has, so nothing can be overdrawn.
Each function here can be called twice.
"""

import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

from sqlalchemy import Connection, Row, bindparam, select

from umwelten.exchange import ledger, repeats
from umwelten.exchange.offers import Listed
from umwelten.exchange.orders import Order
from umwelten.exchange.prices import Prices
from umwelten.exchange.refusals import LATER, Refused, without_credit
from umwelten.exchange.store import lock_books
from umwelten.exchange.tables import HOLDS, REQUESTS
from umwelten.infra.database import database_time
from umwelten.infra.processes import ProcessId
from umwelten.infra.settings import settings

Outcome = Literal["completed", "buyer-aborted", "credit-exhausted", "interrupted", "supply-failed", "unserved"]
FREE: tuple[Outcome, ...] = ("supply-failed", "unserved")

_HOLD = HOLDS.select().where(HOLDS.c.request_id == bindparam("wanted"))
_CHANGE_HOLD = HOLDS.update().where(HOLDS.c.request_id == bindparam("wanted"))
_DROP_HOLD = HOLDS.delete().where(HOLDS.c.request_id == bindparam("wanted"))
_REQUEST = REQUESTS.select().where(REQUESTS.c.id == bindparam("wanted"))
_CHANGE_REQUEST = REQUESTS.update().where(REQUESTS.c.id == bindparam("wanted"))
_IN_FLIGHT = select(HOLDS.c.client_id, HOLDS.c.application_id, HOLDS.c.subject, HOLDS.c.supplier_id)
_ADD_HOLD, _ADD_REQUEST = HOLDS.insert(), REQUESTS.insert()


@dataclass(frozen=True)
class Ending:
    outcome: Outcome
    completion_tokens: int = 0
    withheld_tokens: int = 0
    upstream_usage: tuple[int | None, int | None] = (None, None)
    failures: Sequence[Mapping[str, str]] = ()
    reply: bytes | None = None
    """For a repeat of its Idempotency-Key."""


def place(
    tx: Connection,
    request_id: str,
    owner: str,
    order: Order,
    at: tuple[Listed, Prices],
    tokens: int,
    considered: object,
) -> int | None:
    """Hold for the prompt and so many tokens, or for as many as there is credit. None if the Supplier is full."""
    lock_books(tx)
    buyer, supplier, prices = order.buyer, at[0].supplier, at[1]
    earlier = request(tx, request_id)
    if earlier and earlier.outcome:
        raise Refused(503, "unavailable", "The request was given up while it waited; nothing is charged", LATER)
    if order.repeat_key:
        repeats.check(tx, order, request_id)
    payer = ledger.payer_of(tx, buyer.client.id, buyer.application.id, buyer.subject)
    own = tx.execute(_HOLD, {"wanted": request_id}).first() if earlier else None
    if not _has_room(tx, order, supplier, request_id):
        return None
    credit = ledger.available(tx, payer) + (own.amount if own and own.account == payer else 0)
    if credit < prices.charge(order.prompt_tokens, min(tokens, 1)):
        raise without_credit()
    amount = min(credit, prices.charge(order.prompt_tokens, tokens))
    who = {"client_id": buyer.client.id, "application_id": buyer.application.id, "subject": buyer.subject}
    deal = {"supplier_id": supplier.id, "payer": payer, "prices": asdict(prices)}
    if earlier:
        tx.execute(_DROP_HOLD, {"wanted": request_id})
        tx.execute(_CHANGE_REQUEST, deal | {"wanted": request_id})
    else:
        nothing = dict.fromkeys(("completion_tokens", "withheld_tokens", "charge", "cost"), 0)
        asked = {
            "id": request_id,
            "model": order.model,
            "prompt_tokens": order.prompt_tokens,
            "started_at": time.time(),
        }
        tx.execute(_ADD_REQUEST, who | deal | nothing | asked | {"considered": considered, "failures": []})
        if order.repeat_key:
            repeats.claim(tx, order, request_id)
    hold = {"request_id": request_id, "account": payer, "amount": amount, "supplier_id": supplier.id, "owner": owner}
    tx.execute(_ADD_HOLD, who | hold | {"lease_until": _lease(tx)})
    return amount


def extend(tx: Connection, request_id: str, wanted: int) -> int:
    """Toward that amount, as far as there is credit. Gives what it holds now, which is 0 once it is settled."""
    lock_books(tx)
    if (hold := tx.execute(_HOLD, {"wanted": request_id}).first()) is None:
        return 0
    amount: int = max(hold.amount, min(wanted, hold.amount + ledger.available(tx, hold.account)))
    tx.execute(_CHANGE_HOLD, {"wanted": request_id, "amount": amount})
    return amount


def checkpoint(tx: Connection, relayed: Mapping[str, int | None]) -> list[str]:
    """Note how far each request is, and renew its lease. Gives those that another process has settled."""
    lock_books(tx)
    lease = _lease(tx)
    changes = {
        name: {"wanted": name, "relayed_tokens": tokens, "lease_until": lease} for name, tokens in relayed.items()
    }
    return [name for name, change in changes.items() if not tx.execute(_CHANGE_HOLD, change).rowcount]


def settle(tx: Connection, request_id: str, ending: Ending) -> Row[Any] | None:
    """The record, the Charge, the Cost and the end of the hold. The first ending stands."""
    lock_books(tx)
    found, hold = request(tx, request_id), tx.execute(_HOLD, {"wanted": request_id}).first()
    if found is None or hold is None:
        return found
    prices, prompt = Prices(**found.prices), found.prompt_tokens
    tokens = int(min(ending.completion_tokens, prices.tokens_within(hold.amount, prompt)))
    withheld = ending.withheld_tokens + ending.completion_tokens - tokens
    charge, cost = amounts_of(ending.outcome, prices, prompt, tokens, withheld)
    if charge:
        ledger.transfer(tx, f"charge {request_id}", "charge", hold.account, ledger.REVENUE, charge, found.model)
    if cost:
        ledger.transfer(
            tx, f"cost {request_id}", "cost", ledger.COSTS, ledger.SUPPLIER + found.supplier_id, cost, found.model
        )
    upstream = dict(zip(("upstream_prompt_tokens", "upstream_completion_tokens"), ending.upstream_usage, strict=True))
    counts = {"completion_tokens": tokens, "withheld_tokens": withheld, "charge": charge, "cost": cost} | upstream
    end = {"outcome": ending.outcome, "failures": list(ending.failures), "finished_at": time.time()}
    tx.execute(_CHANGE_REQUEST, counts | end | {"wanted": request_id})
    tx.execute(_DROP_HOLD, {"wanted": request_id})
    repeats.conclude(tx, request_id, ending.reply, is_charged=bool(charge))
    return request(tx, request_id)


def amounts_of(outcome: Outcome, prices: Prices, prompt: int, completion: int, withheld: int) -> tuple[int, int]:
    """The Charge and the Cost."""
    cost = 0 if outcome == "unserved" else prices.cost(prompt, completion + withheld)
    return 0 if outcome in FREE else prices.charge(prompt, completion), cost


def abandoned(tx: Connection) -> list[Row[Any]]:
    """A process on this machine is looked at. For one that is paused or elsewhere, the lease decides."""
    holds, now = tx.execute(HOLDS.select()).all(), database_time(tx)
    conditions = {owner: ProcessId.parse(owner).condition() for owner in {each.owner for each in holds}}
    return [
        it
        for it in holds
        if conditions[it.owner] == "gone" or (conditions[it.owner] != "running" and it.lease_until < now)
    ]


def settle_abandoned(tx: Connection) -> list[str]:
    """As far as each was last noted to be. One whose reply had not begun is free."""
    lock_books(tx)
    left = abandoned(tx)
    for each in left:
        settle(
            tx,
            each.request_id,
            Ending("unserved" if each.relayed_tokens is None else "interrupted", each.relayed_tokens or 0),
        )
    return [each.request_id for each in left]


def request(tx: Connection, request_id: str) -> Row[Any] | None:
    return tx.execute(_REQUEST, {"wanted": request_id}).first()


def _has_room(tx: Connection, order: Order, supplier: Row[Any], request_id: str) -> bool:
    """False if the Supplier has none. A buyer who has none is refused."""
    client, application = order.buyer.client, order.buyer.application
    caps = client.max_concurrent, application.max_concurrent, application.max_concurrent_per_user
    if not any([*caps, supplier.max_concurrent]):
        return True
    others = tx.execute(_IN_FLIGHT.where(HOLDS.c.request_id != request_id)).all()
    subjects = [each.subject for each in others if each.application_id == application.id]
    counts = sum(each.client_id == client.id for each in others), len(subjects), subjects.count(order.buyer.subject)
    for whose, cap, count in zip(("Client", "Application", "End User"), caps, counts, strict=True):
        if cap and count >= cap:
            raise Refused(
                429, "too_many_requests", f"The {whose} is at its limit of requests at once, which is {cap:,}", LATER
            )
    return not supplier.max_concurrent or sum(it.supplier_id == supplier.id for it in others) < supplier.max_concurrent


def _lease(tx: Connection) -> float:
    return database_time(tx) + settings().lease_seconds
