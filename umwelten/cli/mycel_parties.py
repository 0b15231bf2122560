"""`umwelten mycel client`, `application` and `supplier`."""

from typing import Annotated, Any

import typer
from sqlalchemy import Table

from umwelten.cli import checks, common, flags
from umwelten.cli import mycel_common as shared
from umwelten.exchange import ledger, parties
from umwelten.exchange.books import moment
from umwelten.exchange.prices import dollars
from umwelten.exchange.tables import APPLICATIONS, CLIENTS, SUPPLIERS

commands = common.command_group()
clients = common.command_group("The organisations that are invoiced.")
applications = common.command_group("A Client's products, which buy.")
suppliers = common.command_group("The vendors and the machines that sell.")

Name = Annotated[str | None, typer.Option("--name", "--display-name", metavar="TEXT", help="What it is called.")]
CreditLimit = Annotated[str | None, typer.Option(metavar="AMOUNT", help="How far below 0 its Balance may go.")]
Required = Annotated[
    str | None, typer.Option("--guarantees", metavar="LIST", help="The Guarantees that every Offer it uses must have.")
]
Granted = Annotated[
    str | None,
    typer.Option("--guarantees", metavar="LIST", help="The Guarantees that you vouch for, such as on-premise."),
]
Models = Annotated[str | None, typer.Option("--models", "-m", metavar="LIST", help="The only models that it may use.")]
JwksUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="It signs tokens with these keys, and gets none of ours.")
]
BaseUrl = Annotated[str | None, typer.Option(metavar="URL", help="A vendor's address, up to /v1.")]
CredentialEnv = Annotated[
    str | None, typer.Option(metavar="NAME", help="The variable of `mycel serve` with a vendor's key.")
]


@clients.command("create")
def create_client(
    name_id: shared.Id, name: Name = None, credit_limit: CreditLimit = None, place: shared.Place = None
) -> None:
    """Add a Client."""
    limit = shared.micros(credit_limit or "0", "A Credit Limit")
    with shared.books(place, "write", creates=True) as tx:
        parties.create_client(tx, name_id, name, limit)
    common.report(f"Created the Client {name_id}.")


@clients.command("limit", hidden=True)
@clients.command("set")
def set_client(
    name_id: shared.Id,
    name: Name = None,
    credit_limit: CreditLimit = None,
    max_concurrent: shared.Cap = None,
    place: shared.Place = None,
) -> None:
    """Change its name or its limits."""
    limit = None if credit_limit is None else shared.micros(credit_limit, "A Credit Limit")
    _change(
        place,
        CLIENTS,
        name_id,
        name=name and parties.checked_name("A name", name),
        credit_limit=limit,
        max_concurrent=max_concurrent,
    )


@applications.command("create")
def create_application(
    name_id: shared.Id,
    client: Annotated[str, typer.Option(metavar="ID", help="The Client whose it is.")],
    jwks_url: JwksUrl = None,
    guarantees: Required = None,
    models: Models = None,
    place: shared.Place = None,
) -> None:
    """Add an Application, and print its key."""
    with shared.books(place, "write") as tx:
        key = parties.create_application(tx, name_id, client, jwks_url, _names(guarantees) or [], _names(models) or [])
    shared.show_key(key, f"the Application {name_id}") if key else common.report(
        f"Created {name_id}, the `iss` of its tokens."
    )


@applications.command("limit", hidden=True)
@applications.command("set")
def set_application(
    name_id: shared.Id,
    jwks_url: JwksUrl = None,
    guarantees: Required = None,
    models: Models = None,
    max_concurrent: shared.Cap = None,
    max_concurrent_per_user: shared.Cap = None,
    place: shared.Place = None,
) -> None:
    """Change its requirements or its limits. An empty list takes one away."""
    caps = {"max_concurrent": max_concurrent, "max_concurrent_per_user": max_concurrent_per_user}
    keys = jwks_url and parties.checked_url("The JWKS", jwks_url, is_secure=True)
    _change(place, APPLICATIONS, name_id, jwks_url=keys, guarantees=_names(guarantees), models=_names(models), **caps)


@suppliers.command()
def register(
    name_id: shared.Id,
    kind: Annotated[
        str | None,
        typer.Option(
            metavar="vendor|agent", help="A vendor is called, and an agent dials in. [default: vendor if it has a URL]"
        ),
    ] = None,
    base_url: BaseUrl = None,
    credential_env: CredentialEnv = None,
    name: Name = None,
    guarantees: Granted = None,
    place: shared.Place = None,
) -> None:
    """Admit a Supplier, and print its credential."""
    checks.check_choice("--kind", kind or None, ("vendor", "agent"))
    kind = kind or ("vendor" if base_url else "agent")
    with shared.books(place, "write", creates=True) as tx:
        key = parties.register_supplier(tx, name_id, kind, name, base_url, credential_env, _names(guarantees) or [])
    shared.show_key(key, f"the Supplier {name_id}")


@suppliers.command("limit", hidden=True)
@suppliers.command("set")
def set_supplier(
    name_id: shared.Id,
    base_url: BaseUrl = None,
    credential_env: CredentialEnv = None,
    name: Name = None,
    guarantees: Granted = None,
    max_concurrent: shared.Cap = None,
    place: shared.Place = None,
) -> None:
    """Change where it is reached, its Guarantees or its limit."""
    url = None if base_url is None else parties.checked_url("The base URL", base_url)
    reach = {"base_url": url, "credential_env": parties.checked_variable(credential_env)}
    named = name and parties.checked_name("A name", name)
    _change(place, SUPPLIERS, name_id, name=named, granted=_names(guarantees), max_concurrent=max_concurrent, **reach)


@suppliers.command()
def connections(
    name_id: Annotated[str | None, typer.Argument(metavar="ID", help="Only this Supplier's.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=10**6, metavar="N", help="List at most this many.")] = 50,
    place: shared.Place = None,
    as_json: flags.AsJson = False,
) -> None:
    """List when agents have dialled in and dropped out, the latest first."""
    with shared.books(place, "read") as tx:
        found = parties.connections(tx, name_id, limit)
    rows = [{"time": moment(it.at), "supplier": it.supplier_id, "event": it.event, "reason": it.reason} for it in found]
    shared.show(
        rows,
        as_json,
        {name.upper(): _cell(name) for name in ("time", "supplier", "event", "reason")},
        "None has dialled in.",
    )


def _add_shared_commands(group: typer.Typer, table: Table, noun: str, prefix: str, columns: list[str]) -> None:
    @group.command("list", help=f"List the {noun}s, with their Balances.")
    def list_all(place: shared.Place = None, as_json: flags.AsJson = False) -> None:
        with shared.books(place, "read") as tx:
            rows = [it._asdict() | {"balance": ledger.balance(tx, prefix + it.id)} for it in parties.all_of(tx, table)]
        rows = [{name: value for name, value in row.items() if name != "key_hash"} for row in rows]
        cells = {
            name.replace("_", " ").upper(): _cell(name)
            for name in ("id", "enabled", "balance", *columns, "max_concurrent")
        }
        shared.show(rows, as_json, cells, f"There is no {noun}.")

    @group.command(help="Refuse its new requests. Those under way finish, and its Balance stays.")
    def disable(name_id: shared.Id, place: shared.Place = None) -> None:
        _change(place, table, name_id, enabled=False)

    @group.command(help="Undo disable.")
    def enable(name_id: shared.Id, place: shared.Place = None) -> None:
        _change(place, table, name_id, enabled=True)

    about = "Print a new key with which it can see its usage in the Shell." if table is CLIENTS else "Print a new key."

    @group.command("key" if table is CLIENTS else "rotate", help=f"{about} The old one stops working.")
    def rotate(name_id: shared.Id, place: shared.Place = None) -> None:
        with shared.books(place, "write") as tx:
            key = parties.rotate(tx, table, name_id)
        shared.show_key(key, f"the {noun} {name_id}")

    commands.add_typer(group, name=noun.lower())


def _change(place: str | None, table: Table, party_id: str, **values: Any) -> None:
    if not (given := {name: value for name, value in values.items() if value is not None}):
        raise checks.UsageError("Name something to change; --help lists what can be")
    with shared.books(place, "write") as tx:
        parties.change(tx, table, party_id, **given)
    common.report(
        f"{party_id} is {'changed' if 'enabled' not in given else 'enabled' if given['enabled'] else 'disabled'}."
    )


def _names(given: str | None) -> list[str] | None:
    return None if given is None else [parties.checked_name("A name in a list", each) for each in checks.listed(given)]


def _cell(name: str) -> Any:
    def text(row: dict[str, Any]) -> object:
        if isinstance(value := row[name], bool):
            return "yes" if value else "no"
        return (
            dollars(value)
            if name in ("balance", "credit_limit")
            else (", ".join(value) if isinstance(value, list) else value) or "-"
        )

    return text


_add_shared_commands(clients, CLIENTS, "Client", ledger.CLIENT, ["credit_limit", "name"])
_add_shared_commands(
    applications, APPLICATIONS, "Application", ledger.APPLICATION, ["client_id", "guarantees", "models"]
)
_add_shared_commands(suppliers, SUPPLIERS, "Supplier", ledger.SUPPLIER, ["kind", "granted", "base_url"])
