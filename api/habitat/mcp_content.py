"""Skills as MCP prompts, and a caller's artifacts and the Shell's Components as MCP resources."""

import base64
from urllib.parse import unquote

from mcp import types

from umwelten.api.common.refusals import not_found
from umwelten.api.habitat import mcp_shell
from umwelten.api.habitat.files import served_file
from umwelten.api.habitat.mcp_call import Call
from umwelten.api.habitat.ui_resources import as_contents
from umwelten.core.skills.loading import rendered
from umwelten.core.skills.skill import Skill
from umwelten.core.store import artifacts
from umwelten.habitat.artifacts import FOLDER, list_artifacts, media_type_of
from umwelten.infra.errors import InputError
from umwelten.infra.files import decode_text
from umwelten.infra.masking import masked
from umwelten.infra.threads import in_thread

LISTED = 500
MAX_BYTES = 20 * 2**20
ARGUMENTS = "arguments"


async def list_prompts(call: Call, _: object) -> types.ListPromptsResult:
    def described(skill: Skill) -> types.Prompt:
        argument = types.PromptArgument(name=ARGUMENTS, description=skill.argument_hint, required=False)
        return types.Prompt(name=skill.name, description=skill.description, arguments=[argument])

    return types.ListPromptsResult(prompts=list(map(described, await _skills(call))))


async def get_prompt(call: Call, params: types.GetPromptRequestParams) -> types.GetPromptResult:
    if (skill := next((each for each in await _skills(call) if each.name == params.name), None)) is None:
        raise not_found("prompt", params.name)
    text = await in_thread(lambda: masked(rendered(skill, (params.arguments or {}).get(ARGUMENTS, ""))))
    message = types.PromptMessage(role="user", content=types.TextContent(text=text))
    return types.GetPromptResult(description=skill.description, messages=[message])


async def list_resources(call: Call, _: object) -> types.ListResourcesResult:
    door, viewer, origin = call.visit.door, call.visit.user.viewer, call.visit.origin
    found = await in_thread(lambda: list_artifacts(door.directory, door.database, viewer, LISTED, origin))
    newest = {each.get("uri") or each["url"]: each for each in reversed(found)}
    shown = ("description", "mimeType", "size")
    resources = [
        types.Resource.model_validate({"uri": uri, "name": str(each["name"]), **{key: each.get(key) for key in shown}})
        for uri, each in reversed(newest.items())
    ]
    return types.ListResourcesResult(resources=resources + await mcp_shell.resources(call))


async def list_templates(call: Call, _: object) -> types.ListResourceTemplatesResult:
    return types.ListResourceTemplatesResult(resource_templates=[])


async def read_resource(call: Call, params: types.ReadResourceRequestParams) -> types.ReadResourceResult:
    uri, door, user = params.uri, call.visit.door, call.visit.user
    _, is_file, name = uri.partition(f"/files/{FOLDER}/")
    if not unquote(uri).isprintable():
        raise not_found("resource", uri)
    if projected := await mcp_shell.read(call, uri):
        return types.ReadResourceResult(contents=[projected])
    if uri.startswith("ui://") or not is_file:
        for row in await door.database.read(artifacts.newest, user.viewer, 1, uri):
            if row.artifact.uri:
                shown = types.TextResourceContents.model_validate(as_contents(row.artifact))
                return types.ReadResourceResult(contents=[shown])
        raise not_found("resource", uri)
    path = await in_thread(lambda: served_file(door, user, f"{FOLDER}/{unquote(name)}"))
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"This is larger than {MAX_BYTES // 2**20} MB; fetch it from its URL")
    data, kind = await in_thread(path.read_bytes), media_type_of(path.name)
    if kind.startswith("text/") or kind == "application/json":
        return types.ReadResourceResult(
            contents=[types.TextResourceContents(uri=uri, mime_type=kind, text=decode_text(data))]
        )
    blob = base64.b64encode(data).decode()
    return types.ReadResourceResult(contents=[types.BlobResourceContents(uri=uri, mime_type=kind, blob=blob)])


async def _skills(call: Call) -> list[Skill]:
    found = [] if call.agent else (await in_thread(call.visit.door.host.offering)).skills
    return [each for each in found if each.user_invocable]
