"""Who is calling: the subject of a JWT, the holder of an API key, or whoever is at this machine."""

import hashlib
import hmac
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from umwelten.core.store.visibility import Viewer
from umwelten.core.task import checked_id
from umwelten.infra import masking
from umwelten.infra.errors import ConfigError, InputError
from umwelten.infra.processes import login_name
from umwelten.infra.tokens import PEER, Issuer, Jwks, Keys, OwnKey, PublicKey

KEY_HOLDER = "bearer-user"
# Tasks are made under these names by others than a token's subject.
RESERVED = (KEY_HOLDER, "schedule")
_WEB = re.compile(r"https?://[!-~]+")


@dataclass(frozen=True)
class User:
    id: str
    is_operator: bool
    name: str | None = None
    email: str | None = None
    expires_at: float | None = None
    issuer: str | None = None
    """The URL of the outside service that signed `token`."""
    token: str | None = field(default=None, repr=False)
    is_passed_on: bool = False
    """Gaia has signed for them."""

    @property
    def viewer(self) -> Viewer:
        return Viewer(self.id, self.is_operator)


def is_same(given: str, secret: str) -> bool:
    """The time that it takes does not tell how much of a guess was right."""
    return hmac.compare_digest(given.encode(errors="replace"), secret.encode())


def checked_user_id(given: object) -> str:
    if (user_id := checked_id("A user id", given)) in RESERVED or user_id.startswith(PEER):
        raise InputError(f"The user id {user_id} is reserved")
    return user_id


class Doorkeeper:
    def __init__(self, environ: Mapping[str, str], prefix: str, own_key: OwnKey) -> None:
        def setting(name: str) -> str | None:
            return environ.get(f"{prefix}_{name}", "").strip() or None

        self._keys = [key for each in (setting("API_KEY") or "").split(",") if (key := each.strip())]
        if setting("API_KEY") and not (self._keys and all(re.fullmatch(r"[!-~]+", key) for key in self._keys)):
            raise ConfigError(f"{prefix}_API_KEY must be one or more keys without spaces, with commas between them")
        masking.learn({f"{prefix}_API_KEY_{number}": key for number, key in enumerate(self._keys)})
        self._own_key, self._has_own_key = own_key, False
        self._own = Issuer(own_key, OwnKey.AUDIENCE, OwnKey.NAME)
        self._outside = _outside_issuer(
            prefix, *map(setting, ("AUTH_AUDIENCE", "AUTH_JWKS_URL", "AUTH_PUBLIC_KEY", "AUTH_ISSUER"))
        )
        self.gaia: Issuer | None = None
        """It passes on callers whom it has checked, under whatever id they have there."""
        if pem := setting("GAIA_PUBLIC_KEY"):
            self.gaia = Issuer(PublicKey(pem, f"{prefix}_GAIA_PUBLIC_KEY"), setting("GAIA_AUDIENCE") or "", OwnKey.NAME)
        issuer, jwks = setting("AUTH_ISSUER") or "", urlsplit(setting("AUTH_JWKS_URL") or "")
        self.authorization_server = (
            issuer if _WEB.fullmatch(issuer) else jwks.netloc and f"{jwks.scheme}://{jwks.netloc}"
        )
        """Where MCP clients are sent for a token, unless that is this server."""

    @property
    def mode(self) -> str:
        # Losing the key's file must not open a running server to all.
        self._has_own_key = self._has_own_key or self._own_key.path.exists()
        ways = {"jwt": self._outside or self.gaia or self._has_own_key, "bearer": self._keys}
        return "+".join(name for name, is_on in ways.items() if is_on) or "open"

    async def identify(self, token: str | None) -> User | None:
        if self.mode == "open":
            return User(login_name(), is_operator=True)
        if not token:
            return None
        if any(is_same(token, key) for key in self._keys):
            return User(KEY_HOLDER, is_operator=True)
        if self.gaia and (claims := await self.gaia.claims_of(token)):
            return user_from(claims, None, is_passed_on=True)
        if claims := await self._own.claims_of(token):
            return user_from(claims, None)
        claims = await self._outside.claims_of(token) if self._outside else None
        return user_from(claims, token) if claims else None

    async def fault_of(self, token: str) -> str:
        """Why `identify` refuses it."""
        for issuer in filter(None, (self.gaia, self._own, self._outside)):
            if found := await issuer.judge(token):
                return found if isinstance(found, str) else "The token's subject cannot be a user id"
        return "It is neither a key of this server nor signed by an issuer that it knows"

    def fingerprint(self) -> str:
        """Changes when a key does, so that what was granted under the old one ends."""
        own = self._own_key.public_pem() if self._own_key.path.exists() else None
        return hashlib.sha256(json.dumps([own, self._keys]).encode()).hexdigest()


def _outside_issuer(
    prefix: str, audience: str | None, url: str | None, pem: str | None, name: str | None
) -> Issuer | None:
    if not (audience or url or pem or name):
        return None
    if not audience or bool(url) == bool(pem):
        raise ConfigError(
            f"JWTs need {prefix}_AUTH_AUDIENCE and exactly one of {prefix}_AUTH_JWKS_URL and {prefix}_AUTH_PUBLIC_KEY"
        )
    if url and not _WEB.fullmatch(url):
        raise ConfigError(f"{prefix}_AUTH_JWKS_URL must be an http or https URL")
    keys: Keys = Jwks(url) if url else PublicKey(str(pem), f"{prefix}_AUTH_PUBLIC_KEY")
    return Issuer(keys, audience, name)


def user_from(claims: Mapping[str, Any], outside_token: str | None, *, is_passed_on: bool = False) -> User | None:
    def text(name: str) -> str | None:
        return value if isinstance(value := claims.get(name), str) and value.isprintable() else None

    try:
        user_id = checked_id("A user id", claims["sub"]) if is_passed_on else checked_user_id(claims["sub"])
    except InputError:
        return None
    issuer = text("iss") if outside_token and _WEB.fullmatch(text("iss") or "") else None
    expiry = float(min(int(claims["exp"]), 10**10))
    is_operator = claims.get("operator") is True
    return User(user_id, is_operator, text("name"), text("email"), expiry, issuer, outside_token, is_passed_on)
