"""The tool with which a schedule runs a suite."""

from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import tool
from umwelten.habitat.tools.running import host_of
from umwelten.infra.entry_points import provided
from umwelten.infra.threads import in_thread


@tool(effect="idempotent")
async def eval_run(context: ToolContext, suite: str) -> str:
    """Run an evaluation suite that a schedule names, with new answers. It says nothing unless something is worse."""
    host = host_of(context)
    if suite not in (known := host.directory.config().scheduled_suites):  # a suite can run code
        raise ToolError(f"Only the suites that a schedule names can be run: {', '.join(known)}")
    watch, file = await in_thread(lambda: (provided("umwelten.evaluation", "watch"), Path(suite).expanduser()))
    told: str = await watch(
        host,
        host.directory.root / file,
        context.idempotency_key,
        lambda done, total: context.progress(f"{done} of {total} results"),
    )
    return told
