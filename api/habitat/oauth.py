"""The routes by which an MCP client gets a token. A person signs in with one of their own, or at a connector."""

import time
from collections import deque
from html import escape
from typing import Annotated, Any
from urllib.parse import quote, urlsplit

from fastapi import APIRouter, Depends, Form, Request, Response
from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.middleware.client_auth import ClientAuthenticator
from mcp.server.auth.settings import ClientRegistrationOptions
from starlette.responses import RedirectResponse

from umwelten.api.common.identity import User, checked_user_id
from umwelten.api.common.pages import page
from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import Door, TheDoor
from umwelten.api.habitat.grants import PENDING, RESOURCE, SCOPE, SIGN_IN_SECONDS, Grants
from umwelten.api.habitat.hosted import hosted_agent
from umwelten.core.store import records
from umwelten.habitat.connectors import Provider
from umwelten.infra.threads import in_thread

# Anybody may register and begin a sign-in, and each leaves a row for a while.
BEGINNINGS_A_MINUTE = 120
_UPSTREAM = "oauth-upstream"
_COOKIE = "umwelten_sign_in"


async def _grants(request: Request, door: TheDoor) -> Grants:
    if door.keeper.mode == "open":
        raise Refusal(404, "This server needs no token")
    return Grants(door, request.state.origin)


async def _sparingly(request: Request) -> None:
    recent: deque[float] = request.app.state.sign_ins
    while recent and time.monotonic() - recent[0] > 60:
        recent.popleft()
    if len(recent) >= BEGINNINGS_A_MINUTE:
        raise Refusal(429, "Too many sign-ins have begun in the last minute", {"retry-after": "60"})
    recent.append(time.monotonic())


TheGrants = Annotated[Grants, Depends(_grants)]
router = APIRouter(tags=["OAuth"], dependencies=[Depends(_grants)])


@router.get("/.well-known/oauth-protected-resource")
def own_resource(request: Request, door: TheDoor) -> dict[str, Any]:
    return protected_resource(request, door, "mcp")


@router.get("/.well-known/oauth-protected-resource/{path:path}")
def protected_resource(request: Request, door: TheDoor, path: str) -> dict[str, Any]:
    found, origin = RESOURCE.search(f"/{path}"), request.state.origin
    if agent_id := found and found[2]:
        hosted_agent(door, agent_id)
        return _resource(f"{origin}/agents/{quote(agent_id)}/mcp", origin) | {"scopes_supported": [SCOPE]}
    if outside := door.keeper.authorization_server:
        return _resource(f"{origin}/mcp", outside)
    return _resource(f"{origin}/mcp", origin) | {"scopes_supported": [SCOPE]}


def _resource(url: str, server: str) -> dict[str, Any]:
    return {"resource": url, "authorization_servers": [server], "bearer_methods_supported": ["header"]}


@router.get("/.well-known/oauth-authorization-server")
async def authorization_server(request: Request) -> dict[str, Any]:
    origin = request.state.origin
    ends = {"authorization": "authorize", "token": "token", "registration": "register", "revocation": "revoke"}
    return {
        "issuer": origin,
        **{f"{name}_endpoint": f"{origin}/oauth/{path}" for name, path in ends.items()},
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token"],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "client_id_metadata_document_supported": True,
        "scopes_supported": [SCOPE],
    }


@router.post("/oauth/register", dependencies=[Depends(_sparingly)])
async def register(request: Request, grants: TheGrants) -> Response:
    return await RegistrationHandler(grants, ClientRegistrationOptions(enabled=True)).handle(request)


@router.get("/oauth/authorize", dependencies=[Depends(_sparingly)])
async def authorize(request: Request, grants: TheGrants) -> Response:
    return await AuthorizationHandler(grants).handle(request)


@router.post("/oauth/token")
async def token(request: Request, grants: TheGrants) -> Response:
    response: Response = await TokenHandler(grants, ClientAuthenticator(grants)).handle(request)
    return response


@router.post("/oauth/revoke")
async def revoke(request: Request, grants: TheGrants) -> Response:
    return await RevocationHandler(grants, ClientAuthenticator(grants)).handle(request)


@router.get("/oauth/consent")
async def consent(door: TheDoor, request: str = "") -> Response:
    return await _consent_page(door, request)


@router.post("/oauth/consent")
async def sign_in(
    http: Request,
    door: TheDoor,
    grants: TheGrants,
    request: str = "",
    choice: Annotated[str, Form()] = "deny",
    token: Annotated[str, Form()] = "",
) -> Response:
    if choice == "upstream" and (
        name := await _upstream_of(door, await door.database.read(records.get, PENDING, request))
    ):
        back = f"{http.state.origin}/oauth/upstream-callback"
        there = await in_thread(lambda: Provider(door.directory, door.database, name).begin_sign_in(back))
        begun = {"request": request, "provider": name, "verifier": there.verifier, "back": back}
        await door.database.write(records.put, _UPSTREAM, there.state, begun, SIGN_IN_SECONDS)
        response = RedirectResponse(there.url, 303)
        # Only the browser that has seen who is asking may finish.
        response.set_cookie(_COOKIE, there.state, SIGN_IN_SECONDS, httponly=True, secure=back.startswith("https:"))
        return response
    user = await door.keeper.identify(token.strip()) if choice == "allow" else None
    if choice == "allow" and user is None:
        return await _consent_page(door, request, "That token is not valid here. ")
    return _back_to_client(await grants.conclude(request, user))


@router.get("/oauth/upstream-callback")
async def upstream_callback(
    request: Request, door: TheDoor, grants: TheGrants, state: str = "", code: str = ""
) -> Response:
    begun = request.cookies.get(_COOKIE) == state and await door.database.write(records.take, _UPSTREAM, state)
    if not begun:
        return _back_to_client(None)

    def signed_in() -> User:
        provider = Provider(door.directory, door.database, begun["provider"])
        tokens = provider.redeem(code, begun["back"], begun["verifier"])
        provider.keep(user_id := checked_user_id(provider.account_of(tokens)), tokens)
        return User(user_id, is_operator=False)

    return _back_to_client(await grants.conclude(begun["request"], await in_thread(signed_in) if code else None))


async def _upstream_of(door: Door, pending: dict[str, Any] | None) -> str | None:
    found = RESOURCE.search(pending["resource"]) if pending else None
    return hosted_agent(door, found[2]).manifest.public_auth.upstream_provider if found and found[2] else None


async def _consent_page(door: Door, name: str, fault: str = "") -> Response:
    if (pending := await door.database.read(records.get, PENDING, name)) is None:
        return _back_to_client(None)
    target = urlsplit(pending["params"]["redirect_uri"])
    who = f"{pending['clientName'] or 'A client'}, at {target.scheme}://{target.hostname or ''},"
    upstream = await _upstream_of(door, pending)
    form = (
        '<form method="post"><label>Your token or API key<input name="token" type="password" autofocus></label>'
        '<button name="choice" value="allow">Allow</button> <button name="choice" value="deny">Deny</button>'
    )
    form += (
        f' <button name="choice" value="upstream">Allow, and sign in at {escape(upstream)}</button>' if upstream else ""
    )
    text = f"{fault}{who} asks to use {pending['resource']} as you."
    return page(f"Sign in to {door.habitat.name}", text, markup=f"{form}</form>", status=401 if fault else 200)


def _back_to_client(url: str | None) -> Response:
    if url is None:
        return page("This sign-in has expired", "Begin it again from your client.", status=400)
    return RedirectResponse(url, 303)
