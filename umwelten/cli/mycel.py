"""`umwelten mycel`, and `mycel serve`."""

import contextlib
import os
import tempfile
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags, mycel_books, mycel_offers, mycel_parties
from umwelten.cli import mycel_common as shared
from umwelten.exchange.store import open_store

PORT = 7438

commands = common.command_group()
mycel = common.command_group("Run an exchange for model capacity, and keep its books. Amounts are in micro-dollars.")
commands.add_typer(mycel, name="mycel")


@mycel.callback()
def group(place: shared.Place = None) -> None:
    shared.chosen["place"] = place or os.environ.get("MYCEL_DATABASE_URL", "").strip() or None


@mycel.command()
def serve(
    host: flags.Host = "127.0.0.1",
    port: Annotated[int, flags.port_option()] = PORT,
    ephemeral: Annotated[
        bool, typer.Option("--ephemeral", help="Keep the books in a file that goes with the server.")
    ] = False,
    audience: Annotated[
        str, typer.Option(envvar="MYCEL_AUDIENCE", metavar="NAME", help="The `aud` of tokens.")
    ] = "mycel",
    stall_seconds: Annotated[
        float, typer.Option(min=0.1, metavar="N", help="A stream that is silent for so long has failed.")
    ] = 60,
    place: shared.Place = None,
) -> None:
    """Serve buyers and Suppliers, until stopped. SIGTERM lets open requests finish first."""
    from umwelten.api.common.running import bind
    from umwelten.api.exchange import app
    from umwelten.infra.processes import stop_signal
    from umwelten.infra.threads import run_on_our_loop

    if ephemeral and place:
        raise checks.UsageError("Give one of --ephemeral and --database")
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind(host, port))
        if ephemeral:
            place = f"{stack.enter_context(tempfile.TemporaryDirectory(prefix='mycel-'))}/mycel.db"
        database = stack.enter_context(contextlib.closing(open_store(place or shared.chosen["place"])))

        async def work() -> None:
            await app.serve(database, listener, audience, stall_seconds, stop_signal(), common.report)

        run_on_our_loop(work())


for module in (mycel_parties, mycel_offers, mycel_books):
    mycel.add_typer(module.commands)
