"""How `umwelten gaia` reaches a running Gaia."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote

import httpx2
import typer

from umwelten.cli import common
from umwelten.gaia import address
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import InputError, ServiceError, one_line
from umwelten.infra.processes import login_name
from umwelten.infra.routes import client_options

TOKEN_SECONDS = 3600

DataDir = Annotated[
    Path | None,
    typer.Option(
        "--data-dir", "--work-dir", "-w", metavar="DIR", help="Gaia's folder. [default: GAIA_DATA_DIR, or ./gaia-data]"
    ),
]
Url = Annotated[
    str | None,
    typer.Option("--url", metavar="URL", help="A Gaia elsewhere, whose token is in GAIA_TOKEN. [default: GAIA_URL]"),
]


class Gaia:
    def __init__(self, data_dir: Path | None, url: str | None) -> None:
        self.directory = None
        if given := url or (None if data_dir else os.environ.get("GAIA_URL")):
            self.url = given.strip().rstrip("/")
            if not re.fullmatch(r"https?://[^/\s]\S*", self.url):
                raise InputError(f'Gaia is reached at an http or https URL, not "{one_line(given, 80)}"')
        else:
            self.directory = WorkDirectory.locate(
                data_dir or os.environ.get("GAIA_DATA_DIR") or address.DATA_DIR, None, "HABITAT", ""
            )
            self.url = address.url_in(self.directory)

    def token(self) -> str:
        if self.directory:
            return address.token_for(self.directory, login_name(), True, TOKEN_SECONDS)
        if not re.fullmatch(r"[!-~]+", token := os.environ.get("GAIA_TOKEN", "").strip()):
            raise InputError("Set GAIA_TOKEN; `umwelten token NAME --operator -w DIR` makes one where Gaia runs")
        return token

    def call(self, method: str, *path: str, body: object = None, **query: Any) -> Any:
        with self._request(method, path, json=body, params=query) as reply:
            return json.loads(reply.read())

    def events(self, *path: str, body: object) -> Iterator[dict[str, Any]]:
        with self._request("POST", path, json=body, headers={"accept": "text/event-stream"}) as reply:
            yield from (json.loads(event.data) for event in httpx2.EventSource(reply) if event.data)

    @contextlib.contextmanager
    def _request(self, method: str, path: tuple[str, ...], **options: Any) -> Iterator[httpx2.Response]:
        if {"", ".", ".."} & {each.strip() for each in path} or "/" in "".join(path):
            raise InputError("That is no id or name")
        url = "/".join([self.url, "api", *(quote(each, safe="", errors="replace") for each in path)])
        patient = client_options(url)
        patient["timeout"] = httpx2.Timeout(None, connect=10)
        try:
            with (
                httpx2.Client(headers={"authorization": f"Bearer {self.token()}"}, **patient) as client,
                client.stream(method, url, **options) as reply,
            ):
                if not reply.is_success:
                    refusal = json.loads(reply.read())
                    for line in refusal.get("log", "").splitlines():
                        common.report(line)
                    raise ServiceError(refusal.get("error") or f"Gaia answered {reply.status_code}")
                yield reply
        except httpx2.ConnectError as error:
            if self.directory:
                raise address.not_running(self.directory) from None
            raise ServiceError(f"Gaia does not answer at {self.url}: {one_line(error, 200)}") from None
        except httpx2.TransportError:
            raise ServiceError("Gaia broke off. It goes on with what it had been asked when it runs again") from None
        except (json.JSONDecodeError, httpx2.InvalidURL):
            raise ServiceError(f"There is no Gaia at {self.url}") from None
