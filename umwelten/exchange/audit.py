"""The audit: everything that has to be true of the books, worked out again from their first entry."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

from sqlalchemy import Connection, func, literal, select, text

from umwelten.exchange import holds, ledger
from umwelten.exchange.prices import Prices
from umwelten.exchange.tables import CLIENTS, ENTRIES, HOLDS, REQUESTS
from umwelten.infra.database import is_postgresql

SHOWN_FAULTS = 20
_STREAMED = {"yield_per": 2000}


@dataclass(frozen=True)
class Audit:
    faults: dict[str, list[str]]
    """By check, the first few."""
    entries: int
    requests: int
    holds: int
    """Of requests that are under way."""
    totals: dict[str, int]
    """By kind of account. They add up to nothing."""

    @property
    def is_clean(self) -> bool:
        return not any(self.faults.values())


def audit(tx: Connection) -> Audit:
    """Of one moment, while the Exchange goes on."""
    if is_postgresql(tx):
        tx.execute(text("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"))
    checks = {
        "Every transfer is two entries that cancel": _unbalanced(tx),
        "Every Balance is the sum of its entries, and was never below its limit": _wrong_balances(tx),
        "Every request was charged and paid for once, at its prices": _wrong_requests(tx),
        "Every Charge and Cost has its request": _without_a_request(tx),
        "Every hold is covered, and belongs to a request that is under way": _wrong_holds(tx),
    }
    faults = {name: list(itertools.islice(found, SHOWN_FAULTS)) for name, found in checks.items()}
    entries, requests, open_holds = (
        tx.execute(select(func.count()).select_from(table)).scalar_one() for table in (ENTRIES, REQUESTS, HOLDS)
    )
    totals: dict[str, int] = {}
    for account, total in tx.execute(select(ENTRIES.c.account, func.sum(ENTRIES.c.amount)).group_by(ENTRIES.c.account)):
        kind = account if account.startswith("exchange:") else f"{account.partition(':')[0]}s"
        totals[kind] = totals.get(kind, 0) + int(total)
    return Audit(faults, entries, requests, open_holds, dict(sorted(totals.items())))


def _unbalanced(tx: Connection) -> Iterator[str]:
    count, total = func.count(), func.sum(ENTRIES.c.amount)
    query = select(ENTRIES.c.transfer, count, total).group_by(ENTRIES.c.transfer).having((count != 2) | (total != 0))
    return (
        f"{name} has {entries} entries that add up to {off}"
        for name, entries, off in tx.execute(query.limit(SHOWN_FAULTS)).all()
    )


def _wrong_balances(tx: Connection) -> Iterator[str]:
    limits = _highest_limits(tx)
    sums: dict[str, int] = {}
    query = select(ENTRIES.c.id, ENTRIES.c.account, ENTRIES.c.amount, ENTRIES.c.balance).order_by(ENTRIES.c.id)
    for number, account, amount, stated in tx.execute(query, execution_options=_STREAMED):
        total = sums[account] = sums.get(account, 0) + amount
        if total != stated:
            sums[account] = stated  # so that one fault is told once
            yield f"entry {number} gives {account} a Balance of {stated}, and its entries add up to {total}"
        elif total < -limits.get(account, 0) and account not in (ledger.CASH, ledger.COSTS):
            yield f"entry {number} took {account} to {total}"


def _wrong_requests(tx: Connection) -> Iterator[str]:
    debit, credit = ENTRIES.alias(), ENTRIES.alias()
    is_charge = (debit.c.transfer == literal("charge ") + REQUESTS.c.id) & (debit.c.account == REQUESTS.c.payer)
    supplier = literal(ledger.SUPPLIER) + REQUESTS.c.supplier_id
    is_cost = (credit.c.transfer == literal("cost ") + REQUESTS.c.id) & (credit.c.account == supplier)
    own = (
        REQUESTS.c[name]
        for name in (
            "id",
            "outcome",
            "prices",
            "prompt_tokens",
            "completion_tokens",
            "withheld_tokens",
            "charge",
            "cost",
        )
    )
    query = select(*own, debit.c.amount.label("debited"), credit.c.amount.label("credited"))
    query = query.select_from(REQUESTS.outerjoin(debit, is_charge).outerjoin(credit, is_cost))
    for row in tx.execute(query, execution_options=_STREAMED):
        tokens = row.prompt_tokens, row.completion_tokens, row.withheld_tokens
        due = holds.amounts_of(row.outcome or "unserved", Prices(**row.prices), *tokens)
        recorded, entered = (row.charge, row.cost), (-(row.debited or 0), row.credited or 0)
        if not due == recorded == entered:
            yield f"request {row.id}: Charge and Cost are due as {due}, recorded as {recorded}, entered as {entered}"


def _without_a_request(tx: Connection) -> Iterator[str]:
    strays = select(ENTRIES.c.transfer).distinct().outerjoin(REQUESTS, ledger.ITS_REQUEST).where(ledger.HAS_A_REQUEST)
    is_due = ((ENTRIES.c.kind == "charge") & (REQUESTS.c.charge > 0)) | (
        (ENTRIES.c.kind == "cost") & (REQUESTS.c.cost > 0)
    )
    found = tx.execute(strays.where(REQUESTS.c.id.is_(None) | ~is_due).limit(SHOWN_FAULTS)).scalars().all()
    return (f"{name} belongs to no request that comes to it" for name in found)


def _wrong_holds(tx: Connection) -> Iterator[str]:
    for each in holds.abandoned(tx):
        yield f"request {each.request_id} holds {each.amount} for a process that is gone; `mycel serve` settles it"
    query = select(REQUESTS.c.id, REQUESTS.c.outcome).outerjoin(HOLDS)
    for name, outcome in tx.execute(query.where(REQUESTS.c.outcome.is_(None) == HOLDS.c.request_id.is_(None))).all():
        yield f"request {name} has {'ended, and still has a hold' if outcome else 'no hold, and has not ended'}"
    limits = _highest_limits(tx)
    for account, total in tx.execute(select(HOLDS.c.account, func.sum(HOLDS.c.amount)).group_by(HOLDS.c.account)).all():
        if total > ledger.balance(tx, account) + limits.get(account, 0):
            yield f"{account} holds {total}, which is more than it has"


def _highest_limits(tx: Connection) -> dict[str, int]:
    return {ledger.CLIENT + each.id: each.highest_limit for each in tx.execute(CLIENTS.select())}
