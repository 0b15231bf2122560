"""`umwelten gaia`: managing the fleet of a running Gaia. Each command is a call to its REST routes."""

import asyncio
import contextlib
import json
import shutil
from pathlib import Path
from typing import Annotated, Any

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli import checks, common, flags
from umwelten.cli.gaia_client import DataDir, Gaia, Url
from umwelten.cli.gaia_secrets import secrets
from umwelten.cli.tables import print_table
from umwelten.core.messages import checked_text
from umwelten.infra.errors import ConfigError, InputError, ServiceError
from umwelten.infra.json_files import read_json_object

Id = Annotated[str, typer.Argument(metavar="ID", help="The habitat's id or name.")]
GitUrl = Annotated[str | None, typer.Option(metavar="URL", help="The repository that it owns, or a folder.")]
Branch = Annotated[str | None, typer.Option("--git-branch", metavar="NAME", help="The branch of that repository.")]
Mounts = Annotated[list[str] | None, typer.Option("--mount", metavar="URL", help="A repository that it may read.")]
Secrets = Annotated[list[str] | None, typer.Option("--secret", metavar="NAME", help="A secret of the master vault.")]
Parent = Annotated[str | None, typer.Option(metavar="ID", help="The habitat that may call it.")]
Config = Annotated[Path | None, typer.Option(metavar="FILE", help="JSON with more keys for its config.json.")]

commands = common.command_group()
gaia = common.command_group("Manage the habitats of a running Gaia, which `umwelten habitat gaia` starts.")
commands.add_typer(gaia, name="gaia")
gaia.add_typer(secrets, name="secrets")


@gaia.command("update", help="Change a habitat. One that is awake is restarted for it when it is idle.")
@gaia.command()
def create(
    context: typer.Context,
    id: Id,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="What it is called.")] = None,
    git_url: GitUrl = None,
    git_branch: Branch = None,
    mount: Mounts = None,
    provider: flags.ProviderName = None,
    model: flags.ModelName = None,
    secret: Secrets = None,
    parent: Parent = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="Another image than Gaia's own.")] = None,
    hostname: Annotated[str | None, typer.Option(metavar="NAME", help="Its public host name.")] = None,
    config: Config = None,
    data_dir: DataDir = None,
    url: Url = None,
    as_json: flags.AsJson = False,
) -> None:
    """Create a habitat. It is dormant until it is asked or started."""
    if config and not config.is_file():
        raise ConfigError(f"There is no file {config}")
    body: dict[str, Any] = {"name": name, "provider": provider, "model": model, "parent": parent, "image": image}
    body |= {"gitUrl": git_url and _located(git_url), "gitBranch": git_branch, "hostname": hostname}
    body |= {"mounts": mount and list(map(_located, mount)), "secretBindings": secret}
    body |= {"config": config and read_json_object(config)}
    if context.info_name == "update":
        _show(Gaia(data_dir, url).call("PUT", "habitats", id, body=body), as_json)
    else:
        _show(Gaia(data_dir, url).call("POST", "habitats", body=body | {"id": id}), as_json)


@gaia.command()
def apply(
    id: Id,
    git_url: Annotated[str, typer.Argument(metavar="REPOSITORY", help="A git URL or a folder.")],
    git_branch: Branch = None,
    data_dir: DataDir = None,
    url: Url = None,
    as_json: flags.AsJson = False,
) -> None:
    """Create or change a habitat as the habitat.json of its repository says."""
    body = {"gitUrl": _located(git_url), "gitBranch": git_branch}
    _show(Gaia(data_dir, url).call("POST", "habitats", id, "declaration", body=body), as_json)


@gaia.command("list")
def list_habitats(data_dir: DataDir = None, url: Url = None, as_json: flags.AsJson = False) -> None:
    """List the habitats, with their states."""
    listed = Gaia(data_dir, url).call("GET", "habitats")["habitats"]
    if as_json:
        common.print_json(listed)
    elif listed:
        rows = (
            [each["id"], each["state"], _model_of(each), each.get("url", ""), each.get("error", "")] for each in listed
        )
        print_table(["ID", "STATE", "MODEL", "URL", "PROBLEM"], rows)
    else:
        common.report("There are no habitats yet; `umwelten gaia create ID` makes one.")


@gaia.command()
def show(id: Id, data_dir: DataDir = None, url: Url = None, as_json: flags.AsJson = False) -> None:
    """Print all that Gaia knows of a habitat, which is JSON with or without the flag."""
    _show(Gaia(data_dir, url).call("GET", "habitats", id), True)


@gaia.command("refresh", help="Have a habitat pull its repositories, when it is idle or next wakes.")
@gaia.command("rebuild", help="Give a habitat a new container. Its unfinished Tasks go on in that.")
@gaia.command("stop", help="Stop a habitat. Its schedules then rest, until it is started or asked.")
@gaia.command()
def start(
    context: typer.Context, id: Id, data_dir: DataDir = None, url: Url = None, as_json: flags.AsJson = False
) -> None:
    """Start a habitat, and wait until it is ready."""
    (found := Gaia(data_dir, url)).call("POST", "habitats", id, str(context.info_name))
    _show(found.call("GET", "habitats", id), as_json)


@gaia.command()
def ask(
    id: Id,
    prompt: Annotated[
        list[str] | None, typer.Argument(metavar="PROMPT", help="The question, or the answer to that of --task.")
    ] = None,
    session: flags.Session = None,
    task: flags.FollowedTask = None,
    data_dir: DataDir = None,
    url: Url = None,
) -> None:
    """Ask a habitat, which wakes it, and print its answer. Without --session, your questions share one conversation."""
    from umwelten.channels.terminal.remote import Outcome, RemoteChat
    from umwelten.protocols.a2a_client import RemoteAgent

    if not (prompt or task):
        raise checks.UsageError("Give a PROMPT, or a --task to follow")
    message, found = checked_text(" ".join(prompt)) if prompt else None, Gaia(data_dir, url)
    habitat_id = found.call("GET", "habitats", id, "agent-card")["url"].split("/")[-2]
    user_id = found.call("GET", "me")["userId"]

    async def locate() -> tuple[str, str]:
        with contextlib.suppress(ConfigError):  # a Gaia that is restarting has not said yet where it is
            found.url = Gaia(data_dir, url).url
        return f"{found.url}/api/habitats/{habitat_id}", found.token()

    async def talk() -> Outcome:
        async with RemoteAgent(*await locate()) as agent:
            agent.locate = locate
            return await RemoteChat(agent, session or f"cli-{user_id}"[:150], task, common.report, streams=False).turn(
                message
            )

    raise typer.Exit(common.CODE_OF_OUTCOME[asyncio.run(talk())])


@gaia.command()
def logs(
    id: Id,
    tail: Annotated[int, typer.Option(min=1, metavar="N", help="How many lines.")] = 100,
    data_dir: DataDir = None,
    url: Url = None,
    as_json: flags.AsJson = False,
) -> None:
    """Print the end of a habitat's log, also while it sleeps."""
    found = Gaia(data_dir, url).call("GET", "habitats", id, "logs", tail=tail)
    common.print_json(found) if as_json else print(harmless(found["logs"]), end="")


@gaia.command()
def remove(
    id: Id,
    delete_volume: Annotated[bool, typer.Option("--delete-volume", help="Delete its files and memory too.")] = False,
    data_dir: DataDir = None,
    url: Url = None,
) -> None:
    """Remove a habitat and its own vault. Its volume is kept, and a new habitat of the same id gets it."""
    found = Gaia(data_dir, url).call("DELETE", "habitats", id, deleteVolume=delete_volume)
    volume = "Its volume is deleted." if delete_volume else f"Its volume {found['keptVolume']} is kept."
    print(f"{found['id']} is removed. {volume}")


@gaia.command("export")
def export_habitat(
    id: Id,
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="Move the export here.")] = None,
    data_dir: DataDir = None,
    url: Url = None,
) -> None:
    """Save a habitat with its files and memory, and without its secrets. Prints the file's path on Gaia's machine."""
    if file and (found := Gaia(data_dir, url)).directory is None:
        raise InputError(f"The export is saved on the machine of {found.url}, so leave FILE out")
    if file and file.is_file():
        raise InputError(f"{file} exists; name another file")
    made = Gaia(data_dir, url).call("POST", "habitats", id, "export")["file"]
    try:
        print(shutil.move(made, file) if file else made)
    except OSError as error:
        raise ConfigError(f"{file} cannot be written ({error.strerror or error}); the export is in {made}") from None


@gaia.command("import")
def import_habitat(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="An export, on Gaia's machine.")],
    id: Annotated[str | None, typer.Option("--id", metavar="ID", help="Another id than it had.")] = None,
    data_dir: DataDir = None,
    url: Url = None,
    as_json: flags.AsJson = False,
) -> None:
    """Create a habitat from an export."""
    _show(
        Gaia(data_dir, url).call("POST", "habitats", "import", body={"file": str(file.absolute()), "id": id}), as_json
    )


@gaia.command()
def build(
    base: Annotated[
        str | None,
        typer.Option(metavar="IMAGE", help="The image to build on. [default: GAIA_BASE_IMAGE, or Python's slim one]"),
    ] = None,
    data_dir: DataDir = None,
    url: Url = None,
) -> None:
    """Build the habitat image from the Umwelten that Gaia runs. Habitats get it at their next start."""
    for event in Gaia(data_dir, url).events("docker", "build", body={"base": base}):
        if "error" in event:
            raise ServiceError(event["error"])
        print(harmless(event.get("line") or f"The image {event['image']} is built."), flush=True)


def _located(repository: str) -> str:
    """A folder is named as Gaia will find it, whatever its own current one is."""
    return str(path.resolve()) if (path := Path(repository).expanduser()).is_dir() else repository


def _model_of(habitat: dict[str, Any]) -> str:
    config = habitat.get("config", {})
    return ":".join(filter(None, [config.get("defaultProvider"), config.get("defaultModel")]))


def _show(habitat: dict[str, Any], as_json: bool) -> None:
    notes = {"restartsWhenIdle": " It restarts when it is idle.", "needsRefresh": " It pulls at its next start."}
    place = f" at {habitat['url']}" if habitat["state"] == "awake" else ""
    line = f"{habitat['id']} is {habitat['state']}{place}." + "".join(
        note for key, note in notes.items() if habitat.get(key)
    )
    print(json.dumps(habitat, indent=2) if as_json else line)
