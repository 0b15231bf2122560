"""`umwelten supplier`."""

import asyncio
import contextlib
import functools
import inspect
import json
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.cli import common
from umwelten.cli.tables import print_table
from umwelten.core.models.providers import Provider
from umwelten.infra import ollama
from umwelten.infra.errors import ConfigError, InputError, ServiceError
from umwelten.infra.files import saving, write_atomically
from umwelten.infra.processes import stop_signal
from umwelten.infra.routes import is_loopback
from umwelten.supplier.agent import Agent
from umwelten.supplier.dialling import Mycel
from umwelten.supplier.headroom import checked_levels
from umwelten.supplier.managed import gguf_weights
from umwelten.supplier.runtimes import Backend, runtimes_for
from umwelten.supplier.service import service_file
from umwelten.supplier.state import Finding, Folder, Options
from umwelten.supplier.stock import Stock, open_stock

commands = common.command_group()
supplier = common.command_group("Offer this machine's models to a Mycel. `serve` does all of it.")
commands.add_typer(supplier, name="supplier")

MycelUrl = Annotated[
    str | None, typer.Option("--mycel", envvar="MYCEL_URL", metavar="URL", help="[default: the last one]")
]
Credential = Annotated[
    str | None,
    typer.Option(envvar="SUPPLIER_CREDENTIAL", metavar="KEY", help="From `mycel supplier register`. It is kept."),
]
Guarantees = Annotated[str | None, typer.Option(metavar="LIST", help="[default: all that the operator has granted]")]
_given: dict[str, str | None] = {}


def _finding(
    provider: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Look only at these runtimes, such as ollama.")
    ] = None,
    runtime: Annotated[str | None, typer.Option(metavar="URL", help="Or at this OpenAI-compatible server.")] = None,
    runtime_key: Annotated[str | None, typer.Option(metavar="KEY", help="Its key.")] = None,
    model: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Only these of the models that are found.")
    ] = None,
    mode: Annotated[str | None, typer.Option(metavar="managed|adapted", help="[default: whichever there are]")] = None,
    serve: Annotated[
        list[str] | None, typer.Option(metavar="LIST", help="Models or GGUF files for the managed runtime.")
    ] = None,
    ctx_size: Annotated[int | None, typer.Option(min=256, metavar="N", help="Its context. [default: 32768]")] = None,
    quant: Annotated[str | None, typer.Option(metavar="NAME", help="Only its models of this quantization.")] = None,
    parallel: Annotated[int | None, typer.Option(min=2, metavar="N", help="Its slots. [default: 4]")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="Its port on loopback. [default: 7439]")] = None,
    binary: Annotated[str | None, typer.Option(metavar="FILE", help="Its program, an Ollama.")] = None,
    config: Annotated[Path | None, typer.Option(hidden=True)] = None,
    concurrency: Annotated[
        str | None, typer.Option(metavar="LIST", help="Where Headroom is sampled. [default: 1,4]")
    ] = None,
    no_headroom: Annotated[bool, typer.Option("--no-headroom", help="Measure no speeds.")] = False,
) -> dict[str, Any]:
    """The options that say what is to be offered, as far as they were given."""
    if config:
        raise InputError("--config is llama-swap's; run that yourself, and offer its models with --provider llamaswap")
    if mode not in (None, "managed", "adapted"):
        raise InputError("--mode takes managed or adapted")
    levels = concurrency and checked_levels([int(it) if it.isdecimal() else 0 for it in common.listed(concurrency)])
    lists = {"providers": provider, "models": model, "serve": serve}
    found = {name: common.listed(*given) for name, given in lists.items() if given}
    plain: dict[str, Any] = {
        "runtime": runtime,
        "runtime_key": runtime_key,
        "mode": mode,
        "ctx_size": ctx_size,
        "quant": quant,
    }
    plain |= {
        "parallel": parallel,
        "port": port,
        "binary": binary,
        "concurrency": levels,
        "headroom": False if no_headroom else None,
    }
    return found | {name: value for name, value in plain.items() if value is not None}


def _with_finding(command: Callable[..., None]) -> Callable[..., None]:
    """The command gets those options too, as its first argument."""
    shared, own = inspect.signature(_finding).parameters, list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def run(**given: Any) -> None:
        command(_finding(**{name: given.pop(name) for name in shared}), **given)

    run.__signature__ = inspect.Signature([*own, *shared.values()])  # type: ignore[attr-defined]
    run.__annotations__ = command.__annotations__ | _finding.__annotations__
    return run


@supplier.callback()
def group(mycel: MycelUrl = None, credential: Credential = None) -> None:
    _given.update(mycel=mycel, credential=credential)


@supplier.command()
@_with_finding
def serve(
    found: dict[str, Any],
    mycel: MycelUrl = None,
    credential: Credential = None,
    guarantees: Guarantees = None,
    reprobe_interval: Annotated[float | None, typer.Option(min=0.0001, metavar="HOURS", help="[default: 24]")] = None,
    health_interval: Annotated[float | None, typer.Option(min=0.05, metavar="SECONDS", help="[default: 30]")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="With the last options, and what was probed then.")] = False,
) -> None:
    """Discover, probe, dial in and keep serving, until stopped."""
    intervals = {"reprobe_hours": reprobe_interval, "health_seconds": health_interval}
    _serve(
        found | {name: it for name, it in intervals.items() if it}, mycel, credential, guarantees, resume, not resume
    )


@supplier.command()
@_with_finding
def dial(
    found: dict[str, Any],
    mycel: MycelUrl = None,
    credential: Credential = None,
    guarantees: Guarantees = None,
    no_probe: Annotated[
        bool, typer.Option("--no-probe", help="Offer what was never probed for chat and streaming.")
    ] = False,
) -> None:
    """Like serve, but a model is probed only if it has changed or a day has passed."""
    _serve(found | {"probes": not no_probe}, mycel, credential, guarantees, False, False)


@supplier.command()
@_with_finding
def probe(found: dict[str, Any], as_json: common.AsJson = False) -> None:
    """Find this machine's models, and try what each can do. Nothing is published."""
    stock = common.run_turns(_probed(found))
    _show({model: stock.state.findings[model] for model in stock.served}, as_json and stock.offers())
    raise typer.Exit(0 if stock.offers() else 1)


@supplier.command()
@_with_finding
def publish(
    found: dict[str, Any], mycel: MycelUrl = None, credential: Credential = None, guarantees: Guarantees = None
) -> None:
    """Probe, and replace the Supplier's Offers once. An agent's can be bought only while it is dialled in."""
    exchange = _mycel(mycel, credential)
    common.run_turns(_publish(exchange, None))
    offers = common.run_turns(_probed(found)).offers()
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
    claimed = {} if guarantees is None else {"guarantees": common.listed(guarantees)}
    name = common.run_turns(_publish(exchange, {"offers": offers} | claimed))
    common.report(f"Published {', '.join(it['model'] for it in offers)} as {name}.")


@supplier.command()
def withdraw(mycel: MycelUrl = None, credential: Credential = None) -> None:
    """Take back all Offers."""
    common.report(f"{common.run_turns(_publish(_mycel(mycel, credential), {'offers': []}))} offers nothing now.")
    if Folder().is_in_use():
        common.report("A Supplier is running here, and will publish again when its Offers change or it dials anew.")


@supplier.command()
def candidates(as_json: common.AsJson = False) -> None:
    """List the models of running runtimes, and the weights that --serve can take."""

    async def discover() -> list[tuple[str, str, str]]:
        async with Backend() as backend:
            return [
                (it.model, "adapted", it.runtime.url) for it in await backend.discover(runtimes_for(Options(), None))
            ]

    rows = [*asyncio.run(discover()), *((name, "managed", "installed") for name in ollama.installed())]
    rows += [(name, "managed", str(file)) for name, file in gguf_weights().items() if name not in ollama.installed()]
    if as_json:
        return print(json.dumps([dict(zip(("model", "mode", "where"), row, strict=True)) for row in rows], indent=2))
    return print_table(["MODEL", "MODE", "WHERE"], rows) if rows else common.report(_NOTHING)


@supplier.command()
def status(as_json: common.AsJson = False) -> None:
    """Show whether the Supplier runs and is connected, and what its probes found."""
    folder = Folder()
    state, is_running, url = folder.state(), folder.is_in_use(), folder.options().mycel_url
    state.is_connected &= is_running
    if as_json:
        return print(json.dumps({"isRunning": is_running, "mycelUrl": url} | state.model_dump(), indent=2))
    connected = f"Connected to {url} as {state.supplier_id}, offering {', '.join(state.offered) or 'nothing'}."
    print(connected if state.is_connected else "Running, and not connected." if is_running else "Not running.")
    return _show(state.findings, False) if state.findings else None


@supplier.command("install-service")
def install_service(
    mycel: MycelUrl = None,
    credential: Credential = None,
    kind: Annotated[str | None, typer.Option(metavar="systemd|launchd", help="[default: this system's]")] = None,
    user: Annotated[
        str | None, typer.Option(metavar="NAME", help="Make it the system's, running as this user.")
    ] = None,
    prints: Annotated[bool, typer.Option("--print", help="Only print the file.")] = False,
) -> None:
    """Write the file that keeps `serve --resume` running, with the options that `serve` last had."""
    folder, exchange = Folder(), _mycel(mycel, credential)
    made = service_file(kind or ("launchd" if sys.platform == "darwin" else "systemd"), folder.path, user)
    if prints:
        return print(made.text, end="")
    _keep(folder, folder.options(), exchange)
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
    folder, exchange = Folder(), _mycel(url, credential)
    found |= {} if guarantees is None else {"guarantees": common.listed(guarantees)}
    key = found.pop("runtime_key", None) or (
        folder.secret("runtime-key") if resumes and "runtime" not in found else None
    )
    options = (folder.options() if resumes else Options()).model_copy(update=found)

    async def work() -> None:
        with contextlib.suppress(ServiceError):  # it is dialled until it is there
            await _publish(exchange, None)
        async with open_stock(options, folder, key, common.report) as stock:
            _keep(folder, options, exchange)
            folder.save_secret("runtime-key", key or "")
            if not stock.served:
                common.report(f"{_nothing_in(stock)} This keeps looking.")
            await Agent(stock, exchange, common.report).run(stop_signal(), afresh=afresh)

    common.run_turns(work())


def _keep(folder: Folder, options: Options, exchange: Mycel) -> None:
    folder.save_options(options.model_copy(update={"mycel_url": exchange.url}))
    folder.save_secret("credential", exchange.credential)


def _mycel(url: str | None, credential: str | None) -> Mycel:
    """The kept credential goes only to the Mycel that it was kept for."""
    folder, given = Folder(), _given.get("mycel") if url == os.environ.get("MYCEL_URL") else url
    last = folder.options().mycel_url
    named = Provider("mycel", None, "--mycel").configured_url({"--mycel": given or last or "http://localhost:7438"})
    address = str(named).removesuffix("/v1")
    key = _given.get("credential") if credential == os.environ.get("SUPPLIER_CREDENTIAL") else credential
    key = (key or (folder.secret("credential") if last in (None, address) else "") or "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ConfigError(
            f"A Supplier needs its credential for {address}: give --credential, or set SUPPLIER_CREDENTIAL"
        )
    if address.startswith("http://") and not is_loopback(address):
        common.report(f"{address} is not https, so the credential and buyers' prompts can be read on the way.")
    return Mycel(address, key)


async def _publish(exchange: Mycel, body: dict[str, Any] | None) -> str | None:
    """Without a body, it only checks the credential. Gives the Supplier's id."""
    async with Backend() as backend:
        if body is None:
            await exchange.check(backend.session)
        return None if body is None else str((await exchange.publish(backend.session, body)).get("supplierId"))


async def _probed(found: dict[str, Any]) -> Stock:
    key = found.pop("runtime_key", None)
    async with open_stock(Options(**found), Folder(), key, common.report) as stock:
        if not stock.served:
            raise ServiceError(_nothing_in(stock))
        for each in stock.served.values():
            await stock.examine(each, afresh=True)
    return stock


def _show(findings: dict[str, Finding], offers: object) -> None:
    if offers is not False:
        return print(json.dumps(offers, indent=2))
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
    return print_table(["MODEL", "CAPABILITIES", "TOKENS A SECOND", "UNDER LOAD"], rows)
