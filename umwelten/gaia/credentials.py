"""Giving secrets and capabilities to habitats, and taking them back. Each deed is audited, and each call blocks."""

from typing import Any

from umwelten.gaia.catalogue import Credential
from umwelten.gaia.entry import Capability, Entry, Wanted, checked_as, checked_entry
from umwelten.gaia.fleet import Fleet
from umwelten.gaia.member import Member
from umwelten.gaia.problems import Conflict
from umwelten.gaia.tree import bridge_id
from umwelten.gaia.vaults import wanted_by
from umwelten.habitat.agents.roster import update_agent
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.times import timestamp


class Credentials:
    def __init__(self, fleet: Fleet, by: str | None) -> None:
        self._fleet, self._by = fleet, by
        self._vaults, self._catalogue, self._audit = fleet.grounds.vaults, fleet.grounds.catalogue, fleet.grounds.audit

    def set_secret(self, name: str, value: str, habitat: str | None = None) -> None:
        """In the master vault, or in that habitat's own, all of which it is given."""
        habitat_id = habitat and self._fleet.registry.find(habitat).id
        if habitat_id:
            checked_as(Wanted, {"name": name})
        (self._vaults.of(habitat_id) if habitat_id else self._vaults.master).set(name, value)
        self._audit.note("set_secret", self._by, credential=name, habitatId=habitat_id)
        self._fleet.review_all()

    def remove_secret(self, name: str, habitat: str | None = None) -> bool:
        habitat_id = habitat and self._fleet.registry.find(habitat).id
        if is_removed := (self._vaults.of(habitat_id) if habitat_id else self._vaults.master).remove(name):
            self._audit.note("remove_secret", self._by, credential=name, habitatId=habitat_id)
            self._fleet.review_all()
        return is_removed

    def bind_secret(self, habitat: str, name: str) -> Member:
        def bound(entry: Entry) -> Entry:
            if (contract := entry.config.get("requiredSecrets")) is None:
                return entry.model_copy(update={"secret_bindings": list(dict.fromkeys([*entry.secret_bindings, name]))})
            is_listed = any(each["name"] == name for each in contract)
            return entry.configured(requiredSecrets=contract if is_listed else [*contract, {"name": name}])

        if not (self._fleet.registry.find(habitat).entry.vault_toml or self._vaults.shared(name)):
            raise InputError(f'The master vault has no secret "{one_line(name, 80)}"; set it first')
        if (member := self._fleet.registry.find(habitat)).entry.bridge:
            return self._set_for_bridge(member, list(dict.fromkeys([*member.entry.secret_bindings, name])))
        return self._fleet.change(habitat, bound, self._by)

    def unbind_secret(self, habitat: str, name: str) -> Member:
        """However it got it: by a binding, the contract, a capability or its own vault."""

        def unbound(entry: Entry) -> Entry:
            lists = {"requiredSecrets": "name", "capabilities": "credential"}
            kept = {
                key: [it for it in entry.config[key] if it[at] != name]
                for key, at in lists.items()
                if entry.config.get(key)
            }
            bindings = [each for each in entry.secret_bindings if each != name]
            return entry.configured(**kept).model_copy(update={"secret_bindings": bindings})

        member = self._fleet.registry.find(habitat)
        if not (self.remove_secret(name, member.id) or name in wanted_by(member.entry)):
            raise InputError(f'{member.id} has no secret "{one_line(name, 80)}"')
        if member.entry.bridge and name in member.entry.secret_bindings:
            return self._set_for_bridge(member, [each for each in member.entry.secret_bindings if each != name])
        return self._fleet.change(member.id, unbound, self._by, follows_agent=True)

    def _set_for_bridge(self, member: Member, names: list[str]) -> Member:
        """In the agent's own entry too, which its habitat follows at each call."""
        agent_id = str(member.entry.bridge)

        def listing(entry: Entry) -> Entry:
            changed = {"secrets": names, "identity": {}}
            return entry.configured(
                agents=[it | changed if it["id"] == agent_id else it for it in entry.config["agents"]]
            )

        checked_entry(member.entry.as_json() | {"secretBindings": names})
        if member.entry.parent:
            self._fleet.change(member.entry.parent, listing, self._by)
        elif member.id == bridge_id(None, agent_id):
            update_agent(self._fleet.grounds.directory, agent_id, {"secrets": names, "identity": {}})
        else:
            raise Conflict(f"The secrets of {member.id} are listed by the Habitat that has the agent {agent_id}")
        bound = listing(member.entry).model_copy(update={"secret_bindings": names})
        return self._fleet.change(member.id, lambda _: bound, self._by, follows_agent=True)

    def status_of(self, member: Member) -> Json:
        entry = member.entry
        own, at_hand = self._vaults.of(member.id).names(), self._vaults.at_hand(entry)
        elsewhere = "fnox, read at each start" if entry.vault_toml else None
        listed = [
            {
                "name": name,
                "required": required,
                "from": "own vault" if name in own else "master vault" if name in at_hand else elsewhere,
            }
            for name, required in (dict.fromkeys(own, False) | wanted_by(entry)).items()
        ]
        minted = [each.name for each in entry.contract.required_secrets or () if each.type == "oauth"]
        missing = [each["name"] for each in listed if each["required"] and not each["from"]]
        return {"habitatId": member.id, "secrets": listed, "missing": missing, "mintedByTheHabitat": minted}

    def add_credential(self, **fields: Any) -> Credential:
        checked_as(Wanted, {"name": fields["name"]})
        self._catalogue.put(credential := checked_as(Credential, fields))
        self._audit.note("add_credential", self._by, credential=credential.name, capabilities=credential.capabilities)
        return credential

    def remove_credential(self, name: str) -> list[str]:
        """Gives the habitats from which it has been taken."""
        self._catalogue.find(name)
        members = self._fleet.registry.members.values()
        bindings = [
            (it.id, each.capability)
            for it in members
            for each in it.entry.contract.capabilities
            if each.credential == name
        ]
        for habitat_id, capability in bindings:
            self.unbind_capability(habitat_id, capability)
        self._catalogue.remove(name)
        self._audit.note("remove_credential", self._by, credential=name)
        return sorted({habitat_id for habitat_id, _ in bindings})

    def verify_credential(self, name: str) -> Credential:
        """Whether its value is there. The provider is not asked."""
        status = "active" if self._vaults.shared(name) else "missing"
        verified = self._catalogue.find(name).model_copy(update={"status": status, "last_verified": timestamp(None)})
        self._catalogue.put(verified)
        self._audit.note("verify_credential", self._by, credential=name, status=status)
        return verified

    def bind_capability(self, habitat: str, capability: str, credential: str) -> Member:
        binding = checked_as(Capability, {"capability": capability, "credential": credential}).model_dump()
        member = self._fleet.change(
            habitat, lambda it: it.configured(capabilities=[*_others(it, capability), binding]), self._by
        )
        self._audit.note("bind_capability", self._by, habitatId=member.id, **binding)
        return member

    def unbind_capability(self, habitat: str, capability: str) -> Member:
        entry = self._fleet.registry.find(habitat).entry
        if len(_others(entry, capability)) == len(entry.contract.capabilities):
            raise InputError(f'{entry.id} has no capability "{one_line(capability, 80)}"')
        member = self._fleet.change(entry.id, lambda it: it.configured(capabilities=_others(it, capability)), self._by)
        self._audit.note("unbind_capability", self._by, habitatId=member.id, capability=capability)
        return member


def _others(entry: Entry, capability: str) -> list[Json]:
    return [each for each in entry.config.get("capabilities") or () if each["capability"] != capability]
