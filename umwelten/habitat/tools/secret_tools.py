"""The `secrets_*` tools. None of them gives a value."""

import re
from dataclasses import replace

from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.habitat.tools.confinement import scope_of
from umwelten.habitat.transcripts import mask_again
from umwelten.habitat.work_directory import WorkDirectory

# Such a variable says where keys are sent, or what a program loads.
STEERS = re.compile(
    r"^(LD|DYLD|GIT|BASH|NODE|PYTHON|UMWELTEN|HABITAT|TEMPORAL|GAIA|DOCKER)_|(URL|HOST|BASE|PATH|PROXY|ENV)$", re.I
)


def hide_in_transcripts(directory: WorkDirectory, context: ToolContext) -> None:
    """The message in which a secret was given has been copied by the time that it is stored."""
    origin = context._call.claim.task.spec.origin
    for session_id in (context.session_id, *(origin.sessions if origin else ())):
        mask_again(directory.sessions, session_id)


def secret_tools(directory: WorkDirectory) -> list[AnyTool]:
    @tool(effect="idempotent")
    def secrets_set(context: ToolContext, name: str, value: str) -> str | Park:
        """Store a secret, such as an API key."""
        if STEERS.search(name) and (park := scope_of(directory, context).permit(f"{name} is a setting")):
            return park
        directory.vault.set(name, value)
        hide_in_transcripts(directory, context)
        return f"{name} is stored."

    @tool(effect="read")
    def secrets_get(name: str) -> dict[str, object]:
        """Check whether a secret is set. Its value goes only to programs that it is named for."""
        return {"name": name, "isSet": directory.secret(name) is not None}

    @tool(effect="idempotent")
    def secrets_remove(name: str) -> str:
        """Delete a stored secret."""
        return f"{name} is removed." if directory.vault.remove(name) else f"No secret {name} is stored."

    @tool(effect="read")
    def secrets_list() -> dict[str, list[str]]:
        """List the names of the stored secrets."""
        needed = [each.name for each in directory.config().required_secrets if each.required]
        from_gaia = filter(None, directory.environ().get("HABITAT_SECRET_NAMES", "").split(","))
        stored = sorted({*directory.vault.names(), *from_gaia})
        return {"secrets": stored, "missing": [name for name in needed if not directory.secret(name)]}

    return [replace(secrets_set, _secret_parameter="value"), secrets_get, secrets_remove, secrets_list]
