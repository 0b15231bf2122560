"""The sessions of a Gaia's habitats, kept as a copy on this machine so that they are read like local ones."""

import contextlib
import hashlib
import json
import logging
import os
import shutil
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

import httpx2

from umwelten.infra.errors import InputError, ServiceError, one_line
from umwelten.infra.files import file_name_for, lock_file, write_atomically
from umwelten.infra.routes import client_options, is_loopback
from umwelten.sessions.lines import MISSHAPEN, moment
from umwelten.sessions.places import history_folder
from umwelten.sessions.sources.habitat import LIVE

log = logging.getLogger(__name__)

REQUEST_SECONDS = 10
WAKING_SECONDS = 150
MOST_SESSIONS = 1000


def _url_of(address: str) -> str:
    """Without a scheme, the token goes unencrypted only to this machine."""
    if "://" in address:
        return address
    with contextlib.suppress(ValueError):  # the first request reports it
        if is_loopback(plain := f"http://{address}"):
            return plain
    return f"https://{address}"


class Remote:
    """What one token may see of one Gaia."""

    def __init__(self, address: str, token: str) -> None:
        self._url, self._token = _url_of(address).rstrip("/"), token
        self._folder = history_folder() / "remote" / hashlib.sha256(self._url.encode()).hexdigest()[:16]

    @classmethod
    def configured(cls) -> "Remote | None":
        address = (os.environ.get("GAIA_HOST") or os.environ.get("GAIA_URL") or "").strip()
        token = os.environ.get("GAIA_TOKEN", "").strip()
        return cls(address, token) if address and token else None

    def folders(self) -> list[Path]:
        return sorted(self._folder.glob("*/sessions"))

    def folder_of(self, habitat: str) -> Path:
        return self._folder / file_name_for(habitat) / "sessions"

    def copy_awake(self) -> None:
        """A search wakes nobody. Where Gaia cannot be reached, the copy stays as it is."""
        behind = []
        try:
            for each in self._listed("habitats"):
                name, used = str(each["id"]), moment(each.get("lastActivityAt"))
                if each.get("state") == "awake":
                    self._try_copy(name)
                elif not (copied := self._copied_at(name)) or (used and used.timestamp() > copied + 60):
                    behind.append(name)
        except (ServiceError, *MISSHAPEN) as error:
            log.warning("The sessions of Gaia's habitats may be out of date: %s.", one_line(error))
        if behind:
            remedy = "`umwelten sessions habitat list --habitat ID` wakes one and fetches them"
            log.warning(
                "These habitats sleep, and may have newer sessions: %s. %s.", one_line(", ".join(behind)), remedy
            )

    def copy(self, habitat: str, seconds: float = WAKING_SECONDS) -> None:
        if habitat.strip(".") == "" or "/" in habitat:
            raise InputError(f'"{one_line(habitat, 60)}" is no id of a habitat')
        route, folder = f"habitats/{quote(habitat, safe='')}/sessions", self.folder_of(habitat)
        listed = self._listed(f"{route}?limit={MOST_SESSIONS}", seconds)
        history_folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with lock_file(folder.parent / "lock"):
            kept = {self._copy_session(habitat, route, each) for each in listed}
            for gone in set(folder.glob("*")) - kept if len(listed) < MOST_SESSIONS else ():
                shutil.rmtree(gone, ignore_errors=True)
            (folder.parent / "copied").write_text(str(time.time()))

    def _try_copy(self, habitat: str) -> None:
        try:
            self.copy(habitat, REQUEST_SECONDS)
        except ServiceError as error:
            log.warning("The sessions of %s may be out of date: %s.", habitat, error)

    def _copied_at(self, habitat: str) -> float | None:
        mark = self.folder_of(habitat).parent / "copied"
        return mark.stat().st_mtime if mark.exists() else None

    def _copy_session(self, habitat: str, route: str, listed: dict[str, Any]) -> Path:
        name = f"{habitat}/{listed['sessionId']}"
        folder, meta = self.folder_of(habitat) / file_name_for(name), json.dumps(listed | {"sessionId": name})
        if not (folder / "meta.json").exists() or (folder / "meta.json").read_text() != meta:
            lines = self._get(f"{route}/{quote(listed['sessionId'], safe='')}/transcript", WAKING_SECONDS).content
            folder.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / LIVE, lines)
            write_atomically(folder / "meta.json", meta)
        return folder

    def _listed(self, route: str, seconds: float = REQUEST_SECONDS) -> list[dict[str, Any]]:
        try:
            found = self._get(route, seconds).json()
            return list(found if isinstance(found, list) else found[route.partition("?")[0].rpartition("/")[2]])
        except MISSHAPEN:
            raise ServiceError(f"There is no Gaia at {self._url}") from None

    def _get(self, route: str, seconds: float) -> httpx2.Response:
        try:
            with httpx2.Client(**client_options(self._url, seconds)) as client:
                reply = client.get(f"{self._url}/api/{route}", headers={"authorization": f"Bearer {self._token}"})
        except (httpx2.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise ServiceError(f"Gaia does not answer at {self._url} ({type(error).__name__})") from None
        if not reply.is_success:
            cause = "it refuses GAIA_TOKEN" if reply.status_code == 401 else one_line(reply.text, 200)
            raise ServiceError(f"Gaia answered {reply.status_code}: {cause}")
        return reply
