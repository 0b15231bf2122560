"""Which Mycel `umwelten supplier` speaks to, and with which credential."""

import os
from typing import Annotated, Any

import typer

from umwelten.cli import common
from umwelten.core.models.providers import Provider
from umwelten.infra.errors import ConfigError
from umwelten.infra.routes import is_loopback
from umwelten.supplier.dialling import Mycel
from umwelten.supplier.runtimes import Backend
from umwelten.supplier.state import Folder, Options

MycelUrl = Annotated[
    str | None,
    typer.Option("--mycel", envvar="MYCEL_URL", metavar="URL", help="The Mycel's address. [default: the last one]"),
]
Credential = Annotated[
    str | None,
    typer.Option(envvar="SUPPLIER_CREDENTIAL", metavar="KEY", help="From `mycel supplier register`. It is kept."),
]

chosen: dict[str, str | None] = {}
"""What the options before the command's name, or the environment, say."""


def keep(folder: Folder, options: Options, exchange: Mycel) -> None:
    folder.save_options(options.model_copy(update={"mycel_url": exchange.url}))
    folder.save_secret("credential", exchange.credential)


def mycel_at(url: str | None, credential: str | None) -> Mycel:
    """The kept credential goes only to the Mycel that it was kept for."""
    folder, given = Folder(), chosen.get("mycel") if url == os.environ.get("MYCEL_URL") else url
    last = folder.options().mycel_url
    named = Provider("mycel", None, "--mycel").configured_url({"--mycel": given or last or "http://localhost:7438"})
    address = str(named).removesuffix("/v1")
    key = chosen.get("credential") if credential == os.environ.get("SUPPLIER_CREDENTIAL") else credential
    key = (key or (folder.secret("credential") if last in (None, address) else "") or "").strip()
    if not (key and key.isascii() and key.isprintable()):
        raise ConfigError(
            f"A Supplier needs its credential for {address}: give --credential, or set SUPPLIER_CREDENTIAL"
        )
    if address.startswith("http://") and not is_loopback(address):
        common.report(f"{address} is not https, so the credential and buyers' prompts can be read on the way.")
    return Mycel(address, key)


async def send_offers(exchange: Mycel, body: dict[str, Any] | None) -> str | None:
    """Without a body, it only checks the credential. Gives the Supplier's id."""
    async with Backend() as backend:
        if body is None:
            await exchange.check(backend.session)
        return None if body is None else str((await exchange.publish(backend.session, body)).get("supplierId"))
