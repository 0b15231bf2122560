"""config.json. Keys that this release does not know are left alone, also by a save."""

import contextlib
import fnmatch
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter, field_validator, model_validator
from pydantic.alias_generators import to_camel

from umwelten.core.budget import Budget
from umwelten.habitat.chats import address_of
from umwelten.infra.files import read_config_text
from umwelten.infra.json_files import checked, editing_json, json_object

Rule = Literal["allow", "ask", "deny"]


class Section(BaseModel):
    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        extra="allow",
        frozen=True,
        str_strip_whitespace=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        return {key: value for key, value in given.items() if value is not None} if isinstance(given, dict) else given


class LogPattern(Section):
    pattern: str = Field(min_length=1)
    format: Literal["jsonl", "plain"] | None = None


class _Scope(Section):
    env: list[str] | str = []


class _Identity(Section):
    scopes: list[_Scope] = []


class AgentEntry(Section):
    """A sub-agent, as config.json lists it."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str = Field(min_length=1)
    name: str | None = None
    project_path: str | None = None
    memory_path: str | None = None
    git_remote: str | None = None
    git_branch: str | None = None
    secrets: list[str] = []
    commands: dict[str, str] = {}
    log_patterns: list[LogPattern] = []
    status_file: str | None = None
    skills_from_git: list[str] = []
    kind: str = "repo"
    mode: Literal["write", "read"] = "write"
    a2a_url: str | None = Field(None, alias="a2aUrl")
    a2a_url_secret: str | None = Field(None, alias="a2aUrlSecret")
    a2a_token_secret: str | None = Field(None, alias="a2aTokenSecret")
    identity: _Identity = Field(default_factory=_Identity, repr=False)

    @field_validator("log_patterns", mode="before")
    @classmethod
    def _with_plain_patterns(cls, given: Any) -> Any:
        listed = given if isinstance(given, list) else [given]
        return [{"pattern": each} if isinstance(each, str) else each for each in listed]

    @property
    def title(self) -> str:
        return self.name or self.id

    @property
    def is_remote(self) -> bool:
        return self.kind == "remote-habitat" or bool(self.a2a_url or self.a2a_url_secret)

    @property
    def is_bridge(self) -> bool:
        return self.kind == "bridge"

    @property
    def is_in_the_fleet(self) -> bool:
        """Gaia says where it is, at the time of each call."""
        return self.is_bridge or (self.is_remote and not (self.a2a_url or self.a2a_url_secret))

    @property
    def secret_names(self) -> list[str]:
        scoped = ([scope.env] if isinstance(scope.env, str) else scope.env for scope in self.identity.scopes)
        return list(dict.fromkeys([*self.secrets, *(name for names in scoped for name in names)]))


class RequiredSecret(Section):
    name: str
    required: bool = True
    description: str | None = None


class Sandbox(Section):
    enabled: bool = True
    network: bool = True
    writable: list[str] = []


class MemoryFiles(Section):
    enabled: bool = True
    files: list[str] = []
    journal_file: str | None = None


class Bots(Section):
    """Who may talk to the bots without having been paired."""

    operators: list[str] = []
    users: list[str] = []
    open_chats: list[str] = []

    @field_validator("operators", "users", "open_chats")
    @classmethod
    def _are_ids(cls, listed: list[str]) -> list[str]:
        return [address_of(each).channel for each in listed]


class HabitatConfig(Section):
    name: str | None = None
    default_provider: str | None = None
    default_model: str | None = None
    fallback_models: list[str] = []
    budget: Budget | None = None
    agents: list[AgentEntry] = []
    stimulus_file: str | None = None
    memory_files: MemoryFiles = MemoryFiles()
    git_url: str | None = None
    git_branch: str | None = None
    project_dir: str = "project"
    enabled_tool_sets: list[str] | None = None
    allowed_hosts: list[str] = []
    components: dict[str, bool | dict[str, JsonValue]] = {}
    tools_dir: str = "tools"
    load_work_dir_tools: bool = True
    skills_dirs: list[str] = ["./skills"]
    skills_from_git: list[str] = []
    skills_cache_dir: str = "repos"
    load_skills: bool = True
    approvals: dict[str, Rule] = {}
    operator_tools: list[str] = []
    shared_tools: list[str] = []
    sandbox: Sandbox = Sandbox()
    required_secrets: list[RequiredSecret] = []
    credential_mode: str | None = None
    history_projects: list[str] = []
    promotion_gate: str | None = None
    shared_contexts: list[str] = []
    bots: Bots = Bots()
    # These are checked an entry at a time, where they are used, so that a broken one leaves the others working.
    mcp_servers: dict[str, JsonValue] = {}
    connectors: dict[str, JsonValue] = {}
    runtimes: dict[str, JsonValue] = {}
    schedules: list[JsonValue] = []

    @property
    def scheduled_suites(self) -> list[str]:
        given = (
            each.get("args") for each in self.schedules if isinstance(each, dict) and each.get("tool") == "eval_run"
        )
        return [str(each["suite"]) for each in given if isinstance(each, dict) and each.get("suite")]

    def rule_for(self, tool: str) -> Rule | None:
        """That of its name, or else of the longest pattern that matches."""
        patterns = sorted((each for each in self.approvals if fnmatch.fnmatchcase(tool, each)), key=len)
        return self.approvals.get(tool) or (self.approvals[patterns[-1]] if patterns else None)


_CONFIG = TypeAdapter(HabitatConfig)
_KEPT_CONFIGS = 100
_last_read: dict[Path, tuple[str, HabitatConfig]] = {}


def read_config(path: Path) -> HabitatConfig:
    """Every tool call asks, so it is checked again only when its text has changed. Callers must not change it."""
    text = read_config_text(path) if path.exists() else ""
    known = _last_read.get(path)
    if known is None or known[0] != text:
        known = text, checked(path, _CONFIG, json_object(path, text))
        if len(_last_read) >= _KEPT_CONFIGS:
            _last_read.clear()
        _last_read[path] = known
    return known[1]


@contextlib.contextmanager
def editing_config(path: Path) -> Iterator[dict[str, Any]]:
    """The file as plain JSON, to be changed in place. It is saved only if it is valid, before and after."""
    with editing_json(path) as found:
        checked(path, _CONFIG, found)
        yield found
        checked(path, _CONFIG, found)
