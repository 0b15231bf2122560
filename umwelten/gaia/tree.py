"""The fleet as a tree under Gaia. A habitat may call those below it, as Gaia's own records have it."""

import hashlib
from collections.abc import Mapping
from typing import Any

from umwelten.gaia.entry import MAX_ID_CHARS, Entry, checked_entry, id_for
from umwelten.gaia.member import Member
from umwelten.habitat.config import AgentEntry
from umwelten.infra.errors import InputError


def children_of(members: Mapping[str, Member], habitat_id: str) -> set[str]:
    """Those whose `parent` it is, and those that its entry lists as remote agents without an address."""
    agents = members[habitat_id].entry.habitat_config.agents
    listed = {each.id.casefold() for each in agents if each.is_in_the_fleet and not each.is_bridge}
    entries = (each.entry for each in members.values())
    return {each.id for each in entries if each.parent == habitat_id or listed & {each.id, each.name.casefold()}}


def below(members: Mapping[str, Member], habitat_id: str) -> set[str]:
    found: set[str] = set()
    waiting = [habitat_id]
    while waiting:
        waiting += (new := children_of(members, waiting.pop()) - found)
        found |= new
    return found


def check_place(members: Mapping[str, Member], entry: Entry) -> None:
    if entry.parent and entry.parent not in members:
        raise InputError(f'The parent of {entry.id} is to be "{entry.parent}", and there is no such habitat')
    if entry.id in below(members, entry.id):
        raise InputError(f"{entry.id} would be below itself, and calls go only down the tree")


def agents_for(members: Mapping[str, Member], entry: Entry) -> list[dict[str, Any]]:
    """Its entry's agents, and one for each habitat whose parent it is."""
    listed = list(entry.config.get("agents") or ())
    taken = {each.id for each in entry.habitat_config.agents}
    own = sorted((each.entry for each in members.values() if each.entry.parent == entry.id), key=lambda each: each.id)
    peers = [each for each in own if each.id not in taken and not each.bridge]
    return [*listed, *({"id": each.id, "name": each.name, "kind": "remote-habitat"} for each in peers)]


def bridge_id(owner: str | None, agent_id: str) -> str:
    """Ids that differ only in what an id cannot hold stay apart."""
    whole = f"{owner}-{agent_id}" if owner else agent_id
    plain = id_for(f"bridge-{whole}"[: MAX_ID_CHARS - 9])
    is_exact = owner is None and plain == f"bridge-{agent_id}"
    return plain if is_exact else f"{plain}-{hashlib.sha256(repr((owner, agent_id)).encode()).hexdigest()[:8]}"


def bridge_entry(habitat_id: str, agent: AgentEntry, parent: str | None, model: Mapping[str, Any]) -> Entry:
    """The container is its sandbox, so there its commands need no approval unless the entry says otherwise."""
    if not agent.git_remote:
        raise InputError(f"The Bridge agent {agent.id} needs a gitRemote")
    more, left_out = (
        agent.model_extra or {},
        {"kind", "project_path", "memory_path", *(agent.model_extra or ())},
    )
    inside = agent.model_dump(by_alias=True, exclude_defaults=True, exclude=left_out)
    inside |= {"secrets": agent.secret_names, "identity": {}, "kind": "repo", "projectPath": f"agents/{agent.id}/repo"}
    config = {"name": agent.title, **model, "approvals": more.get("approvals", {"bash": "allow"}), "agents": [inside]}
    fields = {"id": habitat_id, "name": f"{agent.title} (Bridge agent)"[-200:], "parent": parent, "bridge": agent.id}
    fields |= {name: more.get(name) for name in ("image", "github")}
    return checked_entry(fields | {"config": config, "secretBindings": agent.secret_names})
