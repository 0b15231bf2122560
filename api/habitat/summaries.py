"""What a Habitat says about itself."""

import time
from collections import defaultdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request
from starlette.responses import RedirectResponse

from umwelten.api.common import VERSION
from umwelten.api.common.refusals import not_found
from umwelten.api.habitat.a2a_card import required_credentials
from umwelten.api.habitat.door import Door, TheDoor, Visit
from umwelten.api.habitat.health import model_name
from umwelten.api.habitat.hosted import hosted_agent
from umwelten.core.store import usage
from umwelten.habitat.agents.roster import secrets_of
from umwelten.habitat.config import AgentEntry
from umwelten.habitat.connectors import connector_names
from umwelten.habitat.tools.agent_management import summary_of
from umwelten.infra.json_types import Json
from umwelten.infra.masking import masked

router = APIRouter(prefix="/api", tags=["Habitat"])


@router.get("/status")
def status(door: TheDoor) -> Json:
    """Whether the Habitat has what it needs in order to answer."""
    missing = [each["name"] for each in required_credentials(door) if each["required"] and not each["configured"]]
    model = model_name(door)
    return {"name": door.habitat.name, "model": model, "ready": bool(model and not missing), "missingSecrets": missing}


@router.get("/manifest")
def manifest(request: Request, door: TheDoor) -> Json:
    """Where each protocol is spoken."""
    paths = {"a2a": "/a2a", "mcp": "/mcp", "chat": "/api/chat", "openai": "/v1", "openapi": "/openapi.json"}
    return {
        "name": door.habitat.name,
        "version": VERSION,
        "auth": door.keeper.mode,
        "endpoints": {name: request.state.origin + path for name, path in paths.items()},
        "requiredSecrets": required_credentials(door),
    }


def front(request: Request, door: TheDoor) -> Any:
    is_a_browser = "text/html" in request.headers.get("accept", "")
    return RedirectResponse("shell/", 302) if is_a_browser else manifest(request, door)


@router.get("/me")
async def me(visit: Visit) -> Json:
    user = visit.user
    return {"userId": user.id, "displayName": user.name, "email": user.email, "operator": user.is_operator}


@router.get("/habitat")
def habitat(visit: Visit) -> Json:
    """The tools, skills and agents that this caller has."""
    door = visit.door
    tools = door.host.stimulus(None, is_operator=visit.user.is_operator).tools.values()
    return {
        "name": door.habitat.name,
        "model": model_name(door),
        "tools": [{"name": each.name, "description": each.description, "asks": each.needs_approval} for each in tools],
        "skills": [{"name": each.name, "description": each.description} for each in door.host.offering().skills],
        **agents(visit),
    }


@router.get("/settings")
def settings(visit: Visit) -> Json:
    """The parts of config.json that hold no secret."""
    visit.for_operators("read the settings")
    door = visit.door
    shown = {"name", "default_provider", "default_model", "fallback_models", "budget", "approvals", "enabled_tool_sets"}
    config = door.directory.config().model_dump(mode="json", include=shown | {"shared_contexts"}, by_alias=True)
    secrets = {"requiredSecrets": required_credentials(door), "secrets": door.directory.vault.names()}
    return config | secrets | {"model": model_name(door), "connectors": connector_names(door.directory)}


@router.get("/agents")
def agents(visit: Visit) -> Json:
    directory, is_operator = visit.door.directory, visit.user.is_operator
    listed = directory.config().agents
    brief = ({"id": each.id, "name": each.title, "kind": each.kind} for each in listed)
    return {"agents": masked([summary_of(directory, each) for each in listed] if is_operator else list(brief))}


@router.get("/agents/{agent_id}/requirements")
def requirements(agent_id: str, visit: Visit) -> Json:
    visit.for_operators("see what an agent needs")
    agent = _agent(visit.door, agent_id)
    found = secrets_of(visit.door.directory, agent)
    secrets = [{"name": name, "configured": name in found} for name in agent.secret_names]
    return {
        "agentId": agent.id,
        "secrets": secrets,
        "requirements": masked((agent.model_extra or {}).get("requirements")),
    }


@router.get("/agents/{agent_id}/manifest")
def agent_manifest(agent_id: str, door: TheDoor) -> Json:
    found = hosted_agent(door, agent_id).manifest
    return found.model_dump(by_alias=True, include={"name", "description", "public_mcp", "public_ui_dir"})


@router.get("/usage")
def spend(visit: Visit, days: Annotated[int, Query(ge=1, le=3660)] = 30) -> Json:
    """The caller's spend, or for an operator everybody's. The cost is that of the requests with a known price."""
    whole, now = usage.Total(), time.time()
    parts: dict[usage.Heading, dict[str, usage.Total]] = {
        each: defaultdict(usage.Total) for each in ("day", "model", "user")
    }
    with visit.door.database.transaction("read") as tx:
        for headings, total in usage.entries(tx, now - days * 86400, now + 1, visit.user.viewer.own_tasks()):
            whole.add(total)
            for heading, totals in parts.items():
                totals[headings[heading] or ""].add(total)
    split = {
        f"by{heading.title()}": {name: _total(each) for name, each in totals.items()}
        for heading, totals in parts.items()
    }
    return {"days": days, "today": time.strftime("%Y-%m-%d"), **_total(whole), **split}


def _agent(door: Door, agent_id: str) -> AgentEntry:
    if found := next((each for each in door.directory.config().agents if each.id == agent_id), None):
        return found
    raise not_found("agent", agent_id)


def _total(total: usage.Total) -> Json:
    tokens, cost = total.spend.usage, total.spend.cost
    is_priced = cost and (cost.total_micros or not total.unpriced_requests)  # a failed request is free with any model
    return {
        "requests": total.requests,
        "unpricedRequests": total.unpriced_requests,
        "promptTokens": tokens.prompt_tokens,
        "completionTokens": tokens.completion_tokens,
        "totalTokens": tokens.total,
        "costMicros": cost.total_micros if cost and is_priced else None,
    }
