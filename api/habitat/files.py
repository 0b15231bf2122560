"""/files and /api/artifacts. An operator reads the work directory, and anybody else their own artifacts."""

import contextlib
from pathlib import Path
from typing import Annotated, Any

from fastapi import APIRouter, Query
from starlette.responses import FileResponse

from umwelten.api.common.identity import User
from umwelten.api.common.pages import SANDBOXED
from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.door import Door, Visit
from umwelten.core.store import artifacts
from umwelten.habitat.artifacts import FOLDER, list_artifacts, media_type_of
from umwelten.habitat.tools.confinement import is_private
from umwelten.habitat.work_directory import WorkDirectory

router = APIRouter(tags=["Files"])


@router.get("/api/artifacts")
def published(visit: Visit, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> dict[str, Any]:
    door = visit.door
    return {"artifacts": list_artifacts(door.directory, door.database, visit.user.viewer, limit, visit.origin)}


@router.get("/files/{path:path}", response_class=FileResponse)
def file(path: str, visit: Visit) -> FileResponse:
    return file_response(served_file(visit.door, visit.user, path))


def served_file(door: Door, user: User, given: str) -> Path:
    """This blocks."""
    if user.is_operator:
        return file_within(door.directory, door.directory.root, given)
    folder, _, name = given.partition("/")
    with door.database.transaction("read") as tx:
        if folder != FOLDER or not artifacts.newest(tx, user.viewer, 1, name):
            raise not_found("file", given)
    return file_within(door.directory, door.directory.root / FOLDER, name)


def file_within(directory: WorkDirectory, root: Path, given: str) -> Path:
    with contextlib.suppress(OSError, RuntimeError, ValueError):
        path = (root / given).resolve()
        parts = path.relative_to(root.resolve()).parts
        is_hidden = ".git" in map(str.casefold, parts)  # remotes hold tokens
        if path.is_file() and not is_hidden and not is_private(directory, root / given):
            return path
    raise not_found("file", given)


def file_response(path: Path) -> FileResponse:
    return FileResponse(path, media_type=media_type_of(path.name), headers=SANDBOXED)
