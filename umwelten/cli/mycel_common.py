"""What the `mycel` commands have in common: the database, amounts and periods."""

import calendar
import contextlib
import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date
from decimal import Decimal
from typing import Annotated, Any

import typer
from sqlalchemy import Connection

from umwelten.cli import checks, common
from umwelten.exchange.books import Period
from umwelten.exchange.prices import MILLION, MOST_MICROS
from umwelten.exchange.store import open_store
from umwelten.infra.database import Mode
from umwelten.infra.errors import one_line

_PLACES = "A PostgreSQL URL or an SQLite file. [default: MYCEL_DATABASE_URL, or mycel/mycel.db in UMWELTEN_HOME]"
Place = Annotated[str | None, typer.Option("--database", metavar="URL", help=_PLACES)]
Id = Annotated[str, typer.Argument(metavar="ID", help="Its id.")]
Cap = Annotated[int | None, typer.Option(min=0, max=10**6, metavar="N", help="Requests at once. 0 is no limit.")]
Month = Annotated[str | None, typer.Option(metavar="YYYY-MM", help="One month, in place of --since and --until.")]
Reference = Annotated[
    str | None, typer.Option(metavar="TEXT", help="Such as an invoice's number. With it, a repeat does nothing.")
]

chosen: dict[str, str | None] = {"place": None}
"""What `umwelten mycel --database` or the environment says."""


@contextlib.contextmanager
def books(place: str | None, mode: Mode, *, creates: bool = False) -> Iterator[Connection]:
    with (
        contextlib.closing(open_store(place or chosen["place"], creates=creates)) as database,
        database.transaction(mode) as tx,
    ):
        yield tx


def micros(given: str, what: str, *, may_be_negative: bool = False) -> int:
    """Whole micro-dollars, or dollars with their sign or `usd`."""
    text = given.strip().lower().replace("_", "")
    if found := re.fullmatch(
        r"(-?)(?:\$(\d{1,10}(?:\.\d{1,6})?)|(\d{1,10}(?:\.\d{1,6})?) ?usd|(\d{1,16}))", text, re.ASCII
    ):
        amount = int(found[4] or Decimal(found[2] or found[3]) * MILLION)
        if amount <= MOST_MICROS and (may_be_negative or not found[1]):
            return -amount if found[1] else amount
    raise checks.UsageError(
        f'{what} is whole micro-dollars such as 5000000, or dollars such as 5usd, not "{one_line(given, 40)}"'
    )


def period_of(since: str | None, until: str | None, month: str | None) -> Period:
    if month:
        if since or until:
            raise checks.UsageError("Give either --month, or --since and --until")
        try:
            first = date.fromisoformat(f"{month.strip()}-01")
        except ValueError:
            raise checks.UsageError(f'--month takes a month such as 2026-01, not "{one_line(month, 40)}"') from None
        since, until = str(first), str(first.replace(day=calendar.monthrange(first.year, first.month)[1]))
    return Period(*checks.period_from(since, until, UTC))


def show(rows: Sequence[dict[str, Any]], as_json: bool, cells: dict[str, Any], nothing: str) -> None:
    """`cells` has for each column its title, and the function of a row that gives its text."""
    from umwelten.cli.tables import print_table

    if as_json:
        return common.print_json(rows)
    table = [[str(text(row)) for text in cells.values()] for row in rows]
    figures = [
        place for place in range(len(cells)) if all(re.fullmatch(r"-?\$?[\d,.]*|-", row[place]) for row in table)
    ]
    return print_table(list(cells), table, figures=figures) if rows else common.report(nothing)


def show_key(key: str, whose: str) -> None:
    print(key)
    common.report(f"That is the key of {whose}. It is not shown again.")
