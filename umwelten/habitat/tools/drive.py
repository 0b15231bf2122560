"""The `drive_*` tools, on version 3 of the Google Drive API."""

import contextlib
import mimetypes
import os
import secrets
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import httpx2
from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.store import records
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat.artifacts import media_type_of
from umwelten.habitat.storage import Storage
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.tools.files import explained
from umwelten.habitat.tools.running import host_of
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import one_line
from umwelten.infra.files import decode_text, file_name_for
from umwelten.infra.routes import client_options

MAX_BYTES = 200 * 2**20
FileId = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]+$")]
Format = Literal["md", "markdown", "txt", "text", "html", "csv", "pdf", "docx", "xlsx", "pptx"]

_FILE = "id,name,mimeType,size,modifiedTime,webViewLink"
_OFFICE = "application/vnd.openxmlformats-officedocument"
_EXPORTS = {
    "md": "text/markdown",
    "docx": f"{_OFFICE}.wordprocessingml.document",
    "xlsx": f"{_OFFICE}.spreadsheetml.sheet",
    "pptx": f"{_OFFICE}.presentationml.presentation",
}
_CHANGES = "drive-changes"


class _Drive:
    def __init__(self, directory: WorkDirectory) -> None:
        self._directory, self._storage = directory, Storage()

    def folder(self) -> str:
        return self._storage.grant(self._directory.environ()).folder_id

    def get(self, path: str, **query: Any) -> dict[str, Any]:
        with self.open("GET", f"/drive/v3/{path}", params=_with_shared_drives(query)) as response:
            response.read()
            return dict(response.json())

    def search(self, condition: str, page: str | None = None) -> dict[str, Any]:
        query = {"q": f"{condition} and trashed = false", "pageSize": 100, "includeItemsFromAllDrives": True}
        return self.get("files", fields=f"nextPageToken,files({_FILE})", pageToken=page, **query)

    def save(self, file_id: str, name: str, path: str, **query: Any) -> dict[str, object]:
        target = self._directory.root / "storage-cache" / file_id / file_name_for(name)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{secrets.token_hex(6)}.part")
        try:
            with self.open("GET", f"/drive/v3/{path}", params=query) as response, partial.open("wb") as file:
                for piece in response.iter_bytes():
                    if file.write(piece) and file.tell() > MAX_BYTES:
                        raise ToolError(f"{name} is larger than the limit of {MAX_BYTES // 2**20} MB")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
        return {"name": name, "path": str(target.relative_to(self._directory.root)), "size": target.stat().st_size}

    @contextlib.contextmanager
    def open(self, method: str, path: str, **request: Any) -> Iterator[httpx2.Response]:
        environ = self._directory.environ()
        base = environ.get("GOOGLE_DRIVE_API_URL") or "https://www.googleapis.com"
        for afresh in (False, True):  # a relayed token can be withdrawn before its time
            grant = self._storage.grant(environ, afresh=afresh)
            if not (grant.may_read if method == "GET" else grant.may_write):
                raise ToolError(f"This Habitat may not {'read' if method == 'GET' else 'write to'} its Drive folder")
            options = client_options(base, 120)
            options["headers"] = {"authorization": f"Bearer {grant.token}"}
            try:
                with httpx2.Client(base_url=base, **options) as client, client.stream(method, path, **request) as reply:
                    if reply.is_success:
                        yield reply
                        return
                    if reply.status_code != 401 or afresh or "content" in request:
                        said = one_line(decode_text(reply.read()), 300)
                        raise ToolError(f"Drive answered {reply.status_code}: {said}")
            except httpx2.HTTPError as error:
                raise ToolError(f"Drive gave no whole answer: {one_line(error, 200)}") from None

    def put(self, source: Path, name: str | None, file_id: str | None, media_type: str) -> dict[str, Any]:
        facts = {"name": name} if file_id else {"name": name or source.name, "parents": [self.folder()]}
        method, path = ("PATCH", f"/{file_id}") if file_id else ("POST", "")
        request = {"params": _with_shared_drives({"uploadType": "resumable", "fields": _FILE})}
        request |= {"json": {key: value for key, value in facts.items() if value}}
        with self.open(
            method, f"/upload/drive/v3/files{path}", headers={"x-upload-content-type": media_type}, **request
        ) as begun:
            place = begun.headers["location"]
        with source.open("rb") as file:
            headers = {"content-type": media_type, "content-length": str(os.fstat(file.fileno()).st_size)}
            with self.open("PUT", place, content=file, headers=headers) as response:
                response.read()
                return dict(response.json())


def drive_tools(directory: WorkDirectory) -> list[AnyTool]:
    drive = _Drive(directory)

    @tool(effect="read")
    def drive_list(folderId: FileId | None = None, pageToken: str | None = None) -> dict[str, Any]:
        """List a Drive folder, by default this Habitat's."""
        return drive.search(f"{_literal(folderId or drive.folder())} in parents", pageToken)

    @tool(effect="read")
    def drive_search(query: str) -> dict[str, Any]:
        """Find Drive files by words in their names or text."""
        return drive.search(f"fullText contains {_literal(query)}")

    @tool(effect="idempotent")
    def drive_fetch(fileId: FileId) -> dict[str, object]:
        """Download a Drive file, and give its local path."""
        found = drive.get(f"files/{fileId}", fields=_FILE)
        if found["mimeType"].startswith("application/vnd.google-apps."):
            raise ToolError(f"{found['name']} is a folder or a Google document; use drive_list or drive_export")
        return drive.save(fileId, found["name"], f"files/{fileId}", alt="media", supportsAllDrives=True)

    @tool(effect="idempotent")
    def drive_export(fileId: FileId, format: Format) -> dict[str, object]:
        """Download a Google document, sheet or presentation, and give its local path."""
        ending = {"markdown": "md", "text": "txt"}.get(format, format)
        name = f"{drive.get(f'files/{fileId}', fields=_FILE)['name']}.{ending}"
        media_type = _EXPORTS.get(ending) or mimetypes.types_map[f".{ending}"]
        return drive.save(fileId, name, f"files/{fileId}/export", mimeType=media_type)

    @tool
    def drive_put(
        context: ToolContext,
        localPath: str,
        name: str | None = None,
        fileId: FileId | None = None,
        mimeType: Annotated[str, Field(pattern=r"^[\w.+-]+/[\w.+-]+$")] | None = None,
    ) -> dict[str, Any]:
        """Upload a file to this Habitat's Drive folder. With fileId it replaces that file's content."""
        with explained(localPath):
            if not (source := scope_of(directory, context).readable(localPath)).is_file():
                raise ToolError(f"There is no file {localPath}")
            return drive.put(source, name, fileId, mimeType or media_type_of(source.name))

    @tool(effect="idempotent")
    def drive_changes(context: ToolContext) -> dict[str, object]:
        """List what has changed in Drive since the last call of this tool."""
        database, folder = host_of(context).database, drive.folder()
        with database.transaction("read") as tx:  # a call that is run again starts where it did before
            start = records.get(tx, _CHANGES, context.idempotency_key) or records.get(tx, _CHANGES, folder)
        changes: list[object] = []
        page = {"nextPageToken": start or drive.get("changes/startPageToken")["startPageToken"]}
        while token := page.get("nextPageToken"):
            fields = f"nextPageToken,newStartPageToken,changes(fileId,removed,time,file({_FILE}))"
            page = drive.get("changes", pageToken=token, fields=fields, includeItemsFromAllDrives=True)
            changes += page.get("changes", [])
        with database.transaction("write") as tx:
            records.put(tx, _CHANGES, context.idempotency_key, start, 7 * 24 * 3600)
            records.put(tx, _CHANGES, folder, page["newStartPageToken"])
        return {"changes": changes} | ({} if start else {"note": "Changes are tracked from now on."})

    return [drive_list, drive_search, drive_fetch, drive_export, drive_put, drive_changes]


def _with_shared_drives(query: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in query.items() if value is not None} | {"supportsAllDrives": True}


def _literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"
