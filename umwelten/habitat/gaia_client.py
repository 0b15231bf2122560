"""What a Habitat asks of its Gaia: where a peer is, and a token for GitHub."""

import base64
import contextlib
import hashlib
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import httpx2

from umwelten.infra import masking
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.git import without_credentials
from umwelten.infra.routes import client_options

GITHUB = "https://github.com/"
LOGIN = "GIT_LOGIN_"
# For so long a Gaia that does not answer is taken to be restarting.
RESTART_SECONDS = 120
_REQUEST_SECONDS = 60


@dataclass(frozen=True)
class Address:
    url: str
    token: str | None = field(repr=False)


class GaiaClient:
    """Its calls block."""

    def __init__(self, url: str, token: str) -> None:
        self._url, self._token = url.rstrip("/"), token

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "GaiaClient | None":
        url = environ.get("GAIA_URL", "").strip()
        token = (environ.get("GAIA_TOKEN") or environ.get("HABITAT_API_KEY", "")).split(",")[0].strip()
        return cls(url, token) if url and token else None

    def resolve(self, wanted: Mapping[str, Any]) -> Address | str:
        """A peer's address with a token for it, or else what the peer waits for. Asking wakes it."""
        deadline = time.monotonic() + RESTART_SECONDS
        while True:
            try:
                found = self._post("/directory/resolve", wanted)
                break
            except httpx2.TransportError as error:
                if time.monotonic() > deadline:
                    raise ServiceError(f"Gaia does not answer at {self._url}: {one_line(error, 200)}") from None
                time.sleep(1)
        return Address(found["url"], found["token"]) if "token" in found else str(found["waitingFor"])

    def github_token(self) -> str | None:
        with contextlib.suppress(httpx2.TransportError, ServiceError):
            masking.learn({"GITHUB_TOKEN": (token := str(self._post("/github/token", {"kind": "read"})["token"]))})
            return token
        return None

    def _post(self, path: str, body: Mapping[str, Any]) -> dict[str, Any]:
        try:
            with httpx2.Client(**client_options(self._url, _REQUEST_SECONDS)) as client:
                reply = client.post(self._url + path, json=body, headers={"authorization": f"Bearer {self._token}"})
            found: dict[str, Any] = reply.json()
        except (ValueError, httpx2.InvalidURL):
            raise ServiceError(f"There is no Gaia at {self._url}, which GAIA_URL names") from None
        if not reply.is_success:
            raise ServiceError(f"Gaia refused: {found.get('error', reply.status_code)}")
        return found


def git_variables(environ: Mapping[str, str], url: str) -> dict[str, str]:
    """For a fetch by a habitat of a fleet. The GitHub token that it was started with lasts only an hour."""
    if whole := environ.get(login_variable(url)):
        return _git_setting(f"url.{whole}.insteadOf", url)
    gaia = GaiaClient.of(environ) if url.startswith(GITHUB) and "HABITAT_ID" in environ else None
    return github_login(gaia.github_token() or environ.get("GITHUB_TOKEN")) if gaia else {}


def github_login(token: str | None) -> dict[str, str]:
    """Variables with which git sends the token to GitHub alone, and leaves it in no file."""
    if not token:
        return {}
    header = f"Authorization: Basic {base64.b64encode(f'x-access-token:{token}'.encode()).decode()}"
    return _git_setting(f"http.{GITHUB}.extraheader", header)


def login_variable(url: str) -> str:
    """The secret that has this repository's URL with its password."""
    return LOGIN + hashlib.sha256(without_credentials(url).encode(errors="replace")).hexdigest()[:8].upper()


def _git_setting(key: str, value: str) -> dict[str, str]:
    return {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": key, "GIT_CONFIG_VALUE_0": value}
