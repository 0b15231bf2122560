"""What a Habitat's folder and config.json ask for, as entries for a Loader."""

import functools
import importlib.metadata
import logging
import pkgutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from umwelten.core.skills.folders import skills_in
from umwelten.core.skills.repositories import cloned
from umwelten.core.skills.skill import Skill
from umwelten.core.tools import AnyTool
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.mcp_servers import MCP_SERVER, Wanted, server_named
from umwelten.habitat.registry import BUILT_IN, HABITAT_RUNTIMES, HABITAT_SKILLS, HABITAT_TOOLS, OWN, PROJECT
from umwelten.habitat.runtimes.programs import ALWAYS, program_runtime, runtime_spec
from umwelten.habitat.tools.folder_tools import load_tool, tool_folders, version_of
from umwelten.habitat.tools.sets import TOOL_SETS
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.threads import in_thread
from umwelten.substrate import Component, Context, Entry, View

log = logging.getLogger(__name__)

ENTRY_POINTS = "umwelten.components"
FOLDER = "folder:"
MCP = "of the MCP server "


class Entries:
    def __init__(self, directory: WorkDirectory) -> None:
        self._directory = directory
        self._unreachable: dict[str, ConfigError] = {}

    def of(self, config: HabitatConfig) -> tuple[list[Entry], list[str]]:
        """The entries, and the problems that have been logged on the way. This blocks."""
        skills = self._skills(config)
        entries = [*self._tools(config), *_packages(config), *self._runtimes(config), *self._servers(config)]
        # A broken skill is left out, since its last version may lack a restriction that was being added.
        entries.append(Entry("of skills", _SKILLS, config=[each for each in skills if isinstance(each, Skill)]))
        return entries, [str(each) for each in skills if isinstance(each, ConfigError)]

    async def import_one(self, url: str) -> Component:
        if not url.startswith(FOLDER):
            component: Component = await in_thread(lambda: pkgutil.resolve_name(url))
            return component
        loaded = await in_thread(lambda: load_tool(Path(url.removeprefix(FOLDER)), self._directory))

        def add(context: Context, view: View, rank: int) -> None:
            view.get(HABITAT_TOOLS).add(context, loaded, rank=rank)

        return Component(add, [HABITAT_TOOLS])

    def _tools(self, config: HabitatConfig) -> Iterator[Entry]:
        for name in TOOL_SETS:
            if config.enabled_tool_sets is None or name in config.enabled_tool_sets:
                yield Entry(f"of the tool set {name}", _TOOL_SET, config=(name, self._directory))
        root = self._directory.root
        places = {PROJECT: root / config.project_dir} if config.git_url else {}
        for rank, place in (places | {OWN: root}).items() if config.load_work_dir_tools else ():
            for folder in tool_folders(place / config.tools_dir):
                yield Entry(f"tool {rank} {folder}", url=f"{FOLDER}{folder}", config=rank, version=version_of(folder))

    def _runtimes(self, config: HabitatConfig) -> Iterator[Entry]:
        for name, given in (dict.fromkeys(ALWAYS, True) | config.runtimes).items():
            rank = OWN if name in config.runtimes else BUILT_IN
            if given not in (False, None):
                yield Entry(f"of the runtime {name}", _RUNTIME, config=(name, given, rank, self._directory))

    def _servers(self, config: HabitatConfig) -> Iterator[Entry]:
        directory = self._directory
        for name, given in config.mcp_servers.items():
            try:
                server = server_named(directory, name, given)
            except ConfigError as error:
                yield Entry(
                    MCP + name, MCP_SERVER, config=Wanted(name, str(error), directory.root, directory.config_file)
                )
                continue
            if server.enabled and not server.disabled:
                yield Entry(MCP + name, MCP_SERVER, config=Wanted(name, server, directory.root, directory.config_file))

    def _skills(self, config: HabitatConfig) -> list[Skill | ConfigError]:
        if not config.load_skills:
            return []
        root = self._directory.root
        clones = [self._clone(source, config) for source in config.skills_from_git]
        own = (root / Path(name).expanduser() for name in (".agents/skills", *config.skills_dirs))
        found = skills_in([*(each for each in clones if isinstance(each, Path)), *own])
        clones += [self._clone(source, config) for agent in config.agents for source in agent.skills_from_git]
        return [*found, *(each for each in clones if isinstance(each, ConfigError))]

    def _clone(self, source: str, config: HabitatConfig) -> Path | ConfigError:
        """A repository that could not be had is not tried again at every turn."""
        if source not in self._unreachable:
            try:
                return cloned(source, self._directory.root / config.skills_cache_dir)
            except ConfigError as error:
                log.warning("%s. Its skills are left out.", str(error).rstrip("."))
                self._unreachable[source] = error
        return self._unreachable[source]


@functools.cache
def installed() -> dict[str, str]:
    return dict(sorted((each.name, each.value) for each in importlib.metadata.entry_points(group=ENTRY_POINTS)))


def _packages(config: HabitatConfig) -> Iterator[Entry]:
    for name, url in installed().items():
        given = config.components.get(name, True)
        yield Entry(
            f"{name} ({url})", url=url, config={} if isinstance(given, bool) else given, disabled=given is False
        )


def _add_tool_set(context: Context, view: View, config: tuple[str, WorkDirectory]) -> None:
    _add_built_in(context, view, TOOL_SETS[config[0]](config[1]))


def _add_built_in(context: Context, view: View, tools: Sequence[AnyTool]) -> None:
    view.get(HABITAT_TOOLS).add(context, *(replace(each, _is_built_in=True) for each in tools), rank=BUILT_IN)


def _add_skills(context: Context, view: View, skills: Sequence[Skill]) -> None:
    view.get(HABITAT_SKILLS).add(context, *{each.name: each for each in skills}.values(), rank=OWN)


def _add_runtime(context: Context, view: View, config: tuple[str, object, int, WorkDirectory]) -> None:
    name, given, rank, directory = config
    runtime = program_runtime(directory, name, runtime_spec(directory.config_file, name, given))
    view.get(HABITAT_RUNTIMES).add(context, runtime, rank=rank)


BUILT_IN_TOOLS = Component(_add_built_in, [HABITAT_TOOLS])
_TOOL_SET = Component(_add_tool_set, [HABITAT_TOOLS])
_SKILLS = Component(_add_skills, [HABITAT_SKILLS])
_RUNTIME = Component(_add_runtime, [HABITAT_RUNTIMES])
