"""The routes that a habitat calls with its own key: the Directory, tokens, and a model on Gaia's loopback."""

import re

import httpx2
from fastapi import APIRouter, Request, Response
from pydantic import BaseModel

from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.gaia.forwarding import passed_back
from umwelten.api.gaia.office import Caller
from umwelten.core.models.providers import EMBEDDED
from umwelten.gaia import launch, views
from umwelten.gaia.directory import Call
from umwelten.gaia.github import Kind
from umwelten.gaia.member import Member
from umwelten.habitat.gaia_client import Address
from umwelten.infra import ollama
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread

router = APIRouter(tags=["Fleet"])

# Enough to be answered by a model, and not to pull or delete one.
_ASKING_A_MODEL = re.compile(r"(v1\w*/)?(chat/completions|messages|responses|models(/[\w.-]+:\w+)?)")
_NOT_RELAYED = ("host", "content-length", "connection", "transfer-encoding", "accept-encoding")


class TokenWish(BaseModel):
    kind: Kind = "read"


@router.get("/api/habitats")
def habitats(caller: Caller) -> Json:
    """An operator sees all of each. A user sees whom they can ask, and a habitat those below it."""
    grounds = caller.office.grounds
    members = caller.office.directory.below(caller.habitat) if caller.habitat else grounds.registry.members.values()
    listed = sorted(members, key=lambda each: each.id)
    if caller.user.is_operator:
        return {"habitats": [views.view_of(grounds, each) for each in listed], "maxAwake": grounds.capacity.most}
    return {"habitats": [views.summary_of(each) for each in listed if not each.entry.bridge]}


@router.post("/directory/resolve")
async def resolve(body: Call, request: Request, caller: Caller) -> Json:
    """Wakes a peer, and gives its `url` and a `token` for it. Until it is awake, `waitingFor` says to ask again."""
    directory = caller.office.directory
    if caller.habitat:
        found = await directory.for_a_habitat(caller.habitat, body)
    elif caller.user.is_operator:
        found = await in_thread(lambda: directory.through_gaia(body, request.state.origin, caller.user.id))
    else:
        raise Refusal(403, "The Directory is for the fleet's habitats, and for operators")
    return {"url": found.url, "token": found.token} if isinstance(found, Address) else {"waitingFor": found}


@router.post("/github/token")
def github_token(caller: Caller, body: TokenWish | None = None) -> Json:
    grounds, member, kind = caller.office.grounds, _habitat(caller), body.kind if body else "read"
    try:
        token = grounds.github.token_for(member.entry, kind)
    except ServiceError as error:
        raise Refusal(502, str(error)) from None
    grounds.audit.note("github_token", None, habitatId=member.id, kind=kind, repositories=token.repositories)
    scope = {"repositories": token.repositories} if token.repositories else {}
    return {"token": token.value, "expiresAt": token.expires_at, "kind": kind, **scope}


@router.post("/storage/token")
def storage_token(caller: Caller) -> Json:
    grounds, member = caller.office.grounds, _habitat(caller)
    try:
        found = grounds.storage.token_for(member.entry)
    except ServiceError as error:
        raise Refusal(502, str(error)) from None
    grounds.audit.note("storage_token", None, habitatId=member.id, scopes=found["scopes"])
    return found


@router.api_route(
    "/models/{habitat_id}/{token}/{provider}/{rest:path}", methods=["GET", "POST"], include_in_schema=False
)
async def model(provider: str, rest: str, request: Request, caller: Caller) -> Response:
    base, http = await in_thread(lambda: _base_of(caller, provider)), caller.office.http
    if base is None or not _ASKING_A_MODEL.fullmatch(rest):
        raise not_found("route of a model", f"{provider}/{rest}")
    headers = [each for each in request.headers.raw if each[0].decode() not in _NOT_RELAYED]
    url = f"{base}/{rest}" + (f"?{request.url.query}" if request.url.query else "")
    try:
        built = http.build_request(request.method, url, headers=headers, content=await request.body())
        return passed_back(await http.send(built, stream=True))
    except httpx2.TransportError as error:
        raise Refusal(502, f"{provider} does not answer on Gaia's machine: {one_line(error, 200)}") from None


def _base_of(caller: Caller, name: str) -> str | None:
    grounds, config = caller.office.grounds, _habitat(caller).entry.config
    for provider in launch.providers_of(config if config.get("defaultProvider") else config | grounds.model()):
        if provider.name == name:
            return (
                f"{ollama.ollama_url()}/v1"
                if name == EMBEDDED
                else launch.loopback_url_of(provider, grounds.directory.environ())
            )
    return None


def _habitat(caller: Caller) -> Member:
    if caller.habitat is None:
        raise Refusal(401, "This route takes a habitat's own key", {"www-authenticate": "Bearer"})
    return caller.habitat
