"""The tools that look at habitats, and ask for them to be started, stopped, moved and removed."""

from typing import Annotated

from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import AnyTool, Park, tool
from umwelten.gaia import errands, views
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.member import Order
from umwelten.gaia.problems import NoSuchHabitat, Problem
from umwelten.gaia.tools.permits import permit, permit_entry
from umwelten.habitat.tools.confinement import scope_of
from umwelten.infra.json_types import Json
from umwelten.infra.threads import in_thread


def lifecycle_tools(fleet: Fleet) -> list[AnyTool]:
    grounds = fleet.grounds

    async def started(habitat_id: str, order: Order) -> Json:
        try:
            await fleet.awake(habitat_id, order)
        except Problem as problem:
            raise ToolError(f"{problem}\n{problem.log}".strip()) from None
        return await in_thread(lambda: views.view_of(grounds, fleet.registry.find(habitat_id)))

    @tool(effect="read")
    def list_habitats() -> list[Json]:
        """List the habitats, with their states."""
        members = sorted(fleet.registry.members.items())
        return [views.summary_of(each) | ({"error": each.error} if each.error else {}) for _, each in members]

    @tool(effect="read")
    def habitat_status(id: str) -> Json:
        """Show a habitat's state and configuration, and why it could not start."""
        return views.view_of(grounds, fleet.registry.find(id))

    @tool(effect="read")
    def habitat_logs(id: str, tail: Annotated[int, Field(ge=1, le=1000)] = 50) -> str:
        """Read the last lines of a habitat's log, also while it sleeps."""
        return views.logs_of(grounds, fleet.registry.find(id), tail) or "It has no log yet."

    @tool(effect="idempotent")
    async def start_habitat(id: str) -> Json:
        """Start a habitat, and wait until it is ready. There is no need to before asking it."""
        return await started(id, "wake")

    @tool(effect="idempotent")
    async def wake_habitat(id: str) -> Json:
        """The same, with an outcome in place of an error: woken, already-running, not-found or failed."""
        try:
            was_awake = fleet.registry.find(id).takes_requests
            return {"outcome": "already-running" if was_awake else "woken", "id": (await fleet.awake(id)).id}
        except (NoSuchHabitat, Problem) as error:
            return {"outcome": "failed" if isinstance(error, Problem) else "not-found", "error": str(error)}

    @tool(effect="idempotent")
    async def rebuild_habitat(id: str) -> Json:
        """Give a habitat a new container. Its files stay, and its unfinished Tasks go on."""
        return await started(id, "restart")

    @tool(effect="idempotent")
    async def stop_habitat(id: str) -> Json:
        """Stop a habitat. Its schedules then rest, until it is started or asked."""
        return views.summary_of(await fleet.stop(id))

    @tool(effect="idempotent")
    def refresh_habitat(id: str) -> str:
        """Have a habitat pull its repositories."""
        member = fleet.refresh(id)
        when = "as soon as it is idle" if member.launched else "when it next wakes"
        return f"{member.id} pulls its repositories {when}."

    @tool
    async def remove_habitat(context: ToolContext, id: str, deleteVolume: bool = False) -> str | Park:
        """Remove a habitat and its own vault. Its files and memory are kept, unless deleteVolume is given."""
        member = fleet.registry.find(id)
        if deleteVolume and (park := permit(fleet, context, f"it deletes all that {member.id} has stored")):
            return park
        kept = await fleet.remove(member.id, context.user_id, with_volume=deleteVolume)
        return f"{member.id} is removed. Its volume {f'{kept} is kept' if kept else 'is deleted'}."

    @tool(effect="idempotent")
    async def export_habitat(context: ToolContext, id: str) -> dict[str, str]:
        """Export a habitat without its secrets. The file has its memory too, and the blob only its configuration."""
        return await errands.export(fleet, id, context.user_id)

    @tool
    def import_habitat(
        context: ToolContext, blob: str | None = None, idOverride: str | None = None, file: str | None = None
    ) -> Json | Park:
        """Create a habitat from the blob or the file of an export."""
        path = scope_of(grounds.directory, context).readable(file) if file else None
        entry = errands.exported_entry(blob, path, idOverride)
        is_taken = entry.id in fleet.registry.members
        park = None if is_taken else permit_entry(fleet, context, entry)
        return park or views.view_of(grounds, errands.import_export(fleet, entry, path, context.user_id))

    @tool(effect="idempotent")
    def build_image(context: ToolContext) -> dict[str, str]:
        """Build the habitat image. The first time, that takes minutes."""
        return errands.build(
            fleet, None, lambda line: context.progress(line[:200]) if line.startswith("Step") else None
        )

    @tool(effect="idempotent")
    async def register_in_saas(id: str | None = None) -> dict[str, str]:
        """Announce a habitat, or all, to the SaaS registry now."""
        return await errands.announce(fleet, id)

    return [
        *(list_habitats, habitat_status, habitat_logs, start_habitat, wake_habitat, rebuild_habitat, stop_habitat),
        *(refresh_habitat, remove_habitat, export_habitat, import_habitat, build_image, register_in_saas),
    ]
