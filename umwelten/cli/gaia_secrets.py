"""`umwelten gaia secrets`."""

from typing import Annotated

import typer

from umwelten.cli import common, flags
from umwelten.cli.gaia_client import DataDir, Gaia, Url
from umwelten.cli.habitat_secrets import Name, Value, asked_for
from umwelten.cli.tables import print_table

secrets = common.command_group("Keep secrets, and give them to habitats. No value is ever shown.")

Own = Annotated[str | None, typer.Option("--habitat", metavar="ID", help="That habitat's own vault, not the master.")]
Id = Annotated[str, typer.Argument(metavar="ID", help="The habitat's id or name.")]


@secrets.command("list")
def list_secrets(
    habitat: Annotated[str | None, typer.Option(metavar="ID", help="What that habitat has and needs.")] = None,
    data_dir: DataDir = None,
    url: Url = None,
    as_json: flags.AsJson = False,
) -> None:
    """List the names in the master vault."""
    listed = Gaia(data_dir, url).call("GET", *(("habitats", habitat) if habitat else ()), "secrets")["secrets"]
    if as_json:
        common.print_json(listed)
    elif not listed:
        common.report("There are no secrets.")
    elif habitat:
        print_table(["NAME", "FROM"], ([each["name"], each["from"] or "missing"] for each in listed))
    else:
        print("\n".join(listed))


@secrets.command("set")
def set_secret(name: Name, value: Value = None, habitat: Own = None, data_dir: DataDir = None, url: Url = None) -> None:
    """Store one, encrypted. A habitat is given all that is in its own vault."""
    gaia = Gaia(data_dir, url)
    gaia.call(
        "POST",
        "secrets",
        body={"name": name, "value": asked_for(name) if value is None else value, "habitatId": habitat},
    )
    common.report(f"{name} is stored.")


@secrets.command()
def remove(name: Name, habitat: Own = None, data_dir: DataDir = None, url: Url = None) -> None:
    """Delete one. Habitats that are awake with it are restarted without it."""
    Gaia(data_dir, url).call("DELETE", "secrets", name, **({"habitatId": habitat} if habitat else {}))
    common.report(f"{name} is removed.")


@secrets.command()
def bind(id: Id, name: Name, data_dir: DataDir = None, url: Url = None) -> None:
    """Give a habitat a secret of the master vault."""
    Gaia(data_dir, url).call("PUT", "habitats", id, "secrets", name)
    common.report(f"{id} has {name}.")


@secrets.command()
def unbind(id: Id, name: Name, data_dir: DataDir = None, url: Url = None) -> None:
    """Take a secret from a habitat. If it is awake, it is restarted without it."""
    Gaia(data_dir, url).call("DELETE", "habitats", id, "secrets", name)
    common.report(f"{id} no longer has {name}.")
