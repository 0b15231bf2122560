"""`umwelten up`, `down`, `status` and `ui`."""

import asyncio
import json
import sys
import webbrowser
from typing import Annotated
from urllib.parse import quote

import typer

from umwelten.cli.common import command_group, print_json, report
from umwelten.cli.flags import AsJson
from umwelten.infra.errors import ConfigError
from umwelten.infra.ollama import EMBEDDED_OLLAMA
from umwelten.infra.services import Service
from umwelten.infra.settings import settings
from umwelten.infra.temporal_server import EMBEDDED_TEMPORAL, SEARCH_ATTRIBUTES, workflows_page

commands = command_group()
SERVICES = (EMBEDDED_TEMPORAL, EMBEDDED_OLLAMA)


@commands.command()
def up() -> None:
    """Start the embedded Temporal server. Any command that needs it does so too."""
    from umwelten.infra.temporal_client import connect

    asyncio.run(connect())
    if settings().temporal_address:
        print(f"Temporal at {settings().temporal_address} answers. With TEMPORAL_ADDRESS set, none is started here.")
        return
    port, ui_port = EMBEDDED_TEMPORAL.ensure()
    print(f"Temporal is up at 127.0.0.1:{port}, with its UI at http://127.0.0.1:{ui_port}")
    _say_when_it_stops()


@commands.command()
def down() -> None:
    """Stop the embedded services. Unfinished Tasks are kept, and a command that is still running starts them again."""
    stopped = [service.name for service in SERVICES if service.stop()]
    print(f"Stopped {' and '.join(stopped)}." if stopped else "Nothing was running.")


@commands.command()
def status(as_json: AsJson = False) -> None:
    """Show which embedded services are running, without starting any."""
    found = {service.name: _state_of(service) for service in SERVICES}
    if as_json:
        print_json({"home": str(settings().home), "temporal_address": settings().temporal_address} | found)
        return
    print(f"{'home':<10}{settings().home}")
    if settings().temporal_address:
        print(f"{'cluster':<10}{settings().temporal_address} (TEMPORAL_ADDRESS)")
    for name, state in found.items():
        with_ui = f", UI at {state['ui']}" if state.get("ui") else ""
        print(
            f"{name:<10}" + (f"up at {state['address']} (pid {state['pid']}){with_ui}" if state["running"] else "down")
        )


@commands.command()
def ui(
    habitat: Annotated[str | None, typer.Option(metavar="NAME", help="Only this Habitat's turns.")] = None,
    session: Annotated[
        str | None, typer.Option("--session", "-s", metavar="ID", help="Only this session's turns.")
    ] = None,
    user: Annotated[str | None, typer.Option(metavar="ID", help="Only this user's turns.")] = None,
) -> None:
    """Print the address of the Temporal UI, and open it in a browser when run from a terminal."""
    if not settings().temporal_address:
        EMBEDDED_TEMPORAL.ensure()
    if (url := workflows_page()) is None:
        raise ConfigError(
            "TEMPORAL_ADDRESS is set, so turns are in that cluster's own UI; UMWELTEN_TEMPORAL_UI_URL can name it"
        )
    wanted = {"habitat": habitat, "session_id": session, "user_id": user}
    query = " AND ".join(
        f"{SEARCH_ATTRIBUTES[field]}={json.dumps(value, ensure_ascii=False)}"
        for field, value in wanted.items()
        if value
    )
    url += f"?query={quote(query, safe='')}" if query else ""
    print(url)
    if not settings().temporal_address:
        _say_when_it_stops()
    if sys.stdout.isatty():
        webbrowser.open(url)


def _state_of(service: Service) -> dict[str, object]:
    ports, server = service.ports(), service.process("server")
    if not (ports and server):
        return {"running": False}
    with_ui = {"ui": f"http://127.0.0.1:{ports[1]}"} if service is EMBEDDED_TEMPORAL else {}
    return {
        "running": True,
        "address": f"127.0.0.1:{ports[0]}",
        "pid": server.pid,
        "log": str(service.log_file),
    } | with_ui


def _say_when_it_stops() -> None:
    report(
        f"It stops after {settings().idle_seconds / 60:g} minutes in which no Umwelten command or program is running."
    )
