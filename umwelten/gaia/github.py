"""Tokens of a GitHub App, each good only for a habitat's own repositories."""

import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import httpx2
import jwt

from umwelten.gaia.entry import Entry
from umwelten.infra import masking
from umwelten.infra.errors import ServiceError, UmweltenError, one_line
from umwelten.infra.git import url_of
from umwelten.infra.routes import client_options

Kind = Literal["read", "write"]
CACHED_SECONDS = 50 * 60
_PERMISSIONS = {
    "read": {"contents": "read"},
    "write": {"contents": "write", "issues": "write", "pull_requests": "write"},
}
_REPOSITORY = re.compile(r"(?:https://(?:[^/@]+@)?|ssh://git@|git@)github\.com[/:]([\w.-]+)/([\w.-]+?)(?:\.git)?/?")


class NotGranted(UmweltenError):
    """The habitat has no such scope."""


class NotSetUp(UmweltenError):
    """Gaia has no such service."""


@dataclass(frozen=True)
class Token:
    value: str = field(repr=False)
    expires_at: str
    repositories: list[str] | None
    """None for all of the installation's."""


def scope_of(entry: Entry, kind: Kind) -> list[str] | None:
    """Reading covers what is declared, Owned and Mounted. Writing is never derived."""
    declared = getattr(entry.github, kind, [])
    if declared == "org":
        return None
    derived = (repository_at(url) for url in entry.repositories()) if kind == "read" else ()
    return sorted({*(name.rpartition("/")[2] for name in declared), *(each[1] for each in derived if each)})


def repository_at(url: str) -> tuple[str, str] | None:
    """Its owner and name, if it is on GitHub."""
    return (found[1], found[2]) if (found := _REPOSITORY.fullmatch(url_of(url))) else None


class GitHubApp:
    """Its methods block."""

    def __init__(self, environ: Mapping[str, str]) -> None:
        self._app, self._installation, self._key_file = (
            environ.get(f"GITHUB_APP_{name}", "").strip() for name in ("ID", "INSTALLATION_ID", "PRIVATE_KEY_FILE")
        )
        self._url = environ.get("GITHUB_API_URL", "https://api.github.com").strip().rstrip("/")
        self._cached: dict[object, tuple[float, Token]] = {}
        self._owner: str | None = None
        self._minting = threading.Lock()

    @property
    def is_set_up(self) -> bool:
        return bool(self._app and self._installation and self._key_file)

    def token_for(self, entry: Entry, kind: Kind) -> Token:
        if not self.is_set_up:
            raise NotSetUp("Gaia has no GitHub App; set GITHUB_APP_ID, _INSTALLATION_ID and _PRIVATE_KEY_FILE")
        if (scope := scope_of(entry, kind)) == []:
            raise NotGranted(f"{entry.id} may {kind} no repository; grant_github_access gives it some")
        if scope is None and (owned := repository_at(entry.contract.git_url or "")) and self._is_public(*owned):
            raise NotGranted(f"The repository of {entry.id} is public, so it may not read the whole organisation")
        # GitHub refuses a token that names a repository outside the installation, such as a stranger's public one.
        outside = self._outside(entry) if scope and kind == "read" else set()
        if scope and not (scope := [name for name in scope if name not in outside]):
            raise NotGranted(f"The repositories of {entry.id} are not the GitHub App's")
        return self._mint(kind, scope)

    def _mint(self, kind: Kind, scope: list[str] | None) -> Token:
        key = kind, scope and tuple(scope)
        with self._minting:
            if key not in self._cached or time.monotonic() - self._cached[key][0] > CACHED_SECONDS:
                body = {"permissions": _PERMISSIONS[kind]} | ({"repositories": scope} if scope else {})
                found = self._call(f"/app/installations/{self._installation}/access_tokens", self._proof(), body)
                if not isinstance(found.get("token"), str):
                    raise ServiceError("GitHub's answer holds no token")
                masking.learn({"GITHUB_TOKEN": str(found["token"])})
                self._cached[key] = time.monotonic(), Token(str(found["token"]), str(found.get("expires_at")), scope)
            return self._cached[key][1]

    def _outside(self, entry: Entry) -> set[str]:
        """Names that only a repository of another owner has brought into the scope."""
        if not (derived := [found for url in entry.repositories() if (found := repository_at(url))]):
            return set()
        if self._owner is None:
            account = self._call(f"/app/installations/{self._installation}", self._proof()).get("account")
            self._owner = str(account.get("login", "")).casefold() if isinstance(account, dict) else ""
        ours = {name for owner, name in derived if owner.casefold() == self._owner}
        return {name for _, name in derived} - ours - set(getattr(entry.github, "read", ()))

    def _is_public(self, owner: str, name: str) -> bool:
        return self._call(f"/repos/{owner}/{name}", self._mint("read", None).value).get("private") is not True

    def _proof(self) -> str:
        now = int(time.time())
        try:  # GitHub takes ten minutes at most, by its own clock
            pem = Path(self._key_file).expanduser().read_bytes()
            return jwt.encode({"iss": self._app, "iat": now - 60, "exp": now + 540}, pem, "RS256")
        except (OSError, ValueError, TypeError, jwt.PyJWTError):
            raise ServiceError("GITHUB_APP_PRIVATE_KEY_FILE must name a readable RSA key in PEM form") from None

    def _call(self, path: str, bearer: str, body: object = None) -> dict[str, object]:
        headers = {"authorization": f"Bearer {bearer}", "accept": "application/vnd.github+json"}
        try:
            with httpx2.Client(**client_options(self._url, 15)) as client:
                reply = client.request("POST" if body else "GET", self._url + path, json=body, headers=headers)
            found = dict(reply.json())
        except (httpx2.HTTPError, ValueError, TypeError) as error:
            raise ServiceError(f"GitHub does not answer: {one_line(error, 200)}") from None
        if not reply.is_success:
            raise ServiceError(f"GitHub answered {reply.status_code}: {one_line(found.get('message'), 200)}")
        return found
