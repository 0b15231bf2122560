"""Tools that hand the user a file or a piece of interface."""

from typing import Any

from umwelten.core.artifact import HTML, LINK, ui_resource
from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, tool
from umwelten.habitat import artifacts
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.tools.files import explained
from umwelten.habitat.tools.running import host_of, viewer_of
from umwelten.habitat.work_directory import WorkDirectory

LISTED = 100


def artifact_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="idempotent")
    def publish_artifact(
        context: ToolContext, path: str, name: str = "", description: str | None = None
    ) -> dict[str, object]:
        """Give the user a copy of a file, which comes with your answer."""
        call = context._call
        with explained(path):
            if not (source := scope_of(directory, context).readable(path)).is_file():
                raise ToolError(f"There is no file {path}")
            title = name.strip() or source.name
            artifact = artifacts.copy_in(directory, call.claim.task, call.artifact_id(), source, title, description)
        call.publish(artifact)
        return {"name": artifact.name, "url": artifacts.url_of(str(artifact.file), ""), "size": artifact.size}

    @tool(effect="read")
    def list_artifacts(context: ToolContext) -> list[dict[str, Any]]:
        """List what has been published for this user, the newest first."""
        return artifacts.list_artifacts(directory, host_of(context).database, viewer_of(context), LISTED)

    return [publish_artifact, list_artifacts]


@tool(effect="idempotent")
def publish_ui_resource(context: ToolContext, uri: str, html: str = "", externalUrl: str = "") -> str:
    """Show the user a piece of HTML or a web page, beside your answer.

    Args:
        uri: A name for it, such as ui://chart/1.
    """
    if bool(html) == bool(externalUrl):
        raise ToolError("Give either html or externalUrl")
    context._call.publish(ui_resource(context._call.artifact_id(), uri, HTML if html else LINK, html or externalUrl))
    return f"{uri} is shown to the user"
