"""`umwelten habitat gaia`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from umwelten.api.gaia.gaia import Gaia
from umwelten.cli import common, flags
from umwelten.gaia import address
from umwelten.infra.processes import login_name, stop_signal
from umwelten.infra.threads import run_on_our_loop

LINK_SECONDS = 30 * 24 * 3600

commands = common.command_group()


@commands.command()
def gaia(
    data_dir: Annotated[
        Path,
        typer.Option("--data-dir", "--work-dir", "-w", metavar="DIR", envvar="GAIA_DATA_DIR", help="Gaia's folder."),
    ] = Path(address.DATA_DIR),
    host: flags.Host = "127.0.0.1",
    port: Annotated[int, flags.port_option(envvar="GAIA_PORT")] = address.PORT,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    moved: Annotated[bool, typer.Option("--moved", help="The folder has been moved, and no copy of it runs.")] = False,
) -> None:
    """Run Gaia: a Habitat that keeps a fleet of others in Docker. `umwelten gaia` then manages them.

    Habitats that are awake go on with their work when Gaia stops.
    """

    async def work() -> None:
        stopping = stop_signal()
        async with await Gaia.start(data_dir, host=host, port=port, provider=provider, model=model, moved=moved) as it:
            common.report(f"Serving {it.habitat.name} at {it.url} (auth: {it._door.keeper.mode}). Ctrl-C stops.")
            if sys.stderr.isatty():  # and not in a log file
                link = f"{it.url}/shell/#token={it.token(login_name(), operator=True, seconds=LINK_SECONDS)}"
                common.report(f"Open {link} in a browser.")
            else:
                common.report(f"Open {it.url}/shell/, and sign in with `umwelten token NAME --operator -w {data_dir}`.")
            await stopping.wait()
            common.report("Stopping. Habitats that are awake stay so; another Ctrl-C leaves at once.")

    run_on_our_loop(work())
