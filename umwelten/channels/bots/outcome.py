"""The messages and files in which a chat gets the outcome of a Task."""

from pathlib import Path

from umwelten.channels.bots.outlet import Document, Outlet, Part
from umwelten.core.artifact import LINK, Artifact
from umwelten.core.task import Task
from umwelten.habitat import artifacts

# Beyond either, an answer would bury the chat. Its beginning is posted, and the whole comes as a file.
MOST_PARTS = 6
MOST_CHARS = 30_000


def outcome_of(task: Task, outlet: Outlet, work_dir: Path) -> list[Part | Document]:
    """The same each time, so that a position in it can stand for what has been sent."""
    published = [each for artifact in task.artifacts for each in _published(artifact, outlet, work_dir)]
    schedule = task.session_id if task.channel == "schedule" else None
    if task.state == "canceled":
        notice = f"The schedule {schedule} was stopped." if schedule else "Stopped."
    elif task.state == "failed":
        notice = f"{f'The schedule {schedule}' if schedule else 'That'} failed: {task.error}"
    elif answer := (task.answer or "").strip():
        parts = outlet.parts(answer[:MOST_CHARS])
        if len(parts) > MOST_PARTS or len(answer) > MOST_CHARS:
            return [*parts[:1], Document("answer.md", "text/markdown", answer.encode()), *published]
        return [*parts, *published]
    else:
        notice = "" if published or schedule else "The answer was empty."
    return [*outlet.parts(notice, is_markdown=False)[:1], *published]


def not_sent(document: Document, cause: object) -> str:
    place = f" It is kept as {artifacts.FOLDER}/{document.source.name}." if isinstance(document.source, Path) else ""
    return f"{document.name} could not be sent: {str(cause).rstrip('.')}.{place}"


def _published(artifact: Artifact, outlet: Outlet, work_dir: Path) -> list[Part] | list[Document]:
    if artifact.file:
        suffix = Path(artifact.file).suffix
        name = artifact.name if artifact.name.lower().endswith(suffix.lower()) else artifact.name + suffix
        return [Document(name, artifact.media_type, work_dir / artifacts.FOLDER / artifact.file)]
    if artifact.media_type.startswith(LINK):
        return outlet.parts(artifact.text or "", is_markdown=False)[:1]
    return [Document(f"{artifact.name.removeprefix('ui://')}.html", "text/html", (artifact.text or "").encode())]
