"""A UI Resource on the wire. One that a Task has published and one of the Shell's panels have the same form."""

from typing import Any

from umwelten.core.artifact import Artifact


def as_contents(resource: Artifact) -> dict[str, Any]:
    """As MCP spells a resource's text, which the chat stream and the Shell take too."""
    return {"uri": resource.uri, "mimeType": resource.media_type, "text": resource.text}
