"""Foreign components: finding the page of another Habitat's Component, and refusing one that is not that Habitat's."""

import contextlib
from collections.abc import Mapping
from typing import Self

from mcp import types
from pydantic import Field, model_validator
from yarl import URL

from umwelten.api.habitat.door import Door, digest
from umwelten.habitat.config import Section
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.web import MAX_REDIRECTS, redirect_of
from umwelten.protocols.mcp_client import McpConnection
from umwelten.protocols.mcp_server import McpServer

SECONDS = 15


class Foreign(Section):
    mcp: str = Field(pattern=r"^https?://[^/\s]\S*$")
    resource: str = Field(pattern=r"^ui://\S+$")
    title: str | None = None
    token: str | None = Field(None, repr=False)
    origin: str | None = None
    """Where browsers reach the other Habitat, if that is not where this server does."""

    @model_validator(mode="after")
    def _has_origins(self) -> Self:
        for each in (self.mcp, self.origin or self.mcp):
            if origin_of(each) is None:
                raise ValueError(f'"{one_line(each, 80)}" is not an http or https URL')
        return self

    @property
    def version(self) -> str:
        return digest(self.mcp, self.resource, self.token, self.origin)[:12]


def origin_of(url: str) -> str | None:
    with contextlib.suppress(ValueError):
        if (parsed := URL(url)).scheme in ("http", "https") and parsed.host:
            return str(parsed.origin()).lower()
    return None


async def projection_of(
    door: Door, foreign: Foreign, own_origin: str, told: Mapping[str, str] | None = None
) -> dict[str, str | None]:
    """The URL to frame, and the token for it. The page checks again, as a browser may be sent elsewhere than we are."""
    headers = {**(told or {})} | ({"authorization": f"Bearer {foreign.token}"} if foreign.token else {})
    server = McpServer(url=foreign.mcp, headers=headers, connectSeconds=SECONDS).expanded(door.directory.secret)
    url, peer = await _published_url(door, server, foreign.resource), origin_of(foreign.origin or foreign.mcp)
    for _ in range(MAX_REDIRECTS):
        _check(url, peer, origin_of(own_origin))
        if foreign.origin or (further := await redirect_of(url)) is None:
            return {"url": url, "token": server.headers.get("authorization", "").removeprefix("Bearer ") or None}
        url = further
    raise InputError(f"It is refused, because it redirects more than {MAX_REDIRECTS} times")


def _check(url: str, peer: str | None, own: str | None) -> None:
    if (origin := origin_of(url)) is None:
        raise InputError(f'It is refused, because "{one_line(url, 60)}" is not an http or https URL')
    if origin == own:
        raise InputError("It is refused, because it has this Shell's own origin, where it could act as you")
    if origin != peer:
        raise InputError(f"It is refused, because it is at {origin} and not at {peer}")


async def _published_url(door: Door, server: McpServer, resource: str) -> str:
    connection = McpConnection(server, door.directory.root)
    try:
        found = await connection.read(resource, SECONDS)
    finally:
        await connection.close()
    for each in found.contents:
        if isinstance(each, types.TextResourceContents) and (each.mime_type or "").startswith("text/uri-list"):
            for line in each.text.splitlines():
                if line.strip() and not line.startswith("#"):
                    return line.strip()
    raise InputError(f"{resource} names no page")
