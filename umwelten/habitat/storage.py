"""The token for a Habitat's Drive folder: its own, or a short-lived one that Gaia relays."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime

import httpx2
from pydantic import ValidationError

from umwelten.core.errors import ToolError
from umwelten.habitat.config import Section
from umwelten.infra import masking
from umwelten.infra.errors import one_line
from umwelten.infra.routes import client_options

RENEW_EARLY_SECONDS = 300
_REFUSALS = {
    403: "this Habitat has been given no storage",
    409: "its storage has to be connected again",
    501: "storage is switched off there",
}


class _Scopes(Section):
    read: bool = True
    write: bool = False


class Relayed(Section):
    access_token: str
    expires_at: datetime
    folder_id: str
    scopes: _Scopes = _Scopes()


@dataclass(frozen=True)
class Grant:
    token: str = field(repr=False)
    folder_id: str
    may_read: bool
    may_write: bool
    expires_at: float


class NotRelayed(Exception):
    """Why a relay gave no token. `status` is that of its refusal, if it refused."""

    def __init__(self, cause: str, status: int = 0) -> None:
        super().__init__(cause)
        self.status = status


def has_storage(environ: Mapping[str, str]) -> bool:
    return bool(environ.get("GOOGLE_DRIVE_ACCESS_TOKEN") or _relay_url(environ))


class Storage:
    def __init__(self) -> None:
        self._relayed: Grant | None = None

    def grant(self, environ: Mapping[str, str], *, afresh: bool = False) -> Grant:
        """This blocks."""
        if token := environ.get("GOOGLE_DRIVE_ACCESS_TOKEN"):
            read_only = environ.get("GOOGLE_DRIVE_READ_ONLY", "").strip().lower() not in ("", "0", "false", "no")
            return Grant(token, environ.get("GOOGLE_DRIVE_FOLDER_ID") or "root", True, not read_only, float("inf"))
        if afresh or self._relayed is None or self._relayed.expires_at - time.time() < RENEW_EARLY_SECONDS:
            self._relayed = _from_gaia(environ)
        return self._relayed


def ask_relay(url: str, key: str, body: Mapping[str, str], seconds: float = 30) -> Relayed:
    """A Habitat asks its Gaia, and Gaia the SaaS, in the same way. This blocks."""
    try:
        with httpx2.Client(**client_options(url, seconds)) as client:
            response = client.post(url, headers={"authorization": f"Bearer {key}"}, json=body)
        if not response.is_success:
            raise NotRelayed(f"it answered {response.status_code}", response.status_code)
        found = Relayed.model_validate_json(response.content)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NotRelayed(f"it does not answer ({one_line(error, 200)})") from None
    except ValidationError:
        raise NotRelayed("its answer lacks a valid accessToken, expiresAt or folderId") from None
    masking.learn({"STORAGE_TOKEN": found.access_token})
    return found


def _relay_url(environ: Mapping[str, str]) -> str | None:
    gaia = environ.get("GAIA_URL")
    return environ.get("GAIA_STORAGE_TOKEN_URL") or (f"{gaia.rstrip('/')}/storage/token" if gaia else None)


def _from_gaia(environ: Mapping[str, str]) -> Grant:
    # Gaia knows whose storage is meant by the habitat's own key, so it would refuse an operator's GAIA_TOKEN.
    url, key = _relay_url(environ), environ.get("HABITAT_API_KEY", "").split(",")[0].strip()
    if not (url and key):
        raise ToolError("Drive needs GOOGLE_DRIVE_ACCESS_TOKEN, or GAIA_URL and HABITAT_API_KEY")
    try:
        found = ask_relay(url, key, {})
    except NotRelayed as error:
        raise ToolError(f"Gaia gave no storage token: {_REFUSALS.get(error.status, error)}") from None
    scopes = found.scopes
    return Grant(found.access_token, found.folder_id, scopes.read, scopes.write, found.expires_at.timestamp())
