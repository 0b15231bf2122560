"""Gaia's own way to a habitat. It goes through the proxy, like anybody's."""

from umwelten.gaia.asks import Asker
from umwelten.gaia.fleet import Fleet
from umwelten.protocols.a2a_client import RemoteAgent


async def reach(fleet: Fleet, wanted: str, asker: Asker) -> RemoteAgent:
    url = f"{fleet.url}/api/habitats/{fleet.registry.find(wanted).id}"

    async def locate() -> tuple[str, str]:
        return url, fleet.grounds.passes.issue(asker, None)

    remote = RemoteAgent(*await locate())
    remote.locate = locate
    return remote
