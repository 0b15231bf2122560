"""Who is buying: an Application, by its key or its token, and the End User that it speaks for."""

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote

from sqlalchemy import Connection

from umwelten.exchange import parties
from umwelten.exchange.refusals import Refused, unavailable
from umwelten.exchange.tables import APPLICATIONS, CLIENTS
from umwelten.infra.database import Database
from umwelten.infra.errors import ServiceError

if TYPE_CHECKING:
    from umwelten.infra.tokens import Jwks

END_USER = "X-Mycel-End-User"


@dataclass(frozen=True)
class Buyer:
    client: parties.Party
    application: parties.Party
    subject: str


class Buyers:
    def __init__(self, database: Database, audience: str) -> None:
        self._database, self._audience = database, audience
        self._keys: dict[str, Jwks] = {}

    async def identify(self, bearer: str | None, end_user: str | None) -> Buyer:
        """`end_user` is the header as it came, in UTF-8 or percent-encoded. A token names its own."""
        if bearer is None:
            raise _unauthorized("The request needs a key or a token, as `Authorization: Bearer …`")
        if bearer.startswith(parties.KEY_PREFIX):
            found = await self._database.read(lambda tx: _with_client(tx, parties.with_key(tx, APPLICATIONS, bearer)))
            subject: object = unquote((end_user or "").encode("latin-1", "replace"), errors="surrogateescape")
            missing = f"With a key, the header {END_USER} has to name the End User"
        else:
            found, subject = await self._signed_for(bearer)
            missing = "The token's `sub` has to name the End User"
        if found is None:
            raise _unauthorized("The key or token is not accepted")
        if not parties.is_a_name(subject):
            raise _unauthorized(f"{missing}, in 1 to {parties.MOST_NAME_CHARS} printable characters")
        return Buyer(*found, str(subject).strip())

    async def _signed_for(self, token: str) -> tuple[tuple[parties.Party, parties.Party] | None, object]:
        import jwt  # with its cryptography, it is large

        from umwelten.infra.tokens import Issuer, Jwks

        issuer = None
        with contextlib.suppress(jwt.PyJWTError, RecursionError):
            issuer = jwt.decode(token, options={"verify_signature": False}).get("iss")
        found = await self._database.read(lambda tx: _with_client(tx, parties.find(tx, APPLICATIONS, issuer)))
        if found is None or not (url := found[1].jwks_url):
            return None, None
        try:
            claims = await Issuer(self._keys.setdefault(url, Jwks(url)), self._audience, issuer).judge(token)
        except ServiceError:
            raise unavailable("the Application's keys cannot be fetched") from None
        if isinstance(claims, str):
            raise _unauthorized(f'{claims.rstrip(".")}. A token needs `exp`, `sub`, and "{self._audience}" as `aud`')
        return (found, claims["sub"]) if claims else (None, None)


def _with_client(tx: Connection, application: parties.Party | None) -> tuple[parties.Party, parties.Party] | None:
    if application and application.enabled and (client := parties.get(tx, CLIENTS, application.client_id)).enabled:
        return client, application
    return None


def _unauthorized(message: str) -> Refused:
    return Refused(401, "unauthorized", message, {"www-authenticate": "Bearer"})
