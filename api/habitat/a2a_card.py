"""The agent card."""

from typing import Any

from fastapi import APIRouter, Request

from umwelten.api.common import VERSION
from umwelten.api.habitat.door import Door, TheDoor
from umwelten.core.skills.loading import for_the_model
from umwelten.habitat.a2a_view import UI_MODE
from umwelten.habitat.connectors import connector_names
from umwelten.infra.errors import one_line
from umwelten.infra.masking import masked
from umwelten.protocols.a2a_names import CONNECT_EXTENSION

router = APIRouter(tags=["A2A"])


@router.get("/.well-known/agent.json", include_in_schema=False)
@router.get("/.well-known/agent-card.json")
def agent_card(request: Request, door: TheDoor) -> dict[str, Any]:
    """One card that clients of both versions can read."""
    origin, config = request.state.origin, door.directory.config()
    stimulus = door.host.stimulus(None, is_operator=False)
    about = masked(one_line(stimulus.objective or stimulus.role or "assistant"))
    skills = [general_skill(about)]
    skills += [
        {"id": f"skill-{each.name}", "name": each.name, "description": each.description, "tags": ["skill"]}
        for each in (for_the_model(door.host.offering().skills) if door.keeper.mode == "open" else ())
    ]
    card = card_at(origin, door.habitat.name)
    if connector_names(door.directory):
        card["capabilities"]["extensions"] = [{"uri": CONNECT_EXTENSION, "params": {"url": f"{origin}/connect"}}]
    return card | {
        "description": about,
        "version": VERSION,
        "defaultInputModes": ["text/plain", "application/json", "application/pdf", "image/png", "image/jpeg"],
        "defaultOutputModes": ["text/plain", UI_MODE],
        "skills": skills,
        **security_of(door.keeper.mode),
        **({"credentialMode": config.credential_mode} if config.credential_mode else {}),
        **({"requiredCredentials": required_credentials(door)} if config.required_secrets else {}),
    }


def card_at(origin: str, name: str) -> dict[str, Any]:
    """The part of a card that says where and how the agent is reached, whether directly or through Gaia."""
    url = f"{origin}/a2a"
    interfaces = [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": each} for each in ("1.0", "0.3")]
    return {
        "name": name,
        "url": url,
        "protocolVersion": "0.3",
        "preferredTransport": "JSONRPC",
        "supportedInterfaces": interfaces,
        "capabilities": {"streaming": True, "pushNotifications": True},
        "provider": {"organization": name, "url": origin},
    }


def general_skill(about: str) -> dict[str, Any]:
    return {"id": "general", "name": "General", "description": about, "tags": ["general"]}


def required_credentials(door: Door) -> list[dict[str, Any]]:
    shown = {"name", "required", "description", "label", "type", "connectPath", "scopes"}
    return [
        each.model_dump(include=shown, exclude_none=True) | {"configured": bool(door.directory.secret(each.name))}
        for each in door.directory.config().required_secrets
    ]


def security_of(mode: str) -> dict[str, Any]:
    if mode == "open":
        return {}
    scheme = {"scheme": "bearer"} | ({"bearerFormat": "JWT"} if "jwt" in mode else {})
    return {
        "securitySchemes": {"bearer": {"type": "http", **scheme, "httpAuthSecurityScheme": scheme}},
        "security": [{"bearer": []}],
        "securityRequirements": [{"schemes": {"bearer": {"list": []}}}],
    }
