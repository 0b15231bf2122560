"""credentials.json: what each credential is good for. Its value is the master vault's secret of the same name."""

import json
import threading
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter

from umwelten.gaia.entry import Capability
from umwelten.habitat.config import Section
from umwelten.infra.errors import ConfigError, InputError, one_line
from umwelten.infra.files import read_config_text, write_atomically
from umwelten.infra.json_files import checked, json_value


class Credential(Section):
    name: str = Field(min_length=1)
    label: str = ""
    provider: str = ""
    capabilities: list[str] = []
    scopes: list[str] = []
    dashboard_url: str | None = None
    source_vault_ref: str | None = None
    status: str = "unknown"
    last_verified: str | None = None

    def as_json(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_none=True)


_CREDENTIAL = TypeAdapter(Credential)


class Catalogue:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._editing = threading.Lock()

    def all(self) -> list[Credential]:
        text = read_config_text(self._path) if self._path.exists() else ""
        found = json_value(self._path, text) if text.strip() else []
        if not isinstance(found, list):
            raise ConfigError(f"{self._path} must hold one JSON array, in brackets")
        return [checked(self._path, _CREDENTIAL, each, index) for index, each in enumerate(found)]

    def find(self, name: str) -> Credential:
        if found := next((each for each in self.all() if each.name == name), None):
            return found
        raise InputError(f'The catalogue has no credential "{one_line(name, 80)}"; add_credential lists one')

    def check(self, binding: Capability) -> None:
        if binding.capability not in (granted := self.find(binding.credential).capabilities):
            wanted, has = one_line(binding.capability, 80), one_line(", ".join(granted)) or "none"
            raise InputError(f'{binding.credential} does not grant "{wanted}"; its capabilities are {has}')

    def put(self, credential: Credential) -> None:
        with self._editing:
            self._save([*({each.name: each for each in self.all()} | {credential.name: credential}).values()])

    def remove(self, name: str) -> None:
        with self._editing:
            self._save([each for each in self.all() if each.name != name])

    def _save(self, credentials: list[Credential]) -> None:
        text = json.dumps([each.as_json() for each in credentials], indent=2, ensure_ascii=False)
        write_atomically(self._path, f"{text}\n")
