"""`umwelten supplier`."""

import asyncio
import contextlib
import sys
from typing import Annotated, Any

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli.option_groups import with_groups
from umwelten.cli.supplier_mycel import Credential, MycelUrl, chosen, keep, mycel_at, send_offers
from umwelten.cli.supplier_wishes import Wishes
from umwelten.cli.tables import print_table
from umwelten.infra import ollama
from umwelten.infra.errors import ServiceError
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.processes import stop_signal
from umwelten.supplier.agent import Agent
from umwelten.supplier.managed import gguf_weights
from umwelten.supplier.runtimes import Backend, runtimes_for
from umwelten.supplier.service import service_file
from umwelten.supplier.state import Finding, Folder, Options
from umwelten.supplier.stock import Stock, open_stock

commands = common.command_group()
supplier = common.command_group("Offer this machine's models to a Mycel. `serve` does all of it.")
commands.add_typer(supplier, name="supplier")

Guarantees = Annotated[
    str | None,
    typer.Option(metavar="LIST", help="The Guarantees that it claims. [default: all that the operator has granted]"),
]


@supplier.callback()
def group(mycel: MycelUrl = None, credential: Credential = None) -> None:
    chosen.update(mycel=mycel, credential=credential)


@supplier.command()
@with_groups
def serve(
    wishes: Wishes,
    mycel: MycelUrl = None,
    credential: Credential = None,
    guarantees: Guarantees = None,
    reprobe_interval: Annotated[
        float | None,
        typer.Option(min=0.0001, metavar="HOURS", help="How often the models are probed again. [default: 24]"),
    ] = None,
    health_interval: Annotated[
        float | None,
        typer.Option(min=0.05, metavar="SECONDS", help="How often the runtimes are checked. [default: 30]"),
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="With the last options, and what was probed then.")] = False,
) -> None:
    """Discover, probe, dial in and keep serving, until stopped."""
    intervals = {"reprobe_hours": reprobe_interval, "health_seconds": health_interval}
    _serve(
        wishes.given() | {name: it for name, it in intervals.items() if it},
        mycel,
        credential,
        guarantees,
        resume,
        not resume,
    )


@supplier.command()
@with_groups
def dial(
    wishes: Wishes,
    mycel: MycelUrl = None,
    credential: Credential = None,
    guarantees: Guarantees = None,
    no_probe: Annotated[
        bool, typer.Option("--no-probe", help="Offer what was never probed for chat and streaming.")
    ] = False,
) -> None:
    """Like serve, but a model is probed only if it has changed or a day has passed."""
    _serve(wishes.given() | {"probes": not no_probe}, mycel, credential, guarantees, False, False)


@supplier.command()
@with_groups
def probe(wishes: Wishes, as_json: flags.AsJson = False) -> None:
    """Find this machine's models, and try what each can do. Nothing is published."""
    stock = common.run_turns(_probed(wishes))
    common.print_json(stock.offers()) if as_json else _show({it: stock.state.findings[it] for it in stock.served})
    raise typer.Exit(0 if stock.offers() else 1)


@supplier.command()
@with_groups
def publish(
    wishes: Wishes, mycel: MycelUrl = None, credential: Credential = None, guarantees: Guarantees = None
) -> None:
    """Probe, and replace the Supplier's Offers once. An agent's can be bought only while it is dialled in."""
    exchange = mycel_at(mycel, credential)
    common.run_turns(send_offers(exchange, None))
    offers = common.run_turns(_probed(wishes)).offers()
    for each in offers:
        if (
            each["servingMode"] == "managed"
            and (how := each.get("headroomMeta", {}).get("saturation", "batches")) != "batches"
        ):
            raise ServiceError(
                f"{each['model']} does not batch ({how}), as a managed Offer has to; `serve` offers it as it is"
            )
    if not offers:
        raise ServiceError("No model has passed its probes, so the Offers stay as they were")
    claimed = {} if guarantees is None else {"guarantees": checks.listed(guarantees)}
    name = common.run_turns(send_offers(exchange, {"offers": offers} | claimed))
    common.report(f"Published {', '.join(it['model'] for it in offers)} as {name}.")


@supplier.command()
def withdraw(mycel: MycelUrl = None, credential: Credential = None) -> None:
    """Take back all Offers."""
    common.report(f"{common.run_turns(send_offers(mycel_at(mycel, credential), {'offers': []}))} offers nothing now.")
    if Folder().is_in_use():
        common.report("A Supplier is running here, and will publish again when its Offers change or it dials anew.")


@supplier.command()
def candidates(as_json: flags.AsJson = False) -> None:
    """List the models of running runtimes, and the weights that --serve can take."""

    async def discover() -> list[tuple[str, str, str]]:
        async with Backend() as backend:
            return [
                (it.model, "adapted", it.runtime.url) for it in await backend.discover(runtimes_for(Options(), None))
            ]

    rows = [*asyncio.run(discover()), *((name, "managed", "installed") for name in ollama.installed())]
    rows += [(name, "managed", str(file)) for name, file in gguf_weights().items() if name not in ollama.installed()]
    if as_json:
        return common.print_json([dict(zip(("model", "mode", "where"), row, strict=True)) for row in rows])
    return print_table(["MODEL", "MODE", "WHERE"], rows) if rows else common.report(_NOTHING)


@supplier.command()
def status(as_json: flags.AsJson = False) -> None:
    """Show whether the Supplier runs and is connected, and what its probes found."""
    folder = Folder()
    state, is_running, url = folder.state(), folder.is_in_use(), folder.options().mycel_url
    state.is_connected &= is_running
    if as_json:
        return common.print_json({"is_running": is_running, "mycel_url": url} | state.model_dump(by_alias=False))
    connected = f"Connected to {url} as {state.supplier_id}, offering {', '.join(state.offered) or 'nothing'}."
    print(connected if state.is_connected else "Running, and not connected." if is_running else "Not running.")
    return _show(state.findings) if state.findings else None


@supplier.command("install-service")
def install_service(
    mycel: MycelUrl = None,
    credential: Credential = None,
    kind: Annotated[
        str | None, typer.Option(metavar="systemd|launchd", help="The service manager. [default: this system's]")
    ] = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make it the system's, running as this user.")
    ] = None,
    prints: Annotated[bool, typer.Option("--print", "--dry-run", help="Only print the file.")] = False,
) -> None:
    """Write the file that keeps `serve --resume` running, with the options that `serve` last had."""
    checks.check_choice("--kind", kind or None, ("systemd", "launchd"))
    folder, exchange = Folder(), mycel_at(mycel, credential)
    made = service_file(kind or ("launchd" if sys.platform == "darwin" else "systemd"), folder.path, user)
    if prints:
        return print(made.text, end="")
    keep(folder, folder.options(), exchange)
    with saving(made.path):
        write_atomically(made.path, made.text)
    return common.report(f"Wrote {made.path}. To start it: {made.command}")


_NOTHING = "No model was found. Start a runtime such as Ollama, or name a model to download with --serve."


def _nothing_in(stock: Stock) -> str:
    options = stock.options
    if not (options.runtime or options.providers or options.models):
        return _NOTHING
    named = f" named {' or '.join(options.models)}" * bool(options.models)
    places = ", ".join(f"{it.url}/models" for it in stock.runtimes) or "the managed runtime"
    return f"No model{named} is listed at {places}."


def _serve(
    found: dict[str, Any], url: str | None, credential: str | None, guarantees: str | None, resumes: bool, afresh: bool
) -> None:
    folder, exchange = Folder(), mycel_at(url, credential)
    found |= {} if guarantees is None else {"guarantees": checks.listed(guarantees)}
    key = found.pop("runtime_key", None) or (
        folder.secret("runtime-key") if resumes and "runtime" not in found else None
    )
    options = (folder.options() if resumes else Options()).model_copy(update=found)

    async def work() -> None:
        with contextlib.suppress(ServiceError):  # it is dialled until it is there
            await send_offers(exchange, None)
        async with open_stock(options, folder, key, common.report) as stock:
            keep(folder, options, exchange)
            folder.save_secret("runtime-key", key or "")
            if not stock.served:
                common.report(f"{_nothing_in(stock)} This keeps looking.")
            await Agent(stock, exchange, common.report).run(stop_signal(), afresh=afresh)

    common.run_turns(work())


async def _probed(wishes: Wishes) -> Stock:
    found = wishes.given()
    key = found.pop("runtime_key", None)
    async with open_stock(Options(**found), Folder(), key, common.report) as stock:
        if not stock.served:
            raise ServiceError(_nothing_in(stock))
        for each in stock.served.values():
            await stock.examine(each, afresh=True)
    return stock


def _show(findings: dict[str, Finding]) -> None:
    rows = [
        [
            model,
            ", ".join(it.capabilities) or f"none: {it.failures.get('chat')}",
            " and ".join(f"{each['tokensPerSecond']:g} with {each['concurrency']}" for each in it.headroom or ())
            or "-",
            str((it.headroom_meta or {}).get("saturation", "-")),
        ]
        for model, it in findings.items()
    ]
    print_table(["MODEL", "CAPABILITIES", "TOKENS A SECOND", "UNDER LOAD"], rows)
