"""One MCP request: who makes it, what their client can do, and a plain answer to it."""

from dataclasses import dataclass
from typing import Any

from mcp.server import ServerRequestContext
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from umwelten.api.habitat.door import Visit

TASKS_EXTENSION = "io.modelcontextprotocol/tasks"
APPS_EXTENSION = "io.modelcontextprotocol/ui"


@dataclass(frozen=True)
class Call:
    context: ServerRequestContext[Any, Any]
    visit: Visit
    agent: str | None
    """The sub-agent whose hosted server this is."""

    @property
    def takes_tasks(self) -> bool:
        return TASKS_EXTENSION in self._capabilities.get("extensions", {})

    @property
    def takes_apps(self) -> bool:
        return APPS_EXTENSION in self._capabilities.get("extensions", {})

    @property
    def app(self) -> Any:
        return self.context.request.app  # type: ignore[union-attr]

    def can_ask(self, mode: str = "form") -> bool:
        modes = self._capabilities.get("elicitation")
        return modes is not None and mode in (modes or {"form": {}})

    @property
    def _capabilities(self) -> dict[str, Any]:
        """Only from 2026-07-28 on does each request carry them. Before, they belong to a session, and we keep none."""
        given = self.context.session.client_capabilities
        is_modern = self.context.protocol_version in MODERN_PROTOCOL_VERSIONS
        return given.model_dump(exclude_none=True) if given and is_modern else {}


def said(text: str, *, is_error: bool) -> dict[str, Any]:
    return {"resultType": "complete", "content": [{"type": "text", "text": text}], "isError": is_error}
