"""The fields with which a habitat is created or changed, by a tool, REST, the command line or habitat.json."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, ValidationError, field_validator

from umwelten.core.models.providers import find_provider
from umwelten.core.models.runner import ModelDetails
from umwelten.gaia.entry import (
    NOT_VALID,
    Capability,
    Entry,
    GitHubScope,
    Mount,
    StorageScope,
    checked_as,
    checked_entry,
    id_for,
    keeping_mounts,
    with_mounts,
)
from umwelten.habitat.config import Section
from umwelten.habitat.schedules import Schedule
from umwelten.infra.errors import ConfigError, InputError, list_problems, one_line

_IN_CONFIG = {"provider": "defaultProvider", "model": "defaultModel"} | {
    name: name for name in ("name", "gitUrl", "gitBranch", "capabilities", "requiredSecrets", "skillsFromGit")
}
_IN_ENTRY = ("name", "secretBindings", "image", "hostname", "github", "storage", "parent")


class Changes(Section):
    """A field that is left out or null stays as it is. Empty text clears one, and so does null within `config`."""

    model_config = ConfigDict(extra="forbid")

    id: str | None = None
    name: str | None = None
    provider: str | None = None
    model: str | None = None
    git_url: str | None = None
    git_branch: str | None = None
    mounts: list[Mount] | None = None
    required_secrets: list[dict[str, Any] | str] | None = None
    secret_bindings: list[str] | None = None
    capabilities: list[Capability] | None = None
    skills_from_git: list[str] | None = None
    image: str | None = None
    hostname: str | None = None
    github: GitHubScope | None = None
    storage: StorageScope | None = None
    parent: str | None = None
    config: dict[str, Any] | None = None
    """Any other keys of its config.json, such as `schedules`, `approvals` or `agents`."""

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> "Changes":
        return checked_as(cls, fields, NOT_VALID)

    @field_validator("config")
    @classmethod
    def _has_schedules_that_fire(cls, config: dict[str, Any] | None) -> dict[str, Any] | None:
        """A habitat would only say so in its log."""
        listed = (config or {}).get("schedules")
        for each in listed if isinstance(listed, list) else ():
            try:
                Schedule.model_validate(each)
            except ValidationError as error:
                raise ValueError(f"schedules: {list_problems(error)}") from None
        return config

    def as_entry(self) -> Entry:
        if not (given := self.id or self.name):
            raise InputError("A habitat needs an id or a name")
        return self.applied_to(checked_entry({"id": id_for(given), "name": given}))

    def applied_to(self, entry: Entry) -> Entry:
        given, fields = self._normalised(entry), entry.as_json()
        config = (
            fields["config"] | (self.config or {}) | {to: given[at] for at, to in _IN_CONFIG.items() if at in given}
        )
        if self.secret_bindings and self.required_secrets is None and config.get("requiredSecrets") is not None:
            raise InputError(f"{entry.id} has requiredSecrets, beside which bindings do not count; bind each secret")
        if self.mounts is None and "agents" in (self.config or {}):
            config["agents"] = keeping_mounts(config["agents"], entry.config.get("agents") or ())
        if self.mounts is not None:
            config["agents"] = with_mounts(config.get("agents") or (), self.mounts)
        fields |= {name: given[name] for name in _IN_ENTRY if name in given}
        fields["config"] = {key: value for key, value in config.items() if value not in (None, "")}
        return checked_entry({key: value for key, value in fields.items() if value != ""})

    def _normalised(self, entry: Entry) -> dict[str, Any]:
        given = self.model_dump(by_alias=True, exclude_none=True)
        try:
            if self.model and not self.provider and (":" in self.model or not entry.config.get("defaultProvider")):
                details = ModelDetails.parse(self.model)
                given |= {"provider": details.provider, "model": details.name}
            if given.get("provider"):
                given["provider"] = find_provider(given["provider"]).name
        except ConfigError as error:
            if self.provider or not entry.config.get("defaultProvider"):
                raise InputError(str(error)) from None
            given = self.model_dump(by_alias=True, exclude_none=True)  # such as qwen3:4b, at the provider that it has
        if given.get("provider") not in (None, entry.config.get("defaultProvider")):
            given.setdefault("model", "")
        if self.required_secrets:
            given["requiredSecrets"] = [{"name": it} if isinstance(it, str) else it for it in self.required_secrets]
        if self.git_url and self.git_url.startswith("~"):
            try:
                given["gitUrl"] = str(Path(self.git_url).expanduser())
            except (RuntimeError, ValueError):
                raise InputError(f'"{one_line(self.git_url, 80)}" is in no home folder of this machine') from None
        return given | ({"hostname": self.hostname.lower()} if self.hostname else {})
