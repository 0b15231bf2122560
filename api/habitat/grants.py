"""OAuth for MCP clients: who has been granted what. The store has only the SHA-256 of a code or a token."""

import contextlib
import re
import secrets
import time
from urllib.parse import unquote, urlsplit

from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
    construct_redirect_uri,
)
from mcp.shared.auth import OAuthClientInformationFull as Client
from mcp.shared.auth import OAuthToken
from sqlalchemy import Connection

from umwelten.api.common.identity import User
from umwelten.api.habitat.door import Door
from umwelten.core.store import records
from umwelten.infra.json_types import Json
from umwelten.infra.routes import is_loopback
from umwelten.infra.web import FetchError, fetch

SCOPE = "mcp"
TOKEN_PREFIX = "umw_"
SIGN_IN_SECONDS = 600
ACCESS_SECONDS = 3600
REFRESH_SECONDS = 30 * 24 * 3600
UNUSED_CLIENT_SECONDS = 7 * 24 * 3600
CLIENT_SECONDS = 365 * 24 * 3600
RESOURCE = re.compile(r"(/agents/([^/]+))?/mcp(?=/?$)")

PENDING = "oauth-pending"
_CLIENT, _CODE, _ACCESS, _REFRESH, _REVOKED = (
    f"oauth-{each}" for each in ("client", "code", "access", "refresh", "revoked")
)


class Grants(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, AccessToken]):
    def __init__(self, door: Door, origin: str) -> None:
        self._door, self._database, self._origin = door, door.database, origin

    async def user_of(self, token: str, resource: str) -> User | None:
        grant = await self._living(_ACCESS, token)
        return User(**grant["user"]) if grant and grant["resource"] == resource else None

    async def get_client(self, client_id: str) -> Client | None:
        """One that has registered, or one whose id is the URL of its own description."""
        if not client_id.startswith("https://"):
            found = await self._database.read(records.get, _CLIENT, client_id)
            return Client.model_validate(found) if found else None
        with contextlib.suppress(FetchError, ValueError, RegistrationError):
            page = await fetch(client_id, self._door.directory.config().allowed_hosts, follows_redirects=False)
            if page.status == 200 and (client := Client.model_validate_json(page.data)).client_id == client_id:
                return _as_public(client)
        return None

    async def register_client(self, client_info: Client) -> None:
        await self._database.write(_keep_client, _as_public(client_info), UNUSED_CLIENT_SECONDS)

    async def authorize(self, client: Client, params: AuthorizationParams) -> str:
        resource = RESOURCE.search(unquote(params.resource or "/mcp")) or (
            RESOURCE.search("/mcp") if str(params.resource).rstrip("/") == self._origin else None
        )
        if resource is None:
            raise AuthorizeError("invalid_target", "The resource is no MCP server here")
        name = secrets.token_urlsafe(24)
        asked = {"client": client.client_id, "clientName": client.client_name, "resource": resource[0]}
        await self._database.write(
            records.put, PENDING, name, asked | {"params": params.model_dump(mode="json")}, SIGN_IN_SECONDS
        )
        return f"{self._origin}/oauth/consent?request={name}"

    async def conclude(self, name: str, user: User | None) -> str | None:
        """Where to send the browser now that the user has said yes, or with None no."""
        if (pending := await self._database.write(records.take, PENDING, name)) is None:
            return None
        params = AuthorizationParams.model_validate(pending["params"])
        answer = {"error": "access_denied"}
        if user:
            # It ends no later than the token that the user signed in with.
            grant = pending | {"id": name, "ends": user.expires_at, "keys": self._door.keeper.fingerprint()}
            grant["user"] = {"id": user.id, "is_operator": user.is_operator, "name": user.name, "email": user.email}
            answer = {"code": secrets.token_urlsafe(32)}
            await self._database.write(records.put, _CODE, answer["code"], grant, SIGN_IN_SECONDS)
        return construct_redirect_uri(str(params.redirect_uri), state=params.state, **answer)

    async def load_authorization_code(self, client: Client, authorization_code: str) -> AuthorizationCode | None:
        if (grant := await self._living(_CODE, authorization_code)) is None:
            return None
        given = grant["params"] | {"scopes": [SCOPE], "expires_at": time.time() + SIGN_IN_SECONDS}
        return AuthorizationCode(code=authorization_code, client_id=grant["client"], **given)

    async def exchange_authorization_code(self, client: Client, authorization_code: AuthorizationCode) -> OAuthToken:
        return await self._exchange(client, _CODE, authorization_code.code)

    async def load_refresh_token(self, client: Client, refresh_token: str) -> RefreshToken | None:
        grant = await self._living(_REFRESH, refresh_token)
        return RefreshToken(token=refresh_token, client_id=grant["client"], scopes=[SCOPE]) if grant else None

    async def exchange_refresh_token(
        self, client: Client, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._exchange(client, _REFRESH, refresh_token.token)

    async def load_access_token(self, token: str) -> AccessToken | None:
        grant = await self._living(_ACCESS, token)
        return AccessToken(token=token, client_id=grant["client"], scopes=[SCOPE]) if grant else None

    async def revoke_token(self, token: AccessToken | RefreshToken) -> None:
        if grant := await self._living(_ACCESS if isinstance(token, AccessToken) else _REFRESH, token.token):
            await self._database.write(records.put, _REVOKED, grant["id"], True, REFRESH_SECONDS)

    async def _living(self, kind: str, token: str) -> Json | None:
        def look(tx: Connection) -> Json | None:
            grant = records.get(tx, kind, token)
            return grant if grant and not records.get(tx, _REVOKED, grant["id"]) else None

        grant = await self._database.read(look)
        return grant if grant and grant["keys"] == self._door.keeper.fingerprint() else None

    async def _exchange(self, client: Client, kind: str, spent: str) -> OAuthToken:
        def trade(tx: Connection) -> OAuthToken | None:
            grant = records.take(tx, kind, spent)
            left = ((grant or {}).get("ends") or float("inf")) - time.time()
            if grant is None or left < 1:
                return None
            access, refresh = (TOKEN_PREFIX + secrets.token_urlsafe(32) for _ in range(2))
            records.put(tx, _ACCESS, access, grant, lasts := int(min(left, ACCESS_SECONDS)))
            records.put(tx, _REFRESH, refresh, grant, min(left, REFRESH_SECONDS))
            _keep_client(tx, client, CLIENT_SECONDS)
            return OAuthToken(access_token=access, refresh_token=refresh, expires_in=lasts, scope=SCOPE)

        if tokens := await self._database.write(trade):
            return tokens
        raise TokenError("invalid_grant", "It has been used, or has expired")


def _keep_client(tx: Connection, client: Client, seconds: float) -> None:
    records.put(tx, _CLIENT, str(client.client_id), client.model_dump(mode="json", exclude_none=True), seconds)


def _as_public(client: Client) -> Client:
    """PKCE protects every client, so none is given a secret to lose."""
    for uri in [*map(str, client.redirect_uris or ())] or [""]:
        scheme = urlsplit(uri).scheme
        if scheme in ("", "javascript", "data", "file", "vbscript", "blob") or (
            scheme == "http" and not is_loopback(uri)
        ):
            raise RegistrationError(
                "invalid_redirect_uri", "It must be https, http on loopback, or an app's own scheme"
            )
    client.token_endpoint_auth_method, client.client_secret, client.client_secret_expires_at = "none", None, None
    client.scope = " ".join(dict.fromkeys([SCOPE, *(client.scope or "").split()]))
    return client
