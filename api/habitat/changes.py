"""The routes that change a Habitat: its secrets, its model, and the list of what it was found to lack."""

import uuid
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel, Field

from umwelten.api.common.refusals import Refusal
from umwelten.api.habitat.door import Visit
from umwelten.core.models.providers import find_provider
from umwelten.core.store import records
from umwelten.habitat.config import editing_config
from umwelten.habitat.model_choice import NO_FLAGS
from umwelten.habitat.vault import own_name
from umwelten.infra.errors import ConfigError
from umwelten.infra.masking import masked
from umwelten.infra.times import timestamp

router = APIRouter(prefix="/api", tags=["Habitat"])

GAP_SECONDS = 90 * 24 * 3600
LISTED_GAPS = 1000
GAP = "capability-gap"


class Secret(BaseModel):
    name: str
    value: str


class Inference(BaseModel):
    provider: str = Field(pattern=r"^[\w.-]{1,64}$")
    model: str = Field(pattern=r"^[!-~]{1,200}$")
    apiKey: str | None = None


class Gap(BaseModel):
    capability: str = Field(min_length=1, max_length=200)
    context: str = Field("", max_length=4000)


@router.post("/secrets")
def set_secret(body: Secret, visit: Visit) -> dict[str, Any]:
    """A name that extends one of HABITAT_SECRET_WRITE_PREFIXES or, for an operator, is in `requiredSecrets`."""
    directory, user, name = visit.door.directory, visit.user, body.name
    variable = f"{directory.env_prefix}_SECRET_WRITE_PREFIXES"
    prefixes = [prefix for each in directory.environ().get(variable, "").split(",") if (prefix := each.strip())]
    required = [each.name for each in directory.config().required_secrets]
    if not (prefixes or required):
        raise Refusal(404, f"No secret can be set here, since there is neither {variable} nor requiredSecrets")
    if not (
        any(name.startswith(each) and name != each for each in prefixes) or (user.is_operator and name in required)
    ):
        raise Refusal(403, "A secret of that name cannot be set here")
    if not user.is_operator and name != (own := own_name(name.partition(":")[0], user.id)):
        raise Refusal(403, f"You can set only your own secrets, such as {own}")
    directory.vault.set(name, body.value)
    return {"ok": True, "name": name}


@router.post("/inference")
def set_model(body: Inference, visit: Visit) -> dict[str, Any]:
    """Saves the model in config.json, and its key in secrets.json."""
    visit.for_operators("change the model")
    try:
        provider, directory = find_provider(body.provider), visit.door.directory
    except ConfigError as error:
        raise Refusal(400, str(error)) from None
    if body.apiKey:
        if not provider.key_variables:
            raise Refusal(400, f"{provider.name} takes no key")
        directory.vault.set(provider.key_variables[0], body.apiKey.strip())
    with editing_config(directory.config_file) as config:
        config |= {"defaultProvider": provider.name, "defaultModel": body.model}
    visit.door.habitat._flags = NO_FLAGS
    return {"ok": True, "provider": provider.name, "model": body.model}


@router.get("/capability-gaps")
async def gaps(visit: Visit) -> dict[str, Any]:
    """The caller's, or for an operator everybody's. The newest first."""
    found, user = await visit.door.database.read(records.all_of, GAP, LISTED_GAPS), visit.user
    return {
        "gaps": [each for each in found if user.is_operator or (each["userId"] == user.id and not each["operator"])]
    }


@router.post("/capability-gaps", status_code=201)
async def report_gap(body: Gap, visit: Visit) -> dict[str, Any]:
    gap = masked(body.model_dump()) | {"id": str(uuid.uuid4()), "reportedAt": timestamp(None)}
    gap |= {"userId": visit.user.id, "operator": visit.user.is_operator}
    await visit.door.database.write(records.put, GAP, gap["id"], gap, GAP_SECONDS)
    return gap
