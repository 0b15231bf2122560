"""`umwelten sessions transcript`."""

import uuid
from pathlib import Path
from typing import Annotated

import typer

from umwelten.channels.terminal.text import counted
from umwelten.cli import checks, common, flags
from umwelten.sessions import places
from umwelten.sessions.history import History
from umwelten.sessions.sources.habitat import LIVE

transcript = common.command_group("Work on a Habitat's transcript.")


@transcript.command()
def compact(
    session_dir: Annotated[Path, typer.Option(metavar="DIR", help="The folder of a Habitat's session.")],
    summary: Annotated[
        str, typer.Option(metavar="TEXT", help="What the model is sent in place of the messages so far.")
    ],
    work_dir: Annotated[Path | None, flags.work_dir_option("[default: the one that has the session]")] = None,
) -> None:
    """Freeze the transcript, and begin a new one with a summary. No message is deleted."""
    from umwelten.core.messages import checked_text
    from umwelten.habitat.host import HabitatHost
    from umwelten.habitat.importing import import_session
    from umwelten.habitat.transcripts import summarise_session
    from umwelten.habitat.work_directory import WorkDirectory

    folder, text = session_dir.expanduser().resolve(), checked_text(summary)
    session_id = History.load_file(folder / LIVE, "habitat").session.native_id
    around = (root for root, sessions in places.habitats() if sessions == folder.parent)
    checks.check_folders(work_dir)
    directory = WorkDirectory.locate(work_dir or next(around, folder.parent.parent), folder.parent, "HABITAT", "")
    database = common.run_turns(HabitatHost.open(directory)).database
    import_session(database, directory.sessions, session_id, "imported")
    count = summarise_session(database, directory.sessions, session_id, text, {"runId": str(uuid.uuid4())})
    common.report(f"The summary stands for the first {counted(count, 'message')} of {session_id}.")
