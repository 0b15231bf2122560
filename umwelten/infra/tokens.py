"""JWTs: checking one against a public key or a JWKS, and issuing one with a key of our own."""

import asyncio
import logging
import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import httpx2
import jwt
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from umwelten.infra.errors import ConfigError, ServiceError, one_line
from umwelten.infra.files import write_atomically
from umwelten.infra.routes import client_options

log = logging.getLogger(__name__)

ALGORITHMS = [*(f"{family}{bits}" for family in ("RS", "PS") for bits in (256, 384, 512)), "ES256", "ES384"]
PEER = "habitat:"
"""With its id after it, the subject under which one habitat of a fleet calls another."""
LEEWAY_SECONDS = 5
JWKS_SECONDS = 600
# Anybody can make up a key id, so that alone fetches the set no more often than this.
JWKS_PAUSE_SECONDS = 2
# For so long, keys that cannot be fetched again are still believed.
JWKS_STALE_SECONDS = 24 * 3600
# These are raised only once the signature has been checked.
_CLAIM_FAULTS = (
    jwt.ExpiredSignatureError,
    jwt.ImmatureSignatureError,
    jwt.InvalidAudienceError,
    jwt.InvalidIssuerError,
    jwt.MissingRequiredClaimError,
)


class Keys(Protocol):
    async def named(self, key_id: object) -> list[Any]: ...


@dataclass(frozen=True)
class Issuer:
    """Somebody whose tokens are believed."""

    keys: Keys
    audience: str
    name: str | None

    async def claims_of(self, token: str) -> dict[str, Any] | None:
        """None unless it is signed by this issuer, for this audience, with a subject and an expiry that is to come."""
        return found if isinstance(found := await self.judge(token), dict) else None

    async def judge(self, token: str) -> dict[str, Any] | str | None:
        """Its claims, or what is wrong with them. None if it is not signed by this issuer."""
        try:
            key_id = jwt.get_unverified_header(token).get("kid")
        except (jwt.PyJWTError, RecursionError):
            return None
        for key in await self.keys.named(key_id):
            try:
                options: Any = {"require": ["exp", "aud", "sub"]}
                return jwt.decode(
                    token, key, ALGORITHMS, options, audience=self.audience, issuer=self.name, leeway=LEEWAY_SECONDS
                )
            except _CLAIM_FAULTS as error:
                return "The token has expired" if isinstance(error, jwt.ExpiredSignatureError) else str(error)
            except (jwt.PyJWTError, TypeError, ValueError, OverflowError) as error:  # or a key of another kind
                log.debug("A token was refused: %s", one_line(error))
        return None


class PublicKey:
    def __init__(self, pem: str, source: str) -> None:
        """An environment variable often has `\\n` for its line ends."""
        try:
            self._key = serialization.load_pem_public_key(pem.replace("\\n", "\n").strip().encode())
        except (ValueError, UnsupportedAlgorithm):
            raise ConfigError(f"{source} must be a public key in PEM form") from None

    async def named(self, key_id: object) -> list[Any]:
        return [self._key]


class Jwks:
    """A key that is new is fetched at once, and one that was withdrawn is dropped within ten minutes."""

    def __init__(self, url: str) -> None:
        self._url = url
        self._keys: list[jwt.PyJWK] = []
        self._fetched = self._tried = -float("inf")
        self._fetching = asyncio.Lock()
        self._renewing: asyncio.Task[None] | None = None

    async def named(self, key_id: object) -> list[Any]:
        age = time.monotonic() - self._fetched
        if age > JWKS_STALE_SECONDS or not self._matching(key_id):
            await self._fetch()
        elif age > JWKS_SECONDS and self._tried > self._fetched:  # it is down, and nobody should wait for it
            self._renewing = self._renewing if self._fetching.locked() else asyncio.create_task(self._fetch())
        elif age > JWKS_SECONDS:
            await self._fetch()
        if time.monotonic() - self._fetched > JWKS_STALE_SECONDS:
            raise ServiceError("The keys for checking tokens cannot be fetched")
        return self._matching(key_id)

    def _matching(self, key_id: object) -> list[Any]:
        return [each.key for each in self._keys if key_id in (None, each.key_id) and each.public_key_use != "enc"]

    async def _fetch(self) -> None:
        async with self._fetching:
            if time.monotonic() - self._tried < JWKS_PAUSE_SECONDS:
                return
            try:
                async with httpx2.AsyncClient(**client_options(self._url, 5)) as client:
                    listed = (await client.get(self._url, follow_redirects=True)).raise_for_status().json()
                self._keys = jwt.PyJWKSet.from_dict(listed).keys
                self._fetched = self._tried = time.monotonic()
            except (httpx2.HTTPError, jwt.PyJWTError, ValueError, AttributeError) as error:
                self._tried = time.monotonic()
                log.warning("The JWKS at %s could not be read: %s", self._url, one_line(error) or "no answer")


class OwnKey:
    """A signing key in a file, which may come into being or be replaced at any time."""

    NAME = "umwelten"
    AUDIENCE = "umwelten-habitat"

    def __init__(self, path: Path) -> None:
        self.path = path
        self._loaded: tuple[bytes, ec.EllipticCurvePrivateKey] | None = None

    def create(self, *, replace: bool) -> None:
        form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        write_atomically(
            self.path, ec.generate_private_key(ec.SECP256R1()).private_bytes(*form), replace=replace, mode=0o600
        )

    def issue(self, user_id: str, seconds: float, claims: Mapping[str, object], audience: str = AUDIENCE) -> str:
        now = int(time.time())
        ours = {"iss": self.NAME, "aud": audience, "sub": user_id, "iat": now, "exp": now + int(seconds)}
        return jwt.encode({**claims, **ours}, self._private(), "ES256")

    def public_pem(self) -> str:
        form = serialization.Encoding.PEM, serialization.PublicFormat.SubjectPublicKeyInfo
        return self._private().public_key().public_bytes(*form).decode()

    async def named(self, key_id: object) -> list[Any]:
        return [self._private().public_key()] if self.path.exists() else []

    def _private(self) -> ec.EllipticCurvePrivateKey:
        try:
            pem = self.path.read_bytes()
            if self._loaded is None or self._loaded[0] != pem:
                if not isinstance(key := serialization.load_pem_private_key(pem, None), ec.EllipticCurvePrivateKey):
                    raise ValueError
                self._loaded = pem, key
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            raise ConfigError("The key for tokens cannot be read; `umwelten token --rotate` makes a new one") from None
        return self._loaded[1]
