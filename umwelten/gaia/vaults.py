"""The master vault and each habitat's own, all encrypted, and what the credential contract takes from them."""

import logging
import shutil
from collections.abc import Mapping

from umwelten.gaia import fnox
from umwelten.gaia.entry import Entry
from umwelten.gaia.problems import Problem
from umwelten.habitat.vault import Vault
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra import masking, sealing
from umwelten.infra.files import read_config_text, write_atomically

log = logging.getLogger(__name__)


class Vaults:
    """Its methods block."""

    def __init__(self, directory: WorkDirectory) -> None:
        self._directory, self.master = directory, directory.vault
        if not directory.vault_key_name.exists():
            self.master.read()  # a file that is broken is refused before anything is changed
            key_id, file = sealing.new_key()
            write_atomically(directory.vault_key_name, f"{key_id}\n")
            if file:
                log.warning("Gaia encrypts its secrets with the key in %s. Back that up, apart from its data.", file)
        self._key_id = directory.vault_key_name.read_text().strip()
        self.sealed("Without the key, Gaia does not start.")
        for vault in (self.master, *(self.of(each.name) for each in directory.root.glob("vaults/*/"))):
            vault._seal_all()

    def fill_from_fnox(self) -> None:
        """Gaia's own fnox.toml gives the master vault what it lacks."""
        if (file := self._directory.root / "fnox.toml").exists():
            try:
                found = fnox.export(read_config_text(file), "Gaia")
            except Problem as problem:
                log.warning("%s. Secrets come from the master vault and the environment alone.", problem)
                return
            for name in found.keys() - set(self.master.names()):
                self.master.set(name, found[name])

    def of(self, habitat_id: str) -> Vault:
        return Vault(self._directory.root / "vaults" / habitat_id / "secrets.json", self._directory.vault_key_name)

    def discard(self, habitat_id: str) -> None:
        shutil.rmtree(self.of(habitat_id).path.parent, ignore_errors=True)

    def sealed(self, value: str) -> str:
        return sealing.seal(value, self._key_id)

    def shared(self, name: str) -> str | None:
        """The master vault's, or else Gaia's variable of that name, unless that is one of Gaia's own settings."""
        is_gaias = name.startswith(("GITHUB_APP_", "HABITATS_", "DOCKER_", "FNOX_", "OP_"))
        if value := self.master.get(name) or (None if is_gaias else self._directory.environ().get(name)):
            masking.learn({name: value})
        return value

    def at_hand(self, entry: Entry) -> dict[str, str]:
        """All that a habitat is given, but for what fnox has."""
        names = [each.credential for each in entry.contract.capabilities]
        names += [] if entry.vault_toml else list(wanted_by(entry))
        return {name: value for name in names if (value := self.shared(name))} | self.of(entry.id).read()

    def resolve(self, entry: Entry) -> dict[str, str]:
        """What a start gives it. A secret that is required and missing stops that."""
        found, wanted = self.at_hand(entry), wanted_by(entry)
        if entry.vault_toml and (fnox.is_installed() or _missing(wanted, found)):
            exported = fnox.export(entry.vault_toml, entry.id)
            found = {name: exported[name] for name in wanted if name in exported} | found
        if missing := _missing(wanted, found):
            place = "its fnox.toml" if entry.vault_toml else "the master vault"
            raise Problem(
                "missing-secret", f"{entry.id} needs {', '.join(missing)}, which neither its own vault nor {place} has"
            )
        return found


def wanted_by(entry: Entry) -> dict[str, bool]:
    """Each name, and whether it is required. The contract, even an empty one, stands in for the bindings."""
    contract = entry.contract
    listed = dict.fromkeys(entry.secret_bindings, True)
    if contract.required_secrets is not None:
        listed = {each.name: each.required for each in contract.required_secrets if each.type == "secret"}
    return listed | {each.credential: True for each in contract.capabilities}


def _missing(wanted: Mapping[str, bool], found: Mapping[str, str]) -> list[str]:
    return [name for name, is_required in wanted.items() if is_required and name not in found]
