"""`umwelten sessions explorations`."""

from typing import TYPE_CHECKING, Annotated

import typer

from umwelten.channels.terminal.text import counted
from umwelten.cli import common, flags
from umwelten.cli import history_common as shared
from umwelten.cli.tables import print_table
from umwelten.sessions.export import session_json

if TYPE_CHECKING:
    from umwelten.knowledge.explorations import Exploration

explorations = common.command_group("Keep sessions that belong together under a name.")

Name = Annotated[str, typer.Argument(metavar="NAME", help="The Exploration's name.")]


@explorations.command("list")
def list_explorations(project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """List the project's saved Explorations."""
    found = shared.open_knowledge(project).explorations()
    if as_json:
        return common.print_json(list(map(_as_json, found)))
    rows = [[each.name, str(len(each.sessions)), str(len(each.missing))] for each in found]
    return (
        print_table(["NAME", "SESSIONS", "NOT HERE"], rows, figures=[1, 2])
        if rows
        else common.report("There are none.")
    )


@explorations.command()
def show(name: Name, project: shared.Project = None, as_json: flags.AsJson = False) -> None:
    """List an Exploration's sessions."""
    found = shared.open_knowledge(project).exploration(name)
    common.print_json(_as_json(found)) if as_json else shared.print_sessions(found.sessions, with_projects=True)
    if found.missing:
        common.report(f"Not on this machine: {', '.join(found.missing)}.")


@explorations.command()
def save(
    name: Name,
    session_ids: Annotated[list[str], typer.Argument(metavar="ID", help="A session's id, or its beginning.")],
    project: shared.Project = None,
) -> None:
    """Save sessions as an Exploration, or add them to one. `umwelten search --save` saves a search's."""
    saved = shared.open_knowledge(project).save_exploration(name, session_ids)
    common.report(f"{saved.path} has {counted(len(saved.sessions), 'session')}.")


def _as_json(exploration: "Exploration") -> dict[str, object]:
    found = {"name": exploration.name, "path": str(exploration.path), "missing": exploration.missing}
    return found | {"sessions": list(map(session_json, exploration.sessions))}
