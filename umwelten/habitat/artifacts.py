"""The artifacts folder: published files, each with a .meta.json beside it."""

import contextlib
import json
import mimetypes
import re
import shutil
from pathlib import Path
from typing import Any
from urllib.parse import quote

from umwelten.core.artifact import Artifact
from umwelten.core.errors import ToolError
from umwelten.core.store import artifacts
from umwelten.core.store.tables import TaskRow
from umwelten.core.store.visibility import Viewer
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.json_files import read_json_object
from umwelten.infra.masking import masked
from umwelten.infra.times import timestamp

FOLDER = "artifacts"
MAX_BYTES = 2**30


def url_of(file: str, origin: str) -> str:
    return f"{origin}/files/{FOLDER}/{quote(file)}"


def media_type_of(name: str) -> str:
    known = {".md": "text/markdown", ".jsonl": "application/x-ndjson", ".log": "text/plain"}
    kind, packing = mimetypes.guess_type(name)
    return known.get(Path(name).suffix.lower()) or (None if packing else kind) or "application/octet-stream"


def copy_in(
    directory: WorkDirectory, task: TaskRow, artifact_id: str, source: Path, name: str, description: str | None
) -> Artifact:
    """The same id gives the same file, so a call that is run again leaves one copy."""
    if source.stat().st_size > MAX_BYTES:
        raise ToolError(f"{source.name} is larger than the limit of {MAX_BYTES // 2**30} GB for an artifact")
    name, began = one_line(masked(name), 200), timestamp(task.created_at)
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower().removesuffix(source.suffix.lower())).strip("-")[:60] or "file"
    stem = f"{re.sub('[:.]', '-', began)}-{slug}-{artifact_id[:8]}"
    target = directory.root / FOLDER / (stem + re.sub(r"[^\w.]", "", source.suffix, flags=re.ASCII)[:20])
    target.parent.mkdir(exist_ok=True)
    Path(shutil.copyfile(source, target.with_name(f".{stem}.part"))).replace(target)
    facts = {"name": name, "description": masked(description), "media_type": media_type_of(source.name)}
    artifact = Artifact(id=artifact_id, file=target.name, size=target.stat().st_size, **facts)
    meta = {"sourcePath": str(source), "artifactPath": str(target), "sessionId": task.session_id}
    write_atomically(target.with_name(f"{stem}.meta.json"), json.dumps(meta | entry(artifact, task.id, began, "")))
    return artifact


def entry(artifact: Artifact, task_id: str, made: str, origin: str) -> dict[str, Any]:
    place = {"url": url_of(artifact.file, origin)} if artifact.file else {"uri": artifact.uri}
    facts = {"name": artifact.name, "description": artifact.description, "mimeType": artifact.media_type}
    return {"id": artifact.id, "taskId": task_id, **facts, "size": artifact.size, "timestamp": made, **place}


def list_artifacts(
    directory: WorkDirectory, database: Database, viewer: Viewer, limit: int, origin: str = ""
) -> list[dict[str, Any]]:
    """The newest first. Files that belong to no Task are the operators'. This blocks."""
    with database.transaction("read") as tx:
        found = [
            entry(row.artifact, row.task_id, timestamp(row.created_at), origin)
            for row in artifacts.newest(tx, viewer, limit)
        ]
    known = {each["id"] for each in found}
    metas = sorted((directory.root / FOLDER).glob("*.meta.json"), reverse=True) if viewer.is_operator else []
    for path in metas[:limit]:
        with contextlib.suppress(ConfigError):
            meta = read_json_object(path)
            if str(meta.get("id")) not in known and (file := Path(str(meta.get("artifactPath") or "")).name):
                kept = {key: meta.get(key) for key in ("name", "description", "mimeType", "timestamp")}
                found.append(kept | {"url": url_of(file, origin)})
    return sorted(found, key=lambda each: str(each["timestamp"]), reverse=True)[:limit]
