"""`umwelten habitat secrets`."""

import getpass
import subprocess
import sys
from pathlib import Path
from typing import Annotated

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli.tables import print_table
from umwelten.habitat.agents.roster import find_agent, vault_of
from umwelten.habitat.vault import MAX_SECRET_CHARS, Vault
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import InputError, ServiceError, one_line
from umwelten.infra.files import decode_text

commands = common.command_group()
secrets = common.command_group("List, set and remove the secrets in a Habitat's secrets.json. No value is ever shown.")
commands.add_typer(secrets, name="secrets")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The secret's name, such as OPENAI_API_KEY.")]
Value = Annotated[str | None, typer.Argument(metavar="VALUE", help="Leave it out to type or pipe it.")]
Agent = Annotated[str | None, typer.Option("--agent", "-a", metavar="ID", help="Use this sub-agent's own vault.")]


@secrets.command("list")
def list_secrets(
    work_dir: flags.WorkDir = None,
    agent: Agent = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
    as_json: flags.AsJson = False,
) -> None:
    """List their names, and those that config.json asks for."""
    directory = checks.directory_to_read(work_dir, env_prefix)
    config, stored = directory.config(), _vault(work_dir, env_prefix, agent).names()
    wanted = find_agent(config, agent).secret_names if agent else [each.name for each in config.required_secrets]
    states = {
        name: "stored" if name in stored else "set elsewhere" if directory.secret(name) else "missing"
        for name in sorted({*stored, *wanted})
    }
    if as_json:
        common.print_json([{"name": name, "state": state} for name, state in states.items()])
    elif states:
        print_table(["NAME", "STATE"], states.items())
    else:
        common.report("There are no secrets.")


@secrets.command("set")
def set_secret(
    name: Name,
    value: Value = None,
    from_op: Annotated[str | None, typer.Option(metavar="op://…", help="Read it with 1Password's op.")] = None,
    work_dir: flags.WorkDir = None,
    agent: Agent = None,
    env_prefix: flags.EnvPrefix = "HABITAT",
) -> None:
    """Store one. A VALUE on the command line ends up in your shell's history."""
    if from_op is not None and value is not None:
        raise checks.UsageError("Give either a value or --from-op")
    vault = _vault(work_dir, env_prefix, agent)
    vault.read()  # a broken file is reported before anything is typed
    vault.set(name, _from_1password(from_op) if from_op else asked_for(name) if value is None else value)
    common.report(f"{name} is stored in {vault.path}.")


@secrets.command()
def remove(
    name: Name, work_dir: flags.WorkDir = None, agent: Agent = None, env_prefix: flags.EnvPrefix = "HABITAT"
) -> None:
    """Delete one."""
    checks.check_folders(work_dir)
    vault = _vault(work_dir, env_prefix, agent)
    if name not in vault.names() or not vault.remove(name):
        raise InputError(f"There is no secret {name} in {vault.path}")
    common.report(f"{name} is removed.")


def _vault(work_dir: Path | None, env_prefix: str, agent: str | None) -> Vault:
    directory = WorkDirectory.locate(work_dir, None, env_prefix, checks.DEFAULT_WORK_DIR)
    return vault_of(directory, find_agent(directory.config(), agent)) if agent else directory.vault


def asked_for(name: str) -> str:
    if sys.stdin.isatty():
        return getpass.getpass(f"{name}: ").strip()
    return decode_text(sys.stdin.buffer.read(MAX_SECRET_CHARS * 4 + 8)).strip()


def _from_1password(reference: str) -> str:
    try:
        done = subprocess.run(["op", "read", "--", reference], capture_output=True)
    except OSError:
        raise ServiceError("--from-op needs 1Password's command line, op, which is not on PATH") from None
    if done.returncode:
        raise ServiceError(f"op could not read {reference}: {one_line(decode_text(done.stderr), 300)}")
    return decode_text(done.stdout).removesuffix("\n")
