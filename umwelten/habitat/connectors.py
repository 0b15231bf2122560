"""Users' own accounts at other services: connecting one by OAuth, and keeping its token fresh."""

import base64
import hashlib
import re
import secrets
import time
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic import Field, TypeAdapter

from umwelten.core.store import records
from umwelten.habitat.config import Section
from umwelten.habitat.vault import own_name
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.database import Database
from umwelten.infra.errors import ConfigError, InputError, ServiceError, one_line
from umwelten.infra.files import lock_file
from umwelten.infra.json_files import checked
from umwelten.infra.routes import client_options

RENEW_EARLY_SECONDS = 60
_FRESH = "fresh-token"
_URL = r"^https?://\S+$"


class Connector(Section):
    authorize_url: str = Field(pattern=_URL)
    token_url: str = Field(pattern=_URL)
    user_url: str | None = Field(None, pattern=_URL)
    """Says whose a token is, so that the account can serve as a sign-in."""
    scopes: list[str] = []
    secret_prefix: str = Field(pattern=r"^[A-Za-z_]\w*$")
    """Its secrets are PREFIX_CLIENT_ID and PREFIX_CLIENT_SECRET, and a user's PREFIX_REFRESH_TOKEN:USER."""


_CONNECTOR = TypeAdapter(Connector)
_X = {
    "authorizeUrl": "https://x.com/i/oauth2/authorize",
    "tokenUrl": "https://api.x.com/2/oauth2/token",
    "userUrl": "https://api.x.com/2/users/me",
    "scopes": ["tweet.read", "users.read", "bookmark.read", "offline.access"],
    "secretPrefix": "TWITTER",
}


class Refused(InputError):
    """The provider no longer accepts a code or a refresh token."""


@dataclass(frozen=True)
class SignIn:
    """One that has begun. The browser goes to `url`, and comes back with `state` and a code that needs `verifier`."""

    url: str
    state: str
    verifier: str = field(repr=False)


def connector_names(directory: WorkDirectory) -> list[str]:
    return sorted({*directory.config().connectors, *(["x"] if directory.secret("TWITTER_CLIENT_ID") else [])})


class Provider:
    """Its methods block."""

    def __init__(self, directory: WorkDirectory, database: Database, name: str) -> None:
        if name not in connector_names(directory):
            raise ConfigError(f'There is no connector "{one_line(name, 80)}" in config.json')
        given = directory.config().connectors.get(name, {})
        defaults = _X if name == "x" else {"secretPrefix": re.sub(r"\W", "_", name, flags=re.ASCII).upper()}
        whole = {**defaults, **given} if isinstance(given, dict) else given
        self.name, self._directory, self._database = name, directory, database
        self._connector = checked(directory.config_file, _CONNECTOR, whole, "connectors", name)

    def begin_sign_in(self, redirect_uri: str) -> SignIn:
        state, verifier = secrets.token_urlsafe(24), secrets.token_urlsafe(48)
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).decode().rstrip("=")
        query = {"response_type": "code", "client_id": self._client_id(), "redirect_uri": redirect_uri, "state": state}
        query |= {"code_challenge": challenge, "code_challenge_method": "S256"}
        query |= {"scope": " ".join(self._connector.scopes)} if self._connector.scopes else {}
        return SignIn(str(httpx2.URL(self._connector.authorize_url).copy_merge_params(query)), state, verifier)

    def redeem(self, code: str, redirect_uri: str, verifier: str) -> dict[str, Any]:
        return self._tokens(
            grant_type="authorization_code", code=code, redirect_uri=redirect_uri, code_verifier=verifier
        )

    def account_of(self, tokens: dict[str, Any]) -> str:
        if (url := self._connector.user_url) is None:
            raise ConfigError(f"The connector {self.name} needs a userUrl in order to sign people in")
        match self._ask("GET", url, headers={"authorization": f"Bearer {tokens['access_token']}"}):
            case {"sub": found} | {"id": found} | {"data": {"id": found}} if found and isinstance(found, str | int):
                return f"{self.name}:{found}"
        raise ServiceError(f"{self.name} did not say whose the account is")

    def keep(self, user_id: str, tokens: dict[str, Any]) -> None:
        if refresh := tokens.get("refresh_token"):  # first, for the one before it may be void already
            self._directory.vault.set(self._secret("REFRESH", user_id), str(refresh))
        self._directory.vault.set(self._secret("ACCESS", user_id), tokens["access_token"])
        lasts = str(tokens.get("expires_in") or "")
        with self._database.transaction("write") as tx:
            seconds = float(lasts) - RENEW_EARLY_SECONDS if re.fullmatch(r"\d{1,10}(\.\d+)?", lasts) else None
            records.put(tx, _FRESH, self._secret("ACCESS", user_id), time.time(), seconds)

    def is_connected(self, user_id: str) -> bool:
        return any(self._directory.vault.get(self._secret(kind, user_id)) for kind in ("ACCESS", "REFRESH"))

    def disconnect(self, user_id: str) -> None:
        for kind in ("ACCESS", "REFRESH"):
            self._directory.vault.remove(self._secret(kind, user_id))

    def access_token(self, user_id: str) -> str | None:
        """A refresh token may be good for one use only, so one process at a time renews."""
        vault, name = self._directory.vault, self._secret("ACCESS", user_id)
        with lock_file(self._directory.store_folder / f"{self._connector.secret_prefix}.lock"):
            with self._database.transaction("read") as tx:
                if records.get(tx, _FRESH, name) and (token := vault.get(name)):
                    return token
            if not (refresh := vault.get(self._secret("REFRESH", user_id))):
                return None
            try:
                self.keep(user_id, self._tokens(grant_type="refresh_token", refresh_token=refresh))
            except Refused:
                return None
            return vault.get(name)

    def _secret(self, kind: str, user_id: str) -> str:
        return own_name(f"{self._connector.secret_prefix}_{kind}_TOKEN", user_id)

    def _client_id(self) -> str:
        name = f"{self._connector.secret_prefix}_CLIENT_ID"
        if found := self._directory.secret(name):
            return found
        raise ConfigError(f"The connector {self.name} needs the secret {name}")

    def _tokens(self, **form: str) -> dict[str, Any]:
        client_id, secret = self._client_id(), self._directory.secret(f"{self._connector.secret_prefix}_CLIENT_SECRET")
        basic = (quote(client_id, safe=""), quote(secret, safe="")) if secret else None
        found = self._ask("POST", self._connector.token_url, data=form | {"client_id": client_id}, auth=basic)
        if isinstance(found.get("access_token"), str) and found["access_token"]:
            return found
        kind = ConfigError if found.get("error") in ("invalid_client", "unauthorized_client") else Refused
        raise kind(f"{self.name} gave no token: {one_line(found.get('error_description') or found.get('error'), 200)}")

    def _ask(self, method: str, url: str, **request: Any) -> dict[str, Any]:
        try:
            with httpx2.Client(headers={"accept": "application/json"}, **client_options(url)) as client:
                response = client.request(method, url, **request)
            if response.status_code < 500 and response.status_code != 429 and isinstance(response.json(), dict):
                return dict(response.json())
        except (httpx2.HTTPError, ValueError) as error:
            raise ServiceError(f"{self.name} gave no usable answer: {one_line(error, 200)}") from None
        raise ServiceError(f"{self.name} answered with the status {response.status_code}")
