"""Mycel's Shell: the catalogue and the health for anybody, and for a Client its own usage, which it can only read."""

import itertools
import time
from collections.abc import Iterator
from typing import Annotated

from fastapi import APIRouter, Query, Request
from sqlalchemy import Connection
from starlette.responses import RedirectResponse, Response, StreamingResponse

from umwelten.api.common.bodies import bearer_of
from umwelten.api.common.shell_files import FRESH, shell_file, shell_page
from umwelten.api.exchange.requests import TheExchange
from umwelten.exchange import books, ledger, parties
from umwelten.exchange.exchange import Exchange
from umwelten.exchange.refusals import Refused
from umwelten.exchange.tables import CLIENTS
from umwelten.infra.json_types import Json
from umwelten.infra.spreadsheets import csv_line
from umwelten.infra.threads import in_thread
from umwelten.shell.manifest import built_in

router = APIRouter(include_in_schema=False)
PANELS = built_in("mycel-health", "Health"), built_in("mycel-catalogue", "Catalogue"), built_in("mycel-usage", "Usage")
SHOWN_ENTRIES = 25
Days = Annotated[int, Query(ge=1, le=3660)]


@router.get("/")
@router.get("/shell")
async def to_the_shell() -> Response:
    return RedirectResponse("shell/", 302)


@router.get("/shell/")
def page() -> Response:
    return shell_page("./", None, "'none'")


@router.get("/shell/manifest.json")
async def manifest(request: Request, response: Response, exchange: TheExchange) -> Json:
    client = await _client(request, exchange)
    response.headers.update(FRESH | {"vary": "authorization"})
    user = {"id": client.id, "name": client.name, "isClient": True} if client else {"id": ""}
    return {"name": "Mycel", "auth": "bearer", "user": user, "entries": [it.as_json() for it in PANELS], "problems": []}


@router.get("/shell/{path:path}")
async def file(path: str, request: Request) -> Response:
    return await shell_file(path, request)


@router.get("/client/usage")
async def usage(request: Request, exchange: TheExchange, days: Days = 30) -> Json:
    client = await _signed_in(request, exchange)

    def read() -> Json:
        with exchange.database.transaction("read") as tx:
            return _overview(tx, client, days)

    return await in_thread(read)


@router.get("/client/statement.csv")
async def statement(request: Request, exchange: TheExchange, days: Days = 30) -> Response:
    client = await _signed_in(request, exchange)

    def lines() -> Iterator[str]:
        with exchange.database.transaction("read") as tx:
            found = books.statement(tx, books.of_a_client(tx, client.id), _period(days))
            yield "\ufeff" + csv_line(books.STATEMENT)
            while page := [csv_line(each.values()) for each in itertools.islice(found, 1000)]:
                yield "".join(page)

    return StreamingResponse(lines(), media_type="text/csv")


def _overview(tx: Connection, client: parties.Party, days: int) -> Json:
    """No Cost and no Supplier is in it."""
    period, accounts, own = _period(days), books.of_a_client(tx, client.id), ledger.CLIENT + client.id

    def by(*headings: str) -> list[Json]:
        found = books.usage(tx, headings, period, client=client.id)
        return [{name: value for name, value in each.items() if name != "cost"} for each in found]

    return {
        "days": days,
        "today": books.moment(time.time())[:10],
        "balance": ledger.balance(tx, own),
        "creditLimit": client.credit_limit,
        "grants": {name: left for name, left in books.balances(tx, accounts).items() if name != own},
        "total": by()[0],
        **{f"by{name.title()}": by(name) for name in ("day", "model", "application")},
        "byUser": by("application", "user"),
        "entries": list(books.statement(tx, accounts, period, SHOWN_ENTRIES)),
    }


def _period(days: int) -> books.Period:
    return books.Period((time.time() // books.DAY_SECONDS - days + 1) * books.DAY_SECONDS)


async def _client(request: Request, exchange: Exchange) -> parties.Party | None:
    """One that is disabled can still see what it owes."""
    return await exchange.database.read(parties.with_key, CLIENTS, bearer_of(request.headers) or "")


async def _signed_in(request: Request, exchange: Exchange) -> parties.Party:
    if client := await _client(request, exchange):
        return client
    raise Refused(401, "unauthorized", "This takes a Client's key, which `umwelten mycel client key` makes")
