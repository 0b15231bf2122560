"""`umwelten habitat pairing`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from umwelten.channels.bots.pairing import Pairing
from umwelten.cli import checks, common, flags
from umwelten.cli.tables import print_table
from umwelten.habitat.host import HabitatHost

commands = common.command_group()
pairing = common.command_group("Say who may talk to the Telegram and Discord bots. A running bot follows at once.")
commands.add_typer(pairing, name="pairing")


@pairing.command("list")
def list_people(
    work_dir: flags.WorkDir = None, env_prefix: flags.EnvPrefix = "HABITAT", as_json: flags.AsJson = False
) -> None:
    """List who is paired, and who is waiting with a code."""
    people = _pairing(work_dir, env_prefix).people()
    if as_json:
        common.print_json([vars(each) for each in people])
    elif people:
        rows = [(each.id, each.name, each.standing, each.code or "") for each in people]
        print_table(["ID", "NAME", "STANDING", "CODE"], rows)
    else:
        common.report("Nobody is paired or waiting. Whoever writes to a bot gets a code.")


@pairing.command()
def approve(
    code: Annotated[str, typer.Argument(metavar="CODE", help="What the bot gave them, or an id such as telegram:42.")],
    operator: Annotated[
        bool, typer.Option("--operator", help="Let them run commands, manage the Habitat and pair others.")
    ] = False,
    work_dir: flags.WorkDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
) -> None:
    """Let somebody in."""
    common.report(_pairing(work_dir, env_prefix).approve(code, as_operator=operator))


@pairing.command()
def revoke(
    person: Annotated[str, typer.Argument(metavar="ID", help="Such as telegram:42.")],
    work_dir: flags.WorkDir = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
) -> None:
    """Make somebody a stranger again. Their conversations are kept."""
    common.report(_pairing(work_dir, env_prefix).revoke(person))


def _pairing(work_dir: Path | None, env_prefix: str) -> Pairing:
    return Pairing(asyncio.run(HabitatHost.open(checks.existing_directory(work_dir, env_prefix))))
