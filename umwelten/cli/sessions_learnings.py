"""`umwelten sessions learnings`."""

import hashlib
import json
import uuid
from pathlib import Path
from typing import Annotated, cast

import typer

from umwelten.cli import checks, common, flags
from umwelten.cli import history_common as shared
from umwelten.cli.tables import print_table
from umwelten.infra.errors import one_line
from umwelten.infra.secret_shapes import scrubbed
from umwelten.infra.settings import settings
from umwelten.knowledge.kinds import KINDS, LearningKind
from umwelten.knowledge.learnings import append_learning, learnings_in
from umwelten.sessions.lines import json_text
from umwelten.sessions.sources.habitat import LIVE

learnings = common.command_group("Note down, and list, what was learned in a session.")


@learnings.command()
def append(
    kind: Annotated[str, flags.choice_option(of=KINDS, help="Its kind: {}.")],
    payload: Annotated[str, typer.Option(metavar="TEXT", help="What was learned, as JSON or plain text.")],
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    session_dir: shared.SessionDir = None,
) -> None:
    """Note down a learning. The same one again changes nothing."""
    if not payload.strip():
        raise checks.UsageError("The payload is empty")
    try:
        value = json.loads(payload) if payload.lstrip()[0] in '{["' else payload
    except (ValueError, RecursionError) as error:
        if payload.lstrip()[0] == "{":
            raise checks.UsageError(f"The payload begins as JSON, and is not: {one_line(error)}") from None
        value = payload
    row_id = str(uuid.uuid5(uuid.NAMESPACE_OID, json.dumps([kind, value], sort_keys=True)))
    append_learning(_folder_of(session_id, project, session_dir), _kind(kind), value, row_id)
    print(row_id)


@learnings.command("list")
def list_learnings(
    session_id: shared.SessionId = None,
    project: shared.Project = None,
    session_dir: shared.SessionDir = None,
    kind: Annotated[str | None, flags.choice_option(of=KINDS, help="Only one kind: {}.")] = None,
    as_json: flags.AsJson = False,
) -> None:
    """List a session's learnings."""
    folder = _folder_of(session_id, project, session_dir)
    found = [
        {"kind": it, **row} for it in ([_kind(kind)] if kind else KINDS) for row in learnings_in(folder / f"{it}.jsonl")
    ]
    if as_json:
        return common.print_json(scrubbed(found))
    rows = [
        [str(it["kind"]), str(it.get("createdAt", ""))[:10], scrubbed(json_text(it.get("payload")))] for it in found
    ]
    return print_table(["KIND", "DAY", "LEARNED"], rows, whole=[0, 1]) if rows else common.report("There are none.")


def _kind(given: str) -> LearningKind:
    checks.check_choice("--kind", name := given.replace("-", "_"), KINDS)
    return cast("LearningKind", name)


def _folder_of(session_id: str | None, project: Path | None, session_dir: Path | None) -> Path:
    """Another tool's folders are only read, so the learnings of its sessions lie in Umwelten's home."""
    if session_dir:
        checks.check_folders(session_dir)
        return session_dir.expanduser()
    session = shared.open_session(session_id, project).session
    if session.source == "habitat" and session.project and Path(session.path).name == LIVE:
        return Path(session.path).parent
    name = hashlib.sha256(session.id.encode()).hexdigest()[:16]
    return settings().home / "learnings" / session.source.removesuffix("-code") / name
