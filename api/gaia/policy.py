"""Who gets in at Gaia. It is never open, since its habitats can reach it, and a habitat's key opens few routes."""

import re

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from umwelten.api.common.bodies import bearer_of
from umwelten.api.common.identity import KEY_HOLDER, User, is_same, user_from
from umwelten.api.common.refusals import Refusal
from umwelten.api.gaia.office import Office
from umwelten.api.habitat.door import Door
from umwelten.api.habitat.health import Metrics
from umwelten.api.habitat.policy import HabitatPolicy
from umwelten.gaia.member import Member
from umwelten.gaia.passes import derived_from_key, key_of
from umwelten.infra.tokens import PEER, Issuer, Jwks

_FOR_HABITATS = re.compile(
    r"GET /api/habitats|POST /(github/token|storage/token|directory/resolve|api/capability-gaps)"
)
_RELAYED = re.compile(r"/models/([^/]+)/([^/]+)/.*")
_PROXIED = re.compile(r"/api/habitats/[^/]+/(a2a|chat|mcp|api|v1)(/.*)?")
_PUBLIC_AT_A_HOSTNAME = re.compile(r"GET /api/habitats/[^/]+/(health|\.well-known/agent(-card)?\.json)")
FRONTED = "umwelten.fronted"
"""In a request's scope: the habitat to whose hostname it came."""


class GaiaPolicy(HabitatPolicy):
    def __init__(self, door: Door, metrics: Metrics, office: Office, *, only_habitats: bool) -> None:
        super().__init__(door, metrics)
        self._grounds, self._only_habitats = office.grounds, only_habitats
        self._jwks = Jwks(url) if (url := office.grounds.options.jwks_url) else None

    async def admit(self, request: Request) -> User | None:
        token, call = bearer_of(request.headers) or "", f"{request.method} {request.scope['path']}"
        members = self._grounds.registry.members
        if fronted := request.scope.get(FRONTED):
            if _PUBLIC_AT_A_HOSTNAME.fullmatch(call):
                return User("stranger", is_operator=False)
            return await self._user_of(fronted, token) or await super().admit(request)
        habitat = None
        if (relayed := _RELAYED.fullmatch(request.scope["path"])) and (named := members.get(relayed[1])):
            habitat = named if is_same(relayed[2], derived_from_key(named, "models")) else None
        elif _FOR_HABITATS.fullmatch(call) and not token.startswith("eyJ"):  # which is a JWT
            habitat = next((each for each in members.values() if is_same(token, key_of(each))), None)
        if habitat and not habitat.is_leaving:
            request.state.habitat = habitat
            return User(f"{PEER}{habitat.id}", is_operator=False)
        if self._only_habitats:
            raise Refusal(401, "Unauthorized", {"www-authenticate": "Bearer"})
        return await super().admit(request)

    def is_json_rpc(self, path: str) -> bool:
        return super().is_json_rpc(path) or bool(_PROXIED.fullmatch(path) and path.split("/")[4:] == ["a2a"])

    def takes_forms(self, path: str) -> bool:
        is_passed_on = _RELAYED.fullmatch(path) or (_PROXIED.fullmatch(path) and not self.is_json_rpc(path))
        return bool(is_passed_on) or super().takes_forms(path)

    async def _user_of(self, member: Member, token: str) -> User | None:
        """Whoever the habitat itself would let in, if it were awake."""
        if is_same(token, key_of(member)):
            return User(KEY_HOLDER, is_operator=True)
        issuer = self._jwks and Issuer(self._jwks, f"https://{self._grounds.site.hostname_of(member)}", None)
        return user_from(claims, token) if issuer and (claims := await issuer.claims_of(token)) else None


class Fronting:
    """A request to a habitat's hostname reaches Gaia while the habitat sleeps, and is taken as one to its proxy."""

    def __init__(self, app: ASGIApp, office: Office) -> None:
        self._app, self._grounds = app, office.grounds

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = Headers(scope=scope).get("host", "").lower().partition(":")[0] if scope["type"] == "http" else ""
        if member := self.habitat_at(name):
            path = f"/api/habitats/{member.id}{scope['path']}"
            scope = {
                **scope,
                FRONTED: member,
                "path": path,
                "raw_path": f"/api/habitats/{member.id}".encode() + scope["raw_path"],
            }
        await self._app(scope, receive, send)

    def habitat_at(self, hostname: str) -> Member | None:
        members = self._grounds.registry.members.values()
        return next((each for each in members if self._grounds.site.hostname_of(each) == hostname), None)
