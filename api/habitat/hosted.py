"""/agents/ID: what a sub-agent of the kind `mcp-agent` makes public in its agent-manifest.json."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import APIRouter, Request, Response
from pydantic import TypeAdapter
from starlette.responses import FileResponse, RedirectResponse

from umwelten.api.common.json_rpc import JSON_RPC_BODY
from umwelten.api.common.refusals import not_found
from umwelten.api.habitat import mcp_route
from umwelten.api.habitat.door import Door, TheDoor, Visit
from umwelten.api.habitat.files import file_response, file_within
from umwelten.habitat.agents.roster import project_of
from umwelten.habitat.config import Section
from umwelten.infra.json_files import read_json_as

router = APIRouter(prefix="/agents/{agent_id}", tags=["Hosted agents"])

MANIFEST = "agent-manifest.json"


class _Auth(Section):
    upstream_provider: str | None = None


class Manifest(Section):
    name: str | None = None
    description: str | None = None
    public_mcp: bool = False
    public_ui_dir: str | None = None
    public_auth: _Auth = _Auth()


_MANIFEST = TypeAdapter(Manifest)


@dataclass(frozen=True)
class Hosted:
    project: Path
    manifest: Manifest


def hosted_agent(door: Door, agent_id: str) -> Hosted:
    for agent in door.directory.config().agents:
        is_meant = agent.id == agent_id and agent.kind == "mcp-agent"
        if is_meant and (path := project_of(door.directory, agent) / MANIFEST).is_file():
            return Hosted(path.parent, read_json_as(path, _MANIFEST))
    raise not_found("hosted agent", agent_id)


@router.get("", include_in_schema=False)
def to_the_page(agent_id: str, request: Request, door: TheDoor) -> Response:
    hosted_agent(door, agent_id)
    return RedirectResponse(f"{request.state.origin}/agents/{quote(agent_id)}/")


@router.get("/manifest.json")
def manifest(agent_id: str, request: Request, door: TheDoor) -> dict[str, Any]:
    found, base = hosted_agent(door, agent_id).manifest, f"{request.state.origin}/agents/{quote(agent_id)}"
    links = {"mcpUrl": found.public_mcp and f"{base}/mcp", "uiUrl": found.public_ui_dir and f"{base}/"}
    about = {"name": found.name or agent_id, "description": found.description, "publicMcp": found.public_mcp}
    return about | {name: url for name, url in links.items() if url}


@router.post("/mcp", openapi_extra=JSON_RPC_BODY)
async def mcp(agent_id: str, request: Request, visit: Visit) -> Response:
    """The tools `ask` and `wait_for_task`, answered by this sub-agent."""
    if not hosted_agent(visit.door, agent_id).manifest.public_mcp:
        raise not_found("hosted MCP server", agent_id)
    return await mcp_route.answer(request, visit, agent_id)


@router.get("/{path:path}", response_class=FileResponse)
def page(agent_id: str, path: str, door: TheDoor) -> Response:
    if path == "mcp":
        return Response(status_code=405, headers={"allow": "POST"})
    found = hosted_agent(door, agent_id)
    root = (found.project / (found.manifest.public_ui_dir or "")).resolve()
    if found.project not in root.parents or any(part.startswith(".") for part in path.split("/")):
        raise not_found("file", path)
    return file_response(file_within(door.directory, root, path + "index.html" * (path[-1:] in "/")))
