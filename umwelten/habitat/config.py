"""config.json. Keys that this release does not know are left alone."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, JsonValue, TypeAdapter
from pydantic.alias_generators import to_camel

from umwelten.core.budget import Budget
from umwelten.infra.json_files import read_json_as

Rule = Literal["allow", "ask", "deny"]


class _Section(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="allow", frozen=True, str_strip_whitespace=True)


class AgentEntry(_Section):
    id: str
    name: str | None = None
    project_path: str | None = None


class MemoryFiles(_Section):
    enabled: bool = True
    files: list[str] = []
    journal_file: str | None = None


class HabitatConfig(_Section):
    name: str | None = None
    default_provider: str | None = None
    default_model: str | None = None
    fallback_models: list[str] = []
    budget: Budget | None = None
    agents: list[AgentEntry] = []
    stimulus_file: str | None = None
    memory_files: MemoryFiles = MemoryFiles()
    git_url: str | None = None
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


_CONFIG = TypeAdapter(HabitatConfig)


def read_config(path: Path) -> HabitatConfig:
    return read_json_as(path, _CONFIG)
