"""The Drive tools, against a stand-in for Drive and for Gaia's relay."""

import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.support.habitats import Driver, put
from tests.support.stand_in import Response, stand_in

DOCUMENT = "application/vnd.google-apps.document"
LITERAL = r"'((?:[^'\\]|\\['\\])*)'"


class Drive:
    def __init__(self):
        self.files = {"doc": {"id": "doc", "name": "../Ada's plan", "mimeType": DOCUMENT, "parents": ["home"]}}
        self.contents, self.changes, self.tokens = {"doc": b"# Plan"}, [], []
        self.minutes, self.may_write, self.relay_status = 60, True, 200

    def __call__(self, request):
        path, query = urlsplit(request.path).path, dict(parse_qsl(urlsplit(request.path).query))
        if path == "/storage/token":
            assert request.headers["authorization"] == "Bearer first-habitat-key"
            self.tokens.append(f"drive-token-{len(self.tokens)}")
            expiry = (datetime.now(UTC) + timedelta(minutes=self.minutes)).isoformat()
            grant = {"accessToken": self.tokens[-1], "expiresAt": expiry, "folderId": "home"}
            return Response(grant | {"scopes": {"read": True, "write": self.may_write}}, self.relay_status)
        if request.headers["authorization"] != f"Bearer {self.tokens[-1]}":
            return Response({"error": {"message": "Invalid Credentials"}}, 401)
        match request.method, path.removeprefix("/upload").removeprefix("/drive/v3").split("/")[1:]:
            case "GET", ["files"]:
                found = re.fullmatch(
                    rf"(?:{LITERAL} in parents|fullText contains {LITERAL}) and trashed = false", query["q"]
                )
                words = re.sub(r"\\(.)", r"\1", found[2] or "")
                return Response({"files": [each for each in self.files.values() if words in each["name"]]})
            case "GET", ["files", name, *export] if name in self.files:
                return Response(self.contents[name] if export or query.get("alt") == "media" else self.files[name])
            case "POST" | "PATCH", ["files", *name] if query["uploadType"] == "resumable":
                name = name[0] if name else f"file{len(self.files)}"
                self.files[name] = (
                    self.files.get(name, {"id": name, "mimeType": request.headers["x-upload-content-type"]})
                    | request.json
                )
                return Response({}, headers={"location": f"{self.url}/session/{name}"})
            case "PUT", ["session", name]:
                self.contents[name] = request.data
                self.changes.append({"fileId": name})
                return Response(self.files[name])
            case "GET", ["changes", "startPageToken"]:
                return Response({"startPageToken": str(len(self.changes))})
            case "GET", ["changes"]:  # one on a page
                start = int(query["pageToken"])
                after = (
                    {"nextPageToken": str(start + 1)}
                    if self.changes[start + 1 :]
                    else {"newStartPageToken": str(len(self.changes))}
                )
                return Response({"changes": self.changes[start : start + 1], **after})
        return Response({"error": {"message": "File not found"}}, 404)


@pytest.fixture
async def setting(tmp_path, engine, monkeypatch):
    with stand_in(drive := Drive()) as (drive.url, _):
        for name in ("GAIA_URL", "GOOGLE_DRIVE_API_URL"):
            monkeypatch.setenv(name, drive.url)
        monkeypatch.setenv("HABITAT_API_KEY", "first-habitat-key,second-habitat-key")
        yield await Driver.open(put(tmp_path, {"notes.txt": "one", "secrets.json": "{}"})), drive


async def test_files_go_up_are_found_and_come_down(setting, tmp_path):
    call, drive = setting
    assert (await call("drive_changes"))["changes"] == []

    made = await call("drive_put", localPath="notes.txt")
    put(tmp_path, {"notes.txt": "two"})
    await call("drive_put", localPath="notes.txt", fileId=made["id"])
    fetched, exported = (
        await call("drive_fetch", fileId=made["id"]),
        await call("drive_export", fileId="doc", format="md"),
    )

    assert (made["name"], made["parents"], made["mimeType"]) == ("notes.txt", ["home"], "text/plain")
    assert [(tmp_path / each["path"]).read_text() for each in (fetched, exported)] == ["two", "# Plan"]
    assert (tmp_path / exported["path"]).resolve().parent == tmp_path / "storage-cache" / "doc"
    assert len((await call("drive_list"))["files"]) == 2
    assert [each["id"] for each in (await call("drive_search", query="Ada's"))["files"]] == ["doc"]
    assert [len((await call("drive_changes"))["changes"]) for _ in range(2)] == [2, 0]
    assert "drive_export" in await call("drive_fetch", fileId="doc")
    assert "File not found" in await call("drive_fetch", fileId="nope")
    assert "holds secrets" in await call("drive_put", localPath="secrets.json")
    assert len(drive.tokens) == 1


async def test_the_relayed_token_is_renewed_and_its_scopes_and_refusals_hold(setting):
    call, drive = setting
    await call("drive_list")
    drive.tokens.append("the one before is withdrawn")
    drive.minutes, drive.may_write = 4, False

    assert (await call("drive_search", query="plan"))["files"]
    assert "may not write" in await call("drive_put", localPath="notes.txt")
    drive.relay_status = 409
    assert "has to be connected again" in await call("drive_list")
