"""Reading the books: usage, statements, and what Suppliers are owed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from sqlalchemy import BigInteger, ColumnElement, Connection, cast, func, or_, select

from umwelten.exchange import ledger
from umwelten.exchange.tables import APPLICATIONS, ENTRIES, REQUESTS
from umwelten.infra.database import is_postgresql
from umwelten.infra.errors import InputError
from umwelten.infra.json_types import Json

DAY_SECONDS = 86400
HEADINGS = {
    "client": REQUESTS.c.client_id,
    "application": REQUESTS.c.application_id,
    "user": REQUESTS.c.subject,
    "model": REQUESTS.c.model,
    "supplier": REQUESTS.c.supplier_id,
    "outcome": REQUESTS.c.outcome,
    "day": REQUESTS.c.started_at,
}
STATEMENT = (
    *("time", "account", "kind", "amount", "balance", "note"),
    *("request", "application", "end_user", "model", "prompt_tokens", "completion_tokens", "outcome"),
)


@dataclass(frozen=True)
class Period:
    since: float = 0
    until: float = 2.0**40


def usage(tx: Connection, by: Sequence[str], period: Period, **only: str | None) -> list[Json]:
    """Of the requests that reached a Supplier and have ended. Days are UTC's."""
    if unknown := [each for each in by if each not in HEADINGS]:
        raise InputError(f'Usage can be by {", ".join(HEADINGS)}, not by "{unknown[0]}"')
    days: ColumnElement[Any] = REQUESTS.c.started_at / DAY_SECONDS
    days = cast(func.floor(days) if is_postgresql(tx) else days, BigInteger)  # SQLite cuts off, and PostgreSQL rounds
    keys = [(days if name == "day" else HEADINGS[name]).label(f"by_{name}") for name in by]
    sums = ("prompt_tokens", "completion_tokens", "charge", "cost")
    query = select(*keys, func.count(), *(func.sum(REQUESTS.c[name]) for name in sums)).group_by(*keys).order_by(*keys)
    query = query.where(REQUESTS.c.started_at >= period.since, REQUESTS.c.started_at < period.until)
    query = query.where(REQUESTS.c.outcome != "unserved", *(HEADINGS[name] == it for name, it in only.items() if it))
    found = []
    for row in tx.execute(query):
        line = dict(zip(by, row, strict=False)) | dict(
            zip(("requests", *sums), (int(it or 0) for it in row[len(by) :]), strict=True)
        )
        found.append(line | ({"day": moment(line["day"] * DAY_SECONDS)[:10]} if "day" in by else {}))
    return found


def of_a_client(tx: Connection, client_id: str) -> ColumnElement[bool]:
    """Its own account, its Applications', and their End Users'."""
    own = list(tx.execute(select(APPLICATIONS.c.id).where(APPLICATIONS.c.client_id == client_id)).scalars())
    named = [ledger.CLIENT + client_id, *(ledger.APPLICATION + each for each in own)]
    # Not LIKE, which SQLite takes in any case.
    users = (
        func.substr(ENTRIES.c.account, 1, len(prefix)) == prefix
        for prefix in (ledger.user_account(it, "") for it in own)
    )
    return or_(ENTRIES.c.account.in_(named), *users)


def statement(
    tx: Connection, accounts: ColumnElement[bool], period: Period, latest: int | None = None
) -> Iterator[Json]:
    """Oldest first, or only the latest, newest first. A Supplier's lines name no buyer, and a buyer's no Supplier."""
    query = select(
        ENTRIES,
        REQUESTS.c.id.label("request"),
        *(
            REQUESTS.c[name]
            for name in (
                "application_id",
                "subject",
                "model",
                "prompt_tokens",
                "completion_tokens",
                "withheld_tokens",
                "outcome",
            )
        ),
    )
    query = query.outerjoin(REQUESTS, ledger.HAS_A_REQUEST & ledger.ITS_REQUEST).where(accounts)
    query = query.where(ENTRIES.c.made_at >= period.since, ENTRIES.c.made_at < period.until)
    query = query.order_by(ENTRIES.c.id.desc()).limit(latest) if latest else query.order_by(ENTRIES.c.id)
    for row in tx.execute(query, execution_options={"yield_per": 1000}):
        is_cost = row.kind == "cost"
        buyer = (None, None) if is_cost else (row.application_id, row.subject)
        tokens = row.prompt_tokens, row.completion_tokens + row.withheld_tokens if is_cost else row.completion_tokens
        entry = moment(row.made_at), row.account, row.kind, row.amount, row.balance, "" if row.request else row.note
        yield dict(zip(STATEMENT, (*entry, row.request, *buyer, row.model, *tokens, row.outcome), strict=True))


def balances(tx: Connection, accounts: ColumnElement[bool]) -> dict[str, int]:
    latest = select(func.max(ENTRIES.c.id)).where(accounts).group_by(ENTRIES.c.account)
    query = select(ENTRIES.c.account, ENTRIES.c.balance).where(ENTRIES.c.id.in_(latest)).order_by(ENTRIES.c.account)
    return {row.account: row.balance for row in tx.execute(query)}


def moment(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
