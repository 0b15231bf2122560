"""A Habitat's one Substrate root, kept in step with its folder. Everything that it has registers here."""

import functools
import importlib.metadata
import logging
import pkgutil
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from umwelten.core.skills.folders import skills_in
from umwelten.core.skills.repositories import cloned
from umwelten.core.skills.skill import Skill
from umwelten.core.tools import AnyTool
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.registry import BUILT_IN, HABITAT_SKILLS, HABITAT_TOOLS, OWN, PROJECT, Registry, as_skill, as_tool
from umwelten.habitat.tools.folder_tools import load_tool, tool_folders, version_of
from umwelten.habitat.tools.sets import TOOL_SETS
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.threads import BackgroundLoop, in_thread
from umwelten.substrate import Component, Context, Entry, EntryStatus, Loader, View

log = logging.getLogger(__name__)

ENTRY_POINTS = "umwelten.components"


@dataclass(frozen=True)
class Offering:
    tools: Mapping[str, AnyTool]
    skills: Sequence[Skill]
    problems: Sequence[str]


class Composition:
    """Its methods block, and may be called from any thread."""

    def __init__(self, directory: WorkDirectory) -> None:
        self._directory = directory
        self._tools: Registry[AnyTool] = Registry(as_tool)
        self._skills: Registry[Skill] = Registry(as_skill)
        self._mounted: tuple[Context, Loader] | None = None
        self._unreachable: dict[str, ConfigError] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def current(self) -> Offering:
        """What the Habitat has now that the folder has been looked at again. Each new problem is logged once."""
        config = self._directory.config()
        with self._lock:
            skills = self._skills_found(config)
            entries = [*self._tool_entries(config), *_package_entries(config)]
            # A broken skill is left out, since its last version may lack a restriction that was being added.
            entries.append(Entry("of skills", _SKILLS, config=[each for each in skills if isinstance(each, Skill)]))
            offering = _loop().submit(self._apply(entries)).result()
            problems = [*offering.problems, *_unmatched(config, offering.tools)]
            for problem in problems:
                if problem not in self._told:
                    log.warning("%s.", problem)
            self._told = set(problems)
        return Offering(
            offering.tools,
            offering.skills,
            [*problems, *(str(each) for each in skills if isinstance(each, ConfigError))],
        )

    def close(self) -> None:
        """Undo every Component. A later use mounts them again."""
        with self._lock:
            mounted, self._mounted = self._mounted, None
            try:
                if mounted:
                    _loop().submit(mounted[0].dispose()).result()
            except ExceptionGroup as failures:
                log.warning("A Component could not be undone: %s", one_line(repr(failures.exceptions[0])))

    async def _apply(self, entries: Sequence[Entry]) -> Offering:
        if self._mounted is None:
            root = Context()
            root.provide(HABITAT_TOOLS, self._tools)
            root.provide(HABITAT_SKILLS, self._skills)
            self._mounted = root, Loader(root, _import)
        loader = self._mounted[1]
        await loader.apply(entries)
        fibers = [status.fiber for status in loader.entries() if status.fiber]
        before = None
        while before != (before := [fiber.state for fiber in fibers]):  # one that activates may let others do so
            for fiber in fibers:
                await fiber.settled()
        problems = [problem for status in loader.entries() if (problem := _problem(status))]
        return Offering(self._tools.by_name(), list(self._skills.by_name().values()), problems)

    def _tool_entries(self, config: HabitatConfig) -> Iterator[Entry]:
        for name in TOOL_SETS:
            if config.enabled_tool_sets is None or name in config.enabled_tool_sets:
                yield Entry(f"of the tool set {name}", _TOOL_SET, config=(name, self._directory))
        root = self._directory.root
        places = {PROJECT: root / config.project_dir} if config.git_url else {}
        for rank, place in (places | {OWN: root}).items() if config.load_work_dir_tools else ():
            for folder in tool_folders(place / config.tools_dir):
                yield Entry(f"tool {rank} {folder}", url=f"{_FOLDER}{folder}", config=rank, version=version_of(folder))

    def _skills_found(self, config: HabitatConfig) -> list[Skill | ConfigError]:
        if not config.load_skills:
            return []
        root = self._directory.root
        clones = [self._clone(source, root / config.skills_cache_dir) for source in config.skills_from_git]
        own = (root / Path(name).expanduser() for name in (".agents/skills", *config.skills_dirs))
        found = skills_in([*(each for each in clones if isinstance(each, Path)), *own])
        return [*found, *(each for each in clones if isinstance(each, ConfigError))]

    def _clone(self, source: str, cache: Path) -> Path | ConfigError:
        """A repository that could not be had is not tried again at every turn."""
        if source not in self._unreachable:
            try:
                return cloned(source, cache)
            except ConfigError as error:
                log.warning("%s. Its skills are left out.", str(error).rstrip("."))
                self._unreachable[source] = error
        return self._unreachable[source]


def _add_tool_set(context: Context, view: View, config: tuple[str, WorkDirectory]) -> None:
    view.get(HABITAT_TOOLS).add(context, *TOOL_SETS[config[0]](config[1]), rank=BUILT_IN)


def _add_skills(context: Context, view: View, skills: Sequence[Skill]) -> None:
    view.get(HABITAT_SKILLS).add(context, *{each.name: each for each in skills}.values(), rank=OWN)


_TOOL_SET = Component(_add_tool_set, [HABITAT_TOOLS])
_SKILLS = Component(_add_skills, [HABITAT_SKILLS])
_FOLDER = "folder:"


async def _import(url: str) -> Component:
    if not url.startswith(_FOLDER):
        component: Component = await in_thread(lambda: pkgutil.resolve_name(url))
        return component
    loaded = await in_thread(lambda: load_tool(Path(url.removeprefix(_FOLDER))))
    return Component(
        lambda context, view, rank: view.get(HABITAT_TOOLS).add(context, loaded, rank=rank), [HABITAT_TOOLS]
    )


def _package_entries(config: HabitatConfig) -> Iterator[Entry]:
    for name, url in _installed().items():
        given = config.components.get(name, True)
        yield Entry(
            f"{name} ({url})", url=url, config={} if isinstance(given, bool) else given, disabled=given is False
        )


@functools.cache
def _installed() -> dict[str, str]:
    return dict(sorted((each.name, each.value) for each in importlib.metadata.entry_points(group=ENTRY_POINTS)))


def _problem(status: EntryStatus) -> str | None:
    fiber = status.fiber
    error = status.error or (fiber.error if fiber and fiber.state == "failed" else None)
    if error is None:
        return f"The Component {status.id} waits for {', '.join(fiber.missing)}" if fiber and fiber.missing else None
    is_tool = str(status.url).startswith(_FOLDER)
    cause = str(error).rstrip(".") if is_tool else f"The Component {status.id} failed: {one_line(repr(error))}"
    outcome = (
        "Its last good version stays in use"
        if fiber and fiber.active
        else f"That {'tool' if is_tool else 'one'} is left out"
    )
    return f"{cause}. {outcome}"


def _unmatched(config: HabitatConfig, tools: Mapping[str, AnyTool]) -> Iterator[str]:
    """A misspelt name would leave a tool unguarded, or a set switched off, without a word."""
    # The rule for bash also governs writing code.
    for name in sorted(config.approvals.keys() - tools.keys() - {"bash"}):
        yield f'approvals in config.json names "{name}", and there is no such tool'
    for name in sorted(config.components.keys() - _installed().keys()):
        yield f'components in config.json names "{name}", which is not installed'
    if unknown := [name for name in config.enabled_tool_sets or () if name not in TOOL_SETS]:
        yield f"enabledToolSets in config.json names {', '.join(unknown)}; the sets are {', '.join(TOOL_SETS)}"


@functools.cache
def _loop() -> BackgroundLoop:
    return BackgroundLoop("umwelten-components")
