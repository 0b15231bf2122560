"""`umwelten mycel offers` and `price`."""

import time
from dataclasses import asdict
from typing import Annotated, Any

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import mycel_common as shared
from umwelten.exchange import offers, parties, selection
from umwelten.exchange.prices import Prices, dollars
from umwelten.exchange.refusals import Refused
from umwelten.exchange.tables import SUPPLIERS
from umwelten.infra.errors import InputError, ServiceError

commands = common.command_group()
group = common.command_group("What Suppliers offer.")
commands.add_typer(group, name="offers")

Supplier = Annotated[str, typer.Argument(metavar="SUPPLIER", help="The Supplier's id.")]
Model = Annotated[str, typer.Argument(metavar="MODEL", help="The model, as it is offered.")]
Rate = Annotated[str | None, typer.Option(metavar="AMOUNT", help="The price of a million tokens.")]
# At this, the longest request still fits in the books.
MOST_RATE = 10**12


@group.command()
def sync(
    supplier: Supplier,
    models: Annotated[str, typer.Option("--models", "-m", metavar="LIST", help="All that it is to offer.")],
    capabilities: Annotated[
        str, typer.Option(metavar="LIST", help=f"What they can do, with commas: {', '.join(offers.CAPABILITIES)}.")
    ] = "chat,streaming",
    managed: Annotated[bool, typer.Option("--managed", help="Its runtime is under its own control.")] = False,
    context: Annotated[
        int | None, typer.Option("--ctx-size", "--context", min=1, metavar="N", help="Their window, in tokens.")
    ] = None,
    quantization: Annotated[
        str | None,
        typer.Option("--quantization", "--quant", metavar="NAME", help="Their quantization, such as Q4_K_M."),
    ] = None,
    watch: Annotated[
        float | None, typer.Option(min=0.001, max=14, metavar="MINUTES", help="Do so again and again.")
    ] = None,
    place: shared.Place = None,
) -> None:
    """Declare a vendor's Offers, in place of those that it has. They go stale after 15 minutes."""
    stated = {"capabilities": checks.listed(capabilities), "contextTokens": context, "quantization": quantization}
    listed = [
        {"model": it, "servingMode": "managed" if managed else "adapted", **stated} for it in checks.listed(models)
    ]

    def declare() -> None:
        with shared.books(place, "write") as tx:
            if (found := parties.get(tx, SUPPLIERS, supplier)).kind == "agent":
                raise InputError(
                    f"{supplier} is an agent, and publishes its own Offers; `offers disable` takes one out"
                )
            offers.publish(tx, supplier, {"offers": listed, "guarantees": found.claimed})

    declare()
    lasting = f"again every {watch:g} minutes" if watch else "for 15 minutes; --watch keeps them fresh"
    common.report(f"{supplier} offers {', '.join(checks.listed(models)) or 'nothing'}, {lasting}.")
    while watch:
        time.sleep(watch * 60)
        try:
            declare()
        except (ServiceError, Refused) as error:
            common.report(f"{error}. This keeps trying.")


@group.command("list")
def list_offers(place: shared.Place = None, as_json: flags.AsJson = False) -> None:
    """List the Offers with their prices, and what keeps any from being bought."""
    with shared.books(place, "read") as tx:
        found = offers.listed(tx)
        latest = {it.supplier.id: parties.connections(tx, it.supplier.id, 1) for it in found}
    connected = {name for name, events in latest.items() if events and events[0].event == "connected"}
    rows = [
        {"supplier": it.supplier.id, **it.offer.model_dump(exclude_none=True), "guarantees": sorted(it.guarantees)}
        | {"prices": it.prices and asdict(it.prices)}
        | {
            "state": selection.obstacle_to(it, selection.Needs(), connected) or "on offer"
            if it.supplier.enabled
            else "supplier-disabled"
        }
        for it in found
    ]
    cells: dict[str, Any] = {name.upper(): lambda row, name=name: row[name] for name in ("model", "supplier", "state")}
    for tier in ("wholesale", "retail"):
        cells[f"{tier.upper()} IN, OUT"] = lambda row, tier=tier: _pair(row["prices"], tier)
    shared.show(
        rows, as_json, cells | {"CAPABILITIES": lambda row: ", ".join(row["capabilities"])}, "There is no Offer."
    )


@group.command()
def disable(supplier: Supplier, model: Model, place: shared.Place = None) -> None:
    """Keep an Offer from being bought, however often it is published again."""
    _set(place, supplier, model, "is disabled", enabled=False)


@group.command()
def enable(supplier: Supplier, model: Model, place: shared.Place = None) -> None:
    """Undo disable."""
    _set(place, supplier, model, "is enabled", enabled=True)


@commands.command()
def price(
    supplier: Annotated[str | None, typer.Argument(metavar="SUPPLIER", help="The Supplier's id.")] = None,
    model: Annotated[str | None, typer.Argument(metavar="MODEL", help="The model, as it is offered.")] = None,
    wholesale_prompt: Rate = None,
    wholesale_completion: Rate = None,
    retail_prompt: Rate = None,
    retail_completion: Rate = None,
    tier: Annotated[
        str | None, typer.Option(metavar="managed|adapted", help="For all such Offers without prices.")
    ] = None,
    none: Annotated[
        bool, typer.Option("--none", help="Take the prices away. A tier without any sells nothing.")
    ] = False,
    place: shared.Place = None,
) -> None:
    """Set all four prices of an Offer, or of a tier. They hold from the next request on."""
    given = wholesale_prompt, wholesale_completion, retail_prompt, retail_completion
    if (tier not in offers.TIERS or supplier) if tier else not model:
        raise checks.UsageError("Name a Supplier and a model, or else --tier managed or --tier adapted")
    if given.count(None) != 4 * none:
        raise checks.UsageError(
            "Give --wholesale-prompt, --wholesale-completion, --retail-prompt and --retail-completion, or --none"
        )
    rates = [shared.micros(each, "A price") for each in given if each is not None]
    if max(rates, default=0) > MOST_RATE:
        raise checks.UsageError(f"A price is at most {dollars(MOST_RATE)} for a million tokens")
    prices = None if none else Prices(*rates)
    told = (
        f"is bought at {_pair(asdict(prices), 'wholesale')} and sold at {_pair(asdict(prices), 'retail')}"
        if prices
        else "has no prices of its own"
    )
    _set(place, offers.ANY if tier else str(supplier), str(tier or model), told, prices=prices)
    if prices and (
        prices.retail_prompt < prices.wholesale_prompt or prices.retail_completion < prices.wholesale_completion
    ):
        common.report("That sells below what it costs.")


def _set(place: str | None, supplier: str, model: str, told: str, **values: Any) -> None:
    with shared.books(place, "write") as tx:
        is_offered = offers.set_terms(tx, supplier, model, **values)
    later = "" if is_offered or supplier == offers.ANY else " It offers no such model now; this holds for when it does."
    common.report(f"{f'The tier {model}' if supplier == offers.ANY else f'{model} of {supplier}'} {told}.{later}")


def _pair(prices: dict[str, int] | None, tier: str) -> str:
    return f"{dollars(prices[f'{tier}_prompt'])} / {dollars(prices[f'{tier}_completion'])}" if prices else "none"
