"""/api/habitats/ID/…: a habitat's own routes, through Gaia."""

import contextlib
import re
from typing import Any

import httpx2
from fastapi import APIRouter, Request, Response

from umwelten.api.common import VERSION
from umwelten.api.common.refusals import Refusal, not_found
from umwelten.api.gaia import forwarding
from umwelten.api.gaia.office import Caller
from umwelten.api.habitat.a2a_card import card_at, general_skill, security_of
from umwelten.gaia.member import Member

router = APIRouter(prefix="/api/habitats/{habitat_id}", tags=["Fleet proxy"])

_UNDER_API = re.compile(r"(chat|status|sessions|artifacts|contexts|tasks)(/.*)?")
_AS_THEY_ARE = re.compile(r"health|mcp|(files|v1|api(?!/sleep))/.*")
_ASKING = re.compile(r"mcp|api/chat|v1/chat/completions|api/tasks/[^/]+/(approve|deny|steer)")
_NEVER_WAKING = ("health", "api/status", "api/activity")


def reachable(caller: Caller, habitat_id: str) -> Member:
    """A Bridge agent answers those who may ask it as an agent, and operators."""
    member = caller.fleet.registry.find(habitat_id)
    if member.entry.bridge and not (caller.user.is_operator or caller.user.is_passed_on):
        raise not_found("habitat", habitat_id)
    if member.is_leaving:
        raise Refusal(409, f"{member.id} is being removed")
    return member


@router.get("/.well-known/agent.json", include_in_schema=False)
@router.get("/agent-card", include_in_schema=False)
@router.get("/.well-known/agent-card.json")
async def agent_card(habitat_id: str, request: Request, caller: Caller) -> dict[str, Any]:
    """The card that it had when it was last awake. Asking wakes nothing."""
    member = reachable(caller, habitat_id)
    origin, name = forwarding.origin_of(request, caller, member), member.entry.name
    blank = {"description": name, "version": VERSION, "skills": [general_skill(name)]}
    blank |= {"defaultInputModes": ["text/plain"], "defaultOutputModes": ["text/plain"]}
    return {**blank, **(member.card or {}), **card_at(origin, name), **security_of("jwt")}


@router.api_route("/{rest:path}", methods=["GET", "POST", "DELETE"], include_in_schema=False)
async def proxy(habitat_id: str, rest: str, request: Request, caller: Caller) -> Response:
    member = reachable(caller, habitat_id)
    prefix = "api/" if _UNDER_API.fullmatch(rest) else ""
    if not _AS_THEY_ARE.fullmatch(path := prefix + rest) or {".", ".."} & set(path.split("/")):
        raise not_found("route of a habitat", f"/{rest}")
    raw, query = request.scope["raw_path"].decode("latin-1").split("/", 4)[-1], request.url.query
    target = f"/{prefix}{raw}" + (f"?{query}" if query else "")
    if path not in _NEVER_WAKING:
        if not _ASKING.fullmatch(path):
            forwarding.refuse_if_stopped(member)
        is_repeatable, body = request.method == "GET", await request.body()
        sent = await forwarding.wake_and_send(request, caller, member.id, target, body, is_repeatable=is_repeatable)
        return forwarding.passed_back(sent)
    with contextlib.suppress(httpx2.TransportError):
        if member.state == "awake" and (reply := await forwarding.send(request, caller, member, target, b"")):
            return forwarding.passed_back(reply)
    raise Refusal(502, f"{member.id} does not answer; it is in the state {member.state}")
