"""`room_history`: what was said in the room of the service from which the message came."""

from typing import Annotated

import httpx2
from pydantic import Field

from umwelten.core.errors import ToolError
from umwelten.core.store import records, tasks
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import tool
from umwelten.infra.errors import one_line
from umwelten.infra.routes import client_options

GRANT = "caller-token"
"""The record, by Task id, of a caller's JWT and its issuer. It expires with the JWT."""


@tool(effect="read")
def room_history(context: ToolContext, limit: Annotated[int, Field(ge=1, le=100)] = 30) -> str:
    """Read the last messages of the room that this conversation is in, also those not addressed to you."""
    with context._call.host.database.transaction("read") as tx:
        grant = records.get(tx, GRANT, tasks.root_of(context._call.claim.task))
    if grant is None:
        raise ToolError("This message came from no room, or the token that it came with has expired")
    url = f"{grant['issuer'].rstrip('/')}/api/agent/room-history"
    try:
        with httpx2.Client(**client_options(url)) as client:
            response = client.post(url, json={"limit": limit}, headers={"authorization": f"Bearer {grant['token']}"})
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise ToolError(f"The room's service does not answer: {one_line(error, 200)}") from None
    said = response.text.replace(grant["token"], "[the token]")
    if not response.is_success:
        raise ToolError(f"The room's service answered {response.status_code}: {one_line(said, 200)}")
    return said
