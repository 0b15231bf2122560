"""Which paths a Habitat's tools may touch. Links are followed before anything is decided."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.core.skills.repositories import clone_folder
from umwelten.core.tool_context import ToolContext
from umwelten.core.tools import Park
from umwelten.habitat.agents.roster import existing_project_of, find_agent, memory_of, project_of
from umwelten.habitat.config import AgentEntry, HabitatConfig
from umwelten.habitat.routing import legacy_routing_file
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.settings import settings

# What a Habitat loads, besides the places that config.json names.
_LOADED = ("STIMULUS.md", "AGENT.md", "prompts", "components", "routing.json", ".umwelten", "evals")
# And what a Gaia does.
_GAIAS = ("registry.json", "credentials.json", "credential-audit.jsonl", "fnox.toml", "vaults", "exports")
# What git, Node, mise and coding agents load or run, in any folder.
_RUN_BY_OTHERS = {
    *(".git", ".agents", ".claude", ".codex", ".pi", ".mcp.json", "node_modules"),
    *("mise.toml", ".mise.toml", "claude.md", "agents.md"),
}
_ENV_TEMPLATES = (".env.example", ".env.sample", ".env.template")


@dataclass(frozen=True)
class Scope:
    """Where one call works, and for whom."""

    directory: WorkDirectory
    config: HabitatConfig
    agent: AgentEntry | None
    context: ToolContext | None

    @property
    def is_operator(self) -> bool:
        return self.context is None or self.context.is_operator

    @property
    def base(self) -> Path:
        return existing_project_of(self.directory, self.agent) if self.agent else self.directory.root

    def roots(self) -> list[Path]:
        projects = [project_of(self.directory, each) for each in self.config.agents]
        return [self.directory.root, (self.directory.root / self.config.project_dir).resolve(), *projects]

    def read_only_roots(self) -> list[Path]:
        return [project_of(self.directory, each) for each in self.config.agents if each.mode == "read"]

    def readable(self, given: str) -> Path:
        """The real path for one that a model gave."""
        try:
            named = self.base / Path(given).expanduser()
            path = named.resolve()
        except (ValueError, RuntimeError, OSError):
            raise ToolError(f"{given!r} is not a usable path") from None
        memories = [memory_of(self.directory, self.agent)] if self.agent else []
        if not any(map(path.is_relative_to, [self.base, self.directory.sessions, *memories])) and not any(
            map(path.is_relative_to, self.roots())
        ):
            raise ToolError(f"{given} is outside the work directory and the agents' projects")
        if is_private(self.directory, named):
            raise ToolError(f"{given} holds secrets or the store, which file tools never touch")
        if not self.is_operator and self._is_the_operators(path):
            raise ToolError(f"{given} is the Habitat's configuration or other people's conversations")
        return path

    def shows(self, path: Path) -> bool:
        """Whether a file that was found in a readable folder may be named."""
        try:
            return not is_private(self.directory, path) and (self.is_operator or not self._is_the_operators(path))
        except (OSError, RuntimeError):  # a loop of links
            return False

    def writable(self, given: str) -> Path | Park:
        path, directory = self.readable(given), self.directory
        if self._is_a_transcript(path):
            raise ToolError(f"{given} is part of the record of conversations, which cannot be written to")
        if _is_within(path, self.read_only_roots()) or (self.agent and self.agent.mode == "read"):
            raise ToolError(f"{given} cannot be written, as the agent's mode is read")
        within = max((root for root in self.roots() if path.is_relative_to(root)), key=str, default=path.parent)
        if _is_within(path, _loaded_places(directory, self.config)) or _RUN_BY_OTHERS & set(
            _folded(path.relative_to(within)).parts
        ):
            return self.permit(f"{given} is code or configuration that gets loaded") or path
        return path

    def permit(self, reason: str) -> Park | None:
        """For something that is as good as running a command: None if it may be done now."""
        rule = self.config.rule_for("bash") or "ask"
        if rule == "deny" or not (self.is_operator or "bash" in self.config.shared_tools):
            who = "config.json denies bash" if rule == "deny" else "only an operator may do that"
            raise ToolError(f"{reason}, so this is like running a command, and {who}")
        return None if rule == "allow" or (self.context and self.context.approved) else Park(reason)

    def _is_a_transcript(self, path: Path) -> bool:
        return _is_within(path, [self.directory.sessions]) and not self.directory.root.is_relative_to(
            self.directory.sessions
        )

    def _is_the_operators(self, path: Path) -> bool:
        directory = self.directory
        names = (
            ".umwelten",
            "tasks",
            "push-notifications",
            "artifacts",
            "ui-resources",
            "evals",
            "output/evaluations",
            "routing.json",
            _older_routes(directory),
            *_gaias_files(directory),
        )
        return self._is_a_transcript(path) or _is_within(
            path, [directory.config_file, *(directory.root / name for name in names)]
        )


def scope_of(directory: WorkDirectory, context: ToolContext | None, agent_id: str = "") -> Scope:
    """A sub-agent that names no agent means itself."""
    config = directory.config()
    own = context._call.claim.task.spec.agent_id if context else None
    agent = (
        find_agent(config, agent_id)
        if agent_id.strip()
        else next((each for each in config.agents if each.id == own), None)
    )
    return Scope(directory, config, agent, context)


def is_private(directory: WorkDirectory, named: Path) -> bool:
    path = named.resolve()
    if any(_is_secret_name(each.name.casefold()) for each in (named, path)):
        return True
    home = settings().home.resolve()
    hidden = [directory.store_folder, directory.memory_folder, *([] if directory.root.is_relative_to(home) else [home])]
    if _is_within(path, hidden):
        return True
    for secret in directory.secret_files:  # under another name, by a link of either kind
        with contextlib.suppress(OSError):
            if path.samefile(secret):
                return True
    return False


def _gaias_files(directory: WorkDirectory) -> tuple[str, ...]:
    return _GAIAS if directory.vault_key_name.exists() else ()


def _is_secret_name(name: str) -> bool:
    is_env = name in (".env", ".envrc") or (name.startswith(".env.") and name not in _ENV_TEMPLATES)
    return is_env or name == "secrets.json"


def _older_routes(directory: WorkDirectory) -> str:
    try:
        return str(legacy_routing_file(directory))
    except ConfigError:  # then nothing is routed at all, and files can still be mended
        return "discord.json"


def _loaded_places(directory: WorkDirectory, config: HabitatConfig) -> list[Path]:
    named: tuple[str, ...] = (*_LOADED, config.tools_dir, config.stimulus_file or _LOADED[0])
    named += (*_gaias_files(directory), _older_routes(directory))
    named += (config.skills_cache_dir,) if config.skills_from_git else ()
    # Whatever is in the project folder may stand in for the folder's own persona and tools.
    named += tuple(f"{config.project_dir}/{name}" for name in ("STIMULUS.md", "prompts", config.tools_dir))
    # A suite can name the code that lies beside it.
    suites = (Path(each).expanduser() for each in (*config.scheduled_suites, config.promotion_gate) if each)
    named += tuple(str(each if each.parent == Path() else each.parent) for each in suites)
    tools = directory.root / config.tools_dir
    linked = [path for pattern in ("*", "*/*") for path in tools.glob(pattern) if path.is_symlink()]
    skills = [directory.root / Path(each).expanduser() for each in config.skills_dirs]
    for agent in config.agents:
        skills.append(project_of(directory, agent) / "skills")
        skills += [clone_folder(source, directory.root / config.skills_cache_dir) for source in agent.skills_from_git]
    return [directory.config_file, *(directory.root / name for name in named), *linked, *skills]


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(_folded(path).is_relative_to(_folded(place.resolve())) for place in places)


def _folded(path: Path) -> Path:
    """Some file systems take `Tools` for `tools`."""
    return Path(str(path).casefold())
