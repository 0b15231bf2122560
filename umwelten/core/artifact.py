"""What a Task has published: a file, or a UI Resource. Every surface shows this one record in its own way."""

import re
from collections.abc import Mapping

from umwelten.core.errors import ToolError
from umwelten.core.messages import Frozen, well_formed
from umwelten.infra.errors import one_line

UI_RESOURCES = "_uiResources"
"""The key under which a tool's result may carry UI Resources."""
HTML, LINK = "text/html", "text/uri-list"
MAX_UI_CHARS = 1_000_000


class Artifact(Frozen):
    id: str
    name: str
    media_type: str
    description: str | None = None
    file: str | None = None
    """Its name in the Habitat's artifacts folder. A UI Resource has none."""
    size: int = 0
    uri: str | None = None
    """A UI Resource's, which begins with `ui://`."""
    text: str | None = None
    """A UI Resource's HTML, or the URL of its page."""


def ui_resource(artifact_id: str, uri: str, media_type: str, text: str) -> Artifact:
    if not re.fullmatch(r"ui://[\w.~/:@%+-]{1,500}", uri, re.ASCII):
        raise ToolError(f'A UI Resource is named like ui://chart/1, not "{one_line(uri, 80)}"')
    if not re.fullmatch(r"text/(html|uri-list)([;+][ -~]{1,100})?", media_type):
        raise ToolError(f"A UI Resource is {HTML} or {LINK}, not {one_line(media_type, 80)}")
    if not 0 < len(text) <= MAX_UI_CHARS:
        raise ToolError(f"A UI Resource has 1 to {MAX_UI_CHARS:,} characters")
    if media_type.startswith(LINK) and not re.fullmatch(r"https?://[!-~]+", text):
        raise ToolError("A UI Resource's URL must be an absolute http or https one")
    return Artifact(id=artifact_id, name=uri, media_type=media_type, uri=uri, text=well_formed(text), size=len(text))


def carried_resource(artifact_id: str, given: object) -> Artifact:
    """One entry of a result's `_uiResources`, bare or wrapped as an MCP resource block."""
    match given.get("resource", given) if isinstance(given, Mapping) else None:
        case {"uri": str(uri), "text": str(text), **rest}:
            return ui_resource(artifact_id, uri, str(rest.get("mimeType") or HTML), text)
    raise ToolError(f"Each of {UI_RESOURCES} needs a uri and a text")
