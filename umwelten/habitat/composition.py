"""A Habitat's one Substrate root, kept in step with its folder. Everything that it has registers here."""

import asyncio
import fnmatch
import functools
import logging
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from umwelten.core.skills.skill import Skill
from umwelten.core.tools import AnyTool
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.entries import BUILT_IN_TOOLS, FOLDER, MCP, Entries, installed
from umwelten.habitat.registry import (
    HABITAT_RUNTIMES,
    HABITAT_SKILLS,
    HABITAT_TOOLS,
    Registry,
    as_runtime,
    as_skill,
    as_tool,
)
from umwelten.habitat.runtimes.runtime import Runtime
from umwelten.habitat.tools.rules import FOR_OPERATORS
from umwelten.habitat.tools.sets import TOOL_SETS
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.threads import BackgroundLoop
from umwelten.substrate import Context, Entry, EntryStatus, Loader

log = logging.getLogger(__name__)

# A server that could not be reached is tried at the next turn, and then after pauses that double up to this.
LONGEST_PAUSE_SECONDS = 600


@dataclass(frozen=True)
class Offering:
    tools: Mapping[str, AnyTool]
    skills: Sequence[Skill]
    runtimes: Mapping[str, Runtime]
    problems: Sequence[str]


class Composition:
    """Its methods block, and may be called from any thread."""

    def __init__(self, directory: WorkDirectory) -> None:
        self._directory = directory
        self._entries = Entries(directory)
        self._tools: Registry[AnyTool] = Registry(as_tool)
        self._skills: Registry[Skill] = Registry(as_skill)
        self._runtimes: Registry[Runtime] = Registry(as_runtime)
        self._root: Context | None = None
        self._loaders: dict[str, Loader] = {}
        """One for each MCP server, so that they start at once, and one for all else."""
        self._retries: dict[str, tuple[float, float]] = {}
        self.mounted: dict[str, tuple[AnyTool, ...]] = {}
        self._told: set[str] = set()
        self._lock = threading.Lock()

    def current(self) -> Offering:
        """What the Habitat has now that the folder has been looked at again. Each new problem is logged once."""
        config = self._directory.config()
        with self._lock:
            entries, reported = self._entries.of(config)
            entries += [Entry(f"of {name}", BUILT_IN_TOOLS, config=tools) for name, tools in self.mounted.items()]
            offering = _loop().submit(self._apply(entries)).result()
            problems = [*offering.problems, *_unmatched(config, offering.tools)]
            for problem in problems:
                if problem not in self._told:
                    log.warning("%s.", problem)
            self._told = set(problems)
        return replace(offering, problems=[*problems, *reported])

    def close(self) -> None:
        """Undo every Component. A later use mounts them again."""
        with self._lock:
            root, self._root, self._loaders = self._root, None, {}
            try:
                if root:
                    _loop().submit(root.dispose()).result()
            except ExceptionGroup as failures:
                log.warning("A Component could not be undone: %s", one_line(repr(failures.exceptions[0])))

    async def _apply(self, entries: Sequence[Entry]) -> Offering:
        if self._root is None:
            self._root = Context()
            self._root.provide(HABITAT_TOOLS, self._tools)
            self._root.provide(HABITAT_SKILLS, self._skills)
            self._root.provide(HABITAT_RUNTIMES, self._runtimes)
        groups: dict[str, list[Entry]] = {name: [] for name in self._loaders}
        for entry in entries:
            groups.setdefault(entry.id if entry.id.startswith(MCP) else "", []).append(entry)
        for name in groups.keys() - self._loaders.keys():
            self._loaders[name] = Loader(self._root, self._entries.import_one)
        await asyncio.gather(*(self._apply_group(name, group) for name, group in groups.items()))
        statuses = [status for _, loader in sorted(self._loaders.items()) for status in loader.entries()]
        fibers = [status.fiber for status in statuses if status.fiber]
        before = None
        while before != (before := [fiber.state for fiber in fibers]):  # one that activates may let others do so
            for fiber in fibers:
                await fiber.settled()
        problems = [problem for status in statuses if (problem := _problem(status))]
        return Offering(self._tools.by_name(), [*self._skills.by_name().values()], self._runtimes.by_name(), problems)

    async def _apply_group(self, name: str, entries: Sequence[Entry]) -> None:
        loader = self._loaders[name]
        await loader.apply(entries)
        if not (name and any(each.fiber and each.fiber.state == "failed" for each in loader.entries())):
            self._retries.pop(name, None)
            return
        due, pause = self._retries.setdefault(name, (time.monotonic() + 1, 1))
        if time.monotonic() > due:
            began = time.monotonic()
            await loader.reload(name)
            # One that keeps a turn waiting is tried more rarely than one that refuses at once.
            pause = min(max(pause * 2, (time.monotonic() - began) * 10), LONGEST_PAUSE_SECONDS)
            self._retries[name] = time.monotonic() + pause, pause


def _problem(status: EntryStatus) -> str | None:
    fiber = status.fiber
    error = status.error or (fiber.error if fiber and fiber.state == "failed" else None)
    if error is None:
        return f"The Component {status.id} waits for {', '.join(fiber.missing)}" if fiber and fiber.missing else None
    is_tool = str(status.url).startswith(FOLDER)
    is_ours = is_tool or (status.url is None and isinstance(error, ConfigError))
    cause = str(error).rstrip(".") if is_ours else f"The Component {status.id} failed: {one_line(repr(error))}"
    if fiber and fiber.active:
        return f"{cause}. Its last good version stays in use"
    return f"{cause}. That {'tool' if is_tool else 'one'} is left out"


def _unmatched(config: HabitatConfig, tools: Mapping[str, AnyTool]) -> Iterator[str]:
    """A misspelt name would leave a tool unguarded, or a set switched off, without a word."""
    lists = {"approvals": config.approvals, "operatorTools": config.operator_tools, "sharedTools": config.shared_tools}
    for key, names in lists.items():
        for name in sorted(names):
            if not fnmatch.filter([*tools, *FOR_OPERATORS], name):
                yield f'{key} in config.json names "{name}", and there is no such tool'
    for name in sorted(config.components.keys() - installed().keys()):
        yield f'components in config.json names "{name}", which is not installed'
    if unknown := [name for name in config.enabled_tool_sets or () if name not in TOOL_SETS]:
        yield f"enabledToolSets in config.json names {', '.join(unknown)}; the sets are {', '.join(TOOL_SETS)}"


@functools.cache
def _loop() -> BackgroundLoop:
    return BackgroundLoop("umwelten-components")
