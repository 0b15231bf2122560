"""The Directory: it says where a peer is at the time of a call, wakes it, and gives a token for it alone."""

import threading
from typing import Any

from pydantic import Field

from umwelten.gaia import tree
from umwelten.gaia.asks import Asker
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.github import NotGranted
from umwelten.gaia.member import Member
from umwelten.gaia.problems import NoSuchHabitat
from umwelten.gaia.sources import local_folder
from umwelten.habitat.config import AgentEntry, Section
from umwelten.habitat.gaia_client import Address
from umwelten.infra.errors import one_line
from umwelten.infra.threads import in_thread
from umwelten.infra.tokens import PEER

WAIT_SECONDS = 20


class Call(Section):
    agent: AgentEntry
    store: str = Field("", pattern=r"^[a-z0-9]{0,32}$")
    """The identity of the caller's store."""
    user_id: str | None = None
    operator: bool = False


class Directory:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet, self._grounds, self._registry = fleet, fleet.grounds, fleet.registry
        self._enrolling = threading.Lock()

    def below(self, caller: Member) -> list[Member]:
        members = self._registry.members
        return [members[each] for each in sorted(tree.below(members, caller.id))]

    async def for_a_habitat(self, caller: Member, call: Call) -> Address | str:
        """The peer itself, once it is awake, or else what it waits for."""
        if call.agent.is_bridge:
            # Its own config.json is the habitat's to write, and must not get it a container, a repository or a secret.
            listed = (
                each for each in caller.entry.habitat_config.agents if each.is_bridge and each.id == call.agent.id
            )
            if (agent := next(listed, None)) is None:
                raise NotGranted(f"Gaia's entry for {caller.id} lists no Bridge agent {one_line(call.agent.id, 80)}")
            model = {
                key: value for key, value in caller.entry.config.items() if key in ("defaultProvider", "defaultModel")
            }
            peer = await in_thread(lambda: self._bridge(agent, caller.id, caller.id, model))
            asker = Asker(f"{PEER}{caller.id}", call.operator)
        else:
            peer, asker = self._peer_of(caller, call.agent), Asker(f"{PEER}{caller.id}", False)
        peer = await self._fleet.awake(peer.id, seconds=WAIT_SECONDS)
        if not peer.takes_requests:
            return peer.waiting_for().replace("its habitat", "it")
        return Address(self._grounds.site.peer_url_of(peer), self._grounds.passes.issue(asker, peer))

    def through_gaia(self, call: Call, origin: str, user_id: str) -> Address:
        """For Gaia's own agent, or an operator's Habitat outside the fleet. The proxy wakes the peer. This blocks."""
        if call.agent.is_bridge:
            owner = None if call.store == self._grounds.host.store.identity else call.store
            peer = self._bridge(self._located(call.agent), owner, None, {})
        else:
            peer = self._named(call.agent)
        token = self._grounds.passes.issue(Asker(call.user_id or user_id, call.operator), None)
        return Address(f"{origin}/api/habitats/{peer.id}", token)

    def _peer_of(self, caller: Member, agent: AgentEntry) -> Member:
        """One that it may not call is refused like one that does not exist."""
        try:
            if (peer := self._named(agent)).id in tree.below(
                self._registry.members, caller.id
            ) and not peer.entry.bridge:
                return peer
        except NoSuchHabitat:
            pass
        raise NotGranted(
            f'There is no habitat "{one_line(agent.id, 80)}" below {caller.id}; calls go only down the tree'
        )

    def _named(self, agent: AgentEntry) -> Member:
        return self._registry.find(agent.id if agent.id.casefold() in self._registry.members else agent.title)

    def _located(self, agent: AgentEntry) -> AgentEntry:
        folder = local_folder(agent.git_remote or "")
        return agent.model_copy(update={"git_remote": str(self._grounds.directory.root / folder)}) if folder else agent

    def _bridge(self, agent: AgentEntry, owner: str | None, parent: str | None, model: dict[str, Any]) -> Member:
        """Its habitat is made at the first call, and follows the agent's entry from then on."""
        wanted = tree.bridge_entry(tree.bridge_id(owner, agent.id), agent, parent, model)
        with self._enrolling:
            if (known := self._registry.members.get(wanted.id)) is None:
                return self._fleet.add(wanted, None)
            if known.entry.bridge != agent.id:
                raise NotGranted(f"The Bridge agent {agent.id} needs the id {wanted.id}, which another habitat has")
            kept = {key: value for key, value in known.entry.config.items() if key not in wanted.config}
            wanted = wanted.model_copy(update={"config": kept | wanted.config, "created_at": known.entry.created_at})
            is_same = wanted.as_json() == known.entry.as_json()
            return known if is_same else self._fleet.change(known.id, lambda _: wanted, None, follows_agent=True)
