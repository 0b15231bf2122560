"""`umwelten mycel grant`, `balance`, `usage`, `statement`, `settle`, `request` and `audit`."""

import contextlib
import json
import sys
from dataclasses import asdict
from typing import Annotated, Any

import typer

from umwelten.channels.terminal.text import counted
from umwelten.cli import checks, common, flags
from umwelten.cli import mycel_common as shared
from umwelten.exchange import books, holds, ledger, parties
from umwelten.exchange.audit import audit as audited
from umwelten.exchange.prices import dollars
from umwelten.exchange.store import lock_books
from umwelten.exchange.tables import APPLICATIONS, CLIENTS, ENTRIES, SUPPLIERS
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.files import saving
from umwelten.infra.spreadsheets import csv_line

commands = common.command_group()

Owner = Annotated[str, typer.Argument(metavar="OWNER", help="A Client, or with a flag an Application.")]
IsApplication = Annotated[bool, typer.Option("--application", help="The owner is an Application.")]
User = Annotated[
    str | None, typer.Option("--user", "--end-user", metavar="SUBJECT", help="An End User of the Application OWNER.")
]
Only = Annotated[str | None, typer.Option(metavar="NAME", help="Only this one's.")]


@commands.command(context_settings={"ignore_unknown_options": True})
def grant(
    owner: Owner,
    amount: Annotated[
        str, typer.Argument(metavar="AMOUNT", help="Such as 5000000 or 5usd. Below 0 takes credit back.")
    ],
    is_application: IsApplication = False,
    user: User = None,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="A note for the statement.")] = None,
    reference: shared.Reference = None,
    place: shared.Place = None,
) -> None:
    """Give credit. An End User's comes out of the Client's Balance, and from then on is all that they can spend."""
    micros = shared.micros(amount, "An amount", may_be_negative=True)
    with shared.books(place, "write") as tx:
        source, target = parties.accounts_for(tx, owner, is_application, user)
        is_new = ledger.move(tx, "grant", source, target, micros, _note(reason) or "", _note(reference))
        left = ledger.balance(tx, target)
    common.report(
        f"{f'Granted {dollars(micros)}' if is_new else 'That was granted before'}. {target} has {dollars(left)}."
    )
    if 0 < micros < 10_000 and amount.strip().isdecimal():
        common.report(f"A bare number is micro-dollars. For dollars, write {micros}usd.")


@commands.command()
def balance(
    owner: Owner,
    is_application: IsApplication = False,
    user: User = None,
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """Show a Balance, what is held of it, and what can be spent."""
    with shared.books(place, "read") as tx:
        account = parties.accounts_for(tx, owner, is_application, user)[1]
        if is_application or user:
            named, account = (
                account,
                ledger.payer_of(tx, parties.get(tx, APPLICATIONS, owner).client_id, owner, (user or "").strip()),
            )
            if account != named:
                common.report(f"{named} has had no grant, so {account} pays.")
        reads = {
            "balance": ledger.balance,
            "held": ledger.held,
            "credit_limit": ledger.credit_limit,
            "available": ledger.available,
        }
        found = {name: read(tx, account) for name, read in reads.items()}
    more = "".join(f", {name.replace('_', ' ')} {dollars(it)}" for name, it in found.items() if name != "balance")
    is_simple = found["available"] == found["balance"] and not found["held"]
    plain = f"{account}: {dollars(found['balance'])} ({found['balance']} micro-dollars){'' if is_simple else more}"
    print(json.dumps({"account": account, **found}, indent=2) if as_json else plain)


@commands.command()
def usage(
    by: Annotated[
        str,
        typer.Option(
            metavar="LIST",
            help=f"Add up by these, with commas: {', '.join(books.HEADINGS)}.",
            autocompletion=lambda: list(books.HEADINGS),
        ),
    ] = "application,model",
    client: Only = None,
    application: Only = None,
    user: Annotated[
        str | None, typer.Option("--user", "--end-user", metavar="SUBJECT", help="Only this one's.")
    ] = None,
    model: Annotated[str | None, typer.Option("--model", "-m", metavar="NAME", help="Only this one's.")] = None,
    supplier: Only = None,
    since: flags.Since = None,
    until: flags.Until = None,
    month: shared.Month = None,
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """Add up requests, tokens, Charges and Costs. Days are UTC's."""
    headings, period = checks.headings_from(by, books.HEADINGS), shared.period_of(since, until, month)
    only = {"client": client, "application": application, "user": user}
    with shared.books(place, "read") as tx:
        for table, name in ((CLIENTS, client), (APPLICATIONS, application), (SUPPLIERS, supplier)):
            if name:
                parties.get(tx, table, name)
        rows = books.usage(tx, headings, period, **only, model=model, supplier=supplier)
    cells: dict[str, Any] = {name.upper(): lambda row, name=name: row[name] for name in headings}
    counts = {"REQUESTS": "requests", "TOKENS IN": "prompt_tokens", "TOKENS OUT": "completion_tokens"}
    cells |= {title: lambda row, name=name: f"{row[name]:,}" for title, name in counts.items()}
    cells |= {name.upper(): lambda row, name=name: dollars(row[name]) for name in ("charge", "cost")}
    shared.show(rows, as_json, cells, "Nothing was bought.")


@commands.command()
def statement(
    owner: Annotated[str, typer.Argument(metavar="OWNER", help="A Client, with its Applications and End Users.")],
    is_application: IsApplication = False,
    user: User = None,
    is_supplier: Annotated[bool, typer.Option("--supplier", help="The owner is a Supplier.")] = False,
    since: flags.Since = None,
    until: flags.Until = None,
    month: shared.Month = None,
    output: flags.Output = None,
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """Write its entries as CSV, in micro-dollars. A buyer's names no Supplier, and a Supplier's no buyer or Charge.

    Days are UTC's.
    """
    period = shared.period_of(since, until, month)
    with shared.books(place, "read") as tx, contextlib.ExitStack() as stack:
        if is_supplier:
            accounts = ENTRIES.c.account == ledger.SUPPLIER + parties.get(tx, SUPPLIERS, owner).id
        elif is_application or user:
            accounts = ENTRIES.c.account == parties.accounts_for(tx, owner, is_application, user)[1]
        else:
            accounts = books.of_a_client(tx, parties.get(tx, CLIENTS, owner).id)
        file = sys.stdout
        if output:
            stack.enter_context(saving(output))
            file = stack.enter_context(output.open("w", encoding="utf-8" if as_json else "utf-8-sig", newline=""))
        entries = books.statement(tx, accounts, period)
        if as_json:  # entry by entry, for there may be millions
            file.write("[")
            file.writelines(f"{',' * bool(place)}\n  {json.dumps(each)}" for place, each in enumerate(entries))
            file.write("\n]\n")
        else:
            file.write(csv_line(books.STATEMENT))
            file.writelines(csv_line(each.values()) for each in entries)


@commands.command()
def settle(
    supplier: Annotated[
        str | None, typer.Argument(metavar="SUPPLIER", help="The one that was paid. [default: only list what is owed]")
    ] = None,
    amount: Annotated[
        str | None, typer.Option("--amount", metavar="AMOUNT", help="What was paid. [default: all that it is owed]")
    ] = None,
    reference: shared.Reference = None,
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """Record that a Supplier has been paid. No money is sent."""
    with shared.books(place, "write") as tx:
        lock_books(tx)
        names = (
            [parties.get(tx, SUPPLIERS, supplier).id] if supplier else [it.id for it in parties.all_of(tx, SUPPLIERS)]
        )
        account, paid, reference = ledger.SUPPLIER + str(supplier), 0, _note(reference)
        if supplier and (amount or not ledger.earlier(tx, "payout", account, ledger.CASH, reference)):
            paid = shared.micros(amount, "An amount") if amount else ledger.balance(tx, account)
            paid *= bool(amount or paid) and ledger.move(tx, "payout", account, ledger.CASH, paid, "", reference)
        rows = [{"supplier": it, "paid": paid, "owed": ledger.balance(tx, ledger.SUPPLIER + it)} for it in names]
    cells: dict[str, Any] = {
        name.upper(): lambda row, name=name: dollars(row[name]) for name in ("paid", "owed")[not supplier :]
    }
    shared.show(rows, as_json, {"SUPPLIER": lambda row: row["supplier"], **cells}, "There is no Supplier.")


@commands.command()
def request(
    request_id: Annotated[str, typer.Argument(metavar="ID", help="An X-Request-Id.")],
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print a request's record, with each Offer's score and any that failed. It is JSON with or without the flag."""
    with shared.books(place, "read") as tx:
        found = holds.request(tx, one_line(request_id.removeprefix("chatcmpl-"), 100))
    if found is None:
        raise InputError(
            f'There is no request "{one_line(request_id, 60)}"; one that was refused at once has no record'
        )
    common.print_json(found._asdict())


@commands.command()
def audit(place: shared.Place = None, as_json: flags.AsJson = False) -> None:
    """Work the books out again from their first entry. Exits with 1 if they do not balance."""
    with shared.books(place, "read") as tx:
        found = audited(tx)
    if as_json:
        common.print_json({"is_clean": found.is_clean, **asdict(found)})
    else:
        for check, faults in found.faults.items():
            print(f"{'FAILED' if faults else 'ok':6}  {check}", *(f"        {each}" for each in faults), sep="\n")
        print("", *(f"{dollars(total):>16}  {kind}" for kind, total in found.totals.items()), sep="\n")
        counts = f"{found.entries:,} entries, {counted(found.requests, 'request')}, {counted(found.holds, 'hold')}"
        print(f"\nThe books {'balance' if found.is_clean else 'do not balance'}: {counts}.")
    raise typer.Exit(0 if found.is_clean else 1)


def _note(text: str | None) -> str | None:
    return text and parties.checked_name("A reason or a reference", text)
