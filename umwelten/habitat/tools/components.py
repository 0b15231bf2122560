"""`create_component`, with which an agent adds to the Shell."""

import time
from typing import Annotated

from pydantic import Field
from sqlalchemy import Connection

from umwelten.core.errors import ToolError
from umwelten.core.messages import well_formed
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import tool
from umwelten.habitat import authored
from umwelten.habitat.tools.running import host_of
from umwelten.infra.files import write_atomically

REPORT_SECONDS = 20


@tool(effect="idempotent")
def create_component(
    context: ToolContext, name: Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]{0,63}$")], moduleCode: str
) -> str:
    """Add a live card to the browser Shell, or replace one.

    Args:
        moduleCode: An ES module like: export default {inject: ["shell:region"], apply(ctx, view) { const el =
            document.createElement("section"); el.className = "shell-card"; view.get("shell:region").append(el);
            return () => el.remove(); }}. It may also inject shell:tools (call(name, args)) and shell:conversation
            (send(text)). Use addEventListener; inline handlers and scripts of other sites do not run.
    """
    host, code = host_of(context), well_formed(moduleCode)
    if not code.strip() or len(code.encode()) > authored.MAX_BYTES:
        raise ToolError(f"Nothing was saved. A module has 1 byte to {authored.MAX_BYTES // 2**20} MB")
    path = authored.path_of(host.directory, name)
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, code)
    component = authored.read_authored(host.directory, name) or authored.Authored(name, code)

    def is_awaited() -> bool:
        with host.database.transaction("read") as tx:
            return authored.reported(tx, component) is None and authored.is_watched(tx)

    deadline = time.monotonic() + REPORT_SECONDS
    while is_awaited() and time.monotonic() < deadline and not context.canceled.wait(0.2):
        pass
    with host.database.transaction("write") as tx:
        error, has_worked = authored.tell_later(tx, component, context.session_id), authored.good_version(tx, name)
    if error:
        kept = " Its last working version is still running." if has_worked else ""
        raise ToolError(f"The Component {name} failed in the browser: {error.rstrip('.')}.{kept}")
    if error is None:
        return f"The Component {name} is saved. No Shell has loaded it yet; you will be told if it fails in one."
    return f"The Component {name} is saved, and runs in the Shell."


def state_of(tx: Connection, component: authored.Authored) -> str:
    error = authored.reported(tx, component)
    return "not loaded yet" if error is None else error or "works"
