"""The ledger: each transfer is two entries that add up to nothing, and no entry is ever changed.

An entry carries the sum of its account so far, so a Balance takes one look however long the ledger is.
Whoever writes has to hold `lock_books`.
"""

import json
import time
import uuid

from sqlalchemy import Connection, bindparam, func, select

from umwelten.exchange.prices import MOST_MICROS, dollars
from umwelten.exchange.store import lock_books
from umwelten.exchange.tables import CLIENTS, ENTRIES, HOLDS, REQUESTS
from umwelten.infra.errors import InputError

CASH, REVENUE, COSTS = "exchange:cash", "exchange:revenue", "exchange:costs"
CLIENT, APPLICATION, USER, SUPPLIER = "client:", "application:", "user:", "supplier:"

# The transfer of a Charge or a Cost is named by its kind, a space and its request's id.
HAS_A_REQUEST = ENTRIES.c.kind.in_(["charge", "cost"])
ITS_REQUEST = REQUESTS.c.id == func.substr(ENTRIES.c.transfer, func.length(ENTRIES.c.kind) + 2)

_LATEST = select(ENTRIES.c.balance).where(ENTRIES.c.account == bindparam("of")).order_by(ENTRIES.c.id.desc()).limit(1)
_HELD = select(func.sum(HOLDS.c.amount)).where(HOLDS.c.account == bindparam("of"))
_LIMIT = select(CLIENTS.c.credit_limit).where(CLIENTS.c.id == bindparam("of"))
_ADD = ENTRIES.insert()


def user_account(application_id: str, subject: str) -> str:
    return f"{USER}{application_id}:{subject}"


def balance(tx: Connection, account: str) -> int:
    return tx.execute(_LATEST, {"of": account}).scalar() or 0


def held(tx: Connection, account: str) -> int:
    return int(tx.execute(_HELD, {"of": account}).scalar() or 0)


def credit_limit(tx: Connection, account: str) -> int:
    """Only a Client may go below nothing."""
    return (account.startswith(CLIENT) and tx.execute(_LIMIT, {"of": account.removeprefix(CLIENT)}).scalar()) or 0


def available(tx: Connection, account: str) -> int:
    return balance(tx, account) + credit_limit(tx, account) - held(tx, account)


def payer_of(tx: Connection, client_id: str, application_id: str, subject: str) -> str:
    """The nearest that has ever had an entry, so that a grant which is spent does not fall through to the next."""
    nearer = user_account(application_id, subject), APPLICATION + application_id
    return next((it for it in nearer if tx.execute(_LATEST, {"of": it}).first()), CLIENT + client_id)


def transfer(tx: Connection, name: str, kind: str, source: str, target: str, amount: int, note: str = "") -> None:
    """A second one of the same name fails on the table's key."""
    common = {"transfer": name, "kind": kind, "note": note, "made_at": time.time()}
    sides = ((source, -amount), (target, amount))
    tx.execute(
        _ADD, [common | {"account": it, "amount": part, "balance": balance(tx, it) + part} for it, part in sides]
    )


def move(tx: Connection, kind: str, source: str, target: str, amount: int, note: str, reference: str | None) -> bool:
    """For the operator. An amount below 0 goes the other way. False if one with this reference was made before."""
    if not 0 < abs(amount) <= MOST_MICROS:
        raise InputError(f"An amount is 1 to {MOST_MICROS:,} micro-dollars, or as much below 0, not {amount:,}")
    lock_books(tx)
    if (before := earlier(tx, kind, source, target, reference)) is not None:
        if before != amount:
            raise InputError(f"The reference {reference} was used before, for {dollars(before)}")
        return False
    giver = source if amount > 0 else target
    if giver != CASH and (there := available(tx, giver)) < abs(amount):
        raise InputError(f"{giver} has {dollars(there)} to give, and not {dollars(abs(amount))}")
    name = _name(kind, source, target, reference or str(uuid.uuid4()))
    transfer(tx, name, kind, source, target, amount, " ".join(filter(None, [note, reference and f"({reference})"])))
    return True


def earlier(tx: Connection, kind: str, source: str, target: str, reference: str | None) -> int | None:
    """The amount that was moved under this reference."""
    its = ENTRIES.c.transfer == _name(kind, source, target, reference or ""), ENTRIES.c.account == target
    return tx.execute(select(ENTRIES.c.amount).where(*its)).scalar()


def _name(kind: str, source: str, target: str, reference: str) -> str:
    return f"{kind} {json.dumps([source, target, reference], ensure_ascii=False)}"
