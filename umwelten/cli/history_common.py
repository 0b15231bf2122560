"""What the commands on history have in common: their options, finding a session, and how they print."""

import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from umwelten.channels.terminal.text import harmless
from umwelten.cli import checks, common, flags
from umwelten.cli.ticker import Ticker
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.sessions.history import History
from umwelten.sessions.places import project_around
from umwelten.sessions.reading import Transcript, printable
from umwelten.sessions.records import SourceSession
from umwelten.sessions.source import find_source

if TYPE_CHECKING:
    from umwelten.knowledge.knowledge import Knowledge

_SOURCES = ("claude-code", "codex", "cursor", "pi", "antigravity", "habitat")

Project = Annotated[
    Path | None,
    typer.Option(
        "--project", "-p", metavar="DIR", help="The project's folder. [default: the repository or folder you are in]"
    ),
]


def _source(parameter: typer.CallbackParam, given: str | None) -> str | None:
    return None if given == "all" else flags.judged_by(find_source)(parameter, given)


Source = Annotated[
    str | None,
    typer.Option(
        metavar="NAME",
        help=f"Only the sessions of {', '.join(_SOURCES[:-1])} or {_SOURCES[-1]}.",
        autocompletion=lambda: list(_SOURCES),
        callback=_source,
    ),
]
SessionId = Annotated[
    str | None, typer.Argument(metavar="ID", help="The session's id, or its beginning. [default: the project's latest]")
]
File = Annotated[Path | None, typer.Option("--file", metavar="FILE", help="A history file of any of the tools.")]
SessionDir = Annotated[Path | None, typer.Option(metavar="DIR", help="The folder of a Habitat's session.")]
Habitat = Annotated[Path | None, flags.work_dir_option("Its sessions are read too.")]
SessionsDir = Annotated[
    Path | None, typer.Option(metavar="DIR", help="The folder of the Habitat's transcripts. It is read too.")
]
Everywhere = Annotated[bool, typer.Option("--all", help="Take the sessions of every project.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Go ahead without asking.")]
Force = Annotated[bool, typer.Option("--force", help="Ask the model anew, even where it has answered before.")]


def project_of(given: Path | None) -> Path:
    return given.expanduser().absolute() if given else project_around(Path.cwd())


def open_history(work_dir: Path | None = None, sessions_dir: Path | None = None) -> History:
    checks.check_folders(work_dir, sessions_dir)
    history = History([work_dir] if work_dir else [])
    if sessions_dir:
        sessions = sessions_dir.expanduser().resolve()
        history._habitats.insert(0, (work_dir.expanduser().resolve() if work_dir else sessions.parent, sessions))
    history._on_progress = Ticker("Indexing sessions")
    return history


def open_knowledge(project: Path | None, model: str | None = None, history: History | None = None) -> "Knowledge":
    from umwelten.core.models.choice import model_for
    from umwelten.knowledge.knowledge import Knowledge

    checks.check_folders(project)
    found = Knowledge(project_of(project), history=history or open_history())
    found._find_model = lambda: model_for(model=model)
    return found


def open_session(
    session_id: str | None, project: Path | None, file: Path | None = None, session_dir: Path | None = None
) -> Transcript:
    if len(given := [each for each in (session_id, file, session_dir) if each is not None]) > 1:
        raise checks.UsageError("Give one of an id, --file and --session-dir")
    if path := file or session_dir:
        found = History.load_file(path)
        for kind, count in found.session.problems.items():
            common.report(f"Not read as written: {count:,} \u00d7 {kind}.")
        return found
    history = open_history()
    if given:
        return history.load(history.find(str(session_id), project=project_of(project)))
    if not (latest := history.sessions(project=project_of(project), limit=1)):
        checks.check_folders(project)
        raise InputError(f"There are no sessions in {project_of(project)}; `umwelten sessions list --all` shows others")
    return history.load(latest[0])


def is_attended() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def show(text: str) -> None:
    print(harmless(scrubbed(text)))


def local(moment: datetime | None) -> str:
    return moment.astimezone().strftime("%Y-%m-%d %H:%M") if moment else "-"


def short_id(session: SourceSession) -> str:
    """Enough of a UUID to tell it from others, even of one that begins with its time."""
    is_uuid = len(session.native_id) == 36 and session.native_id.count("-") == 4
    return session.id[: len(session.source) + 14] if is_uuid else session.id


def short_path(path: str | None) -> str:
    home = str(Path.home()).rstrip("/")
    return (
        "-" if not path else printable(f"~{path[len(home) :]}" if home and f"{path}/".startswith(f"{home}/") else path)
    )


def print_sessions(sessions: Iterable[SourceSession], *, with_projects: bool) -> None:
    from umwelten.cli.tables import print_table

    rows = (
        [
            short_id(it),
            local(it.ended),
            f"{it.messages:,}",
            (short_path(it.project) if with_projects else it.branch) or "-",
            one_line(scrubbed(it.name), 70),
        ]
        for it in sessions
    )
    print_table(
        ["ID", "LAST USED", "MESSAGES", "PROJECT" if with_projects else "BRANCH", "ABOUT"],
        rows,
        figures=[2],
        whole=[0, 1],
    )
