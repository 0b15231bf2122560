"""Which paths a Habitat's file tools may touch. Links are followed before anything is decided."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

from umwelten.core.errors import ToolError
from umwelten.habitat.config import HabitatConfig
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.settings import settings

# What a Habitat loads or other programs run, besides the places that config.json names.
_LOADED = ("STIMULUS.md", "AGENT.md", "prompts", "routing.json", "discord.json", ".agents", ".umwelten")
_ENV_TEMPLATES = (".env.example", ".env.sample", ".env.template")


def readable(directory: WorkDirectory, given: str) -> Path:
    """The real path for one that a model gave."""
    try:
        named = directory.root / Path(given).expanduser()
        path = named.resolve()
    except (ValueError, RuntimeError, OSError):
        raise ToolError(f"{given!r} is not a usable path") from None
    if not (path.is_relative_to(directory.root) or path.is_relative_to(directory.sessions)):
        raise ToolError(f"{given} is outside the work directory")
    if is_private(directory, named):
        raise ToolError(f"{given} holds secrets or the store, which file tools never touch")
    return path


def writable(directory: WorkDirectory, given: str) -> Path:
    path, config = readable(directory, given), directory.config()
    if _is_within(path, [directory.sessions]) and not directory.root.is_relative_to(directory.sessions):
        raise ToolError(f"{given} is part of the record of conversations, which cannot be written to")
    is_loaded = _is_within(path, _loaded_places(directory, config)) or ".git" in _folded(path).parts
    if is_loaded and config.approvals.get("bash") != "allow":
        raise ToolError(
            f"{given} is code or configuration that gets loaded, so writing it is like running a command. "
            'A person can permit that with "approvals": {"bash": "allow"} in config.json.'
        )
    return path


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


def _is_secret_name(name: str) -> bool:
    is_env = name in (".env", ".envrc") or (name.startswith(".env.") and name not in _ENV_TEMPLATES)
    return is_env or name == "secrets.json"


def _loaded_places(directory: WorkDirectory, config: HabitatConfig) -> list[Path]:
    named: tuple[str, ...] = (*_LOADED, config.tools_dir, *config.skills_dirs, config.stimulus_file or _LOADED[0])
    named += (config.skills_cache_dir,) if config.skills_from_git else ()
    # Whatever is in the project folder may stand in for the folder's own persona and tools.
    named += tuple(f"{config.project_dir}/{name}" for name in ("STIMULUS.md", "prompts", config.tools_dir))
    tools = directory.root / config.tools_dir
    linked = [path for pattern in ("*", "*/*") for path in tools.glob(pattern) if path.is_symlink()]
    return [directory.config_file, *(directory.root / name for name in named), *linked]


def _is_within(path: Path, places: Iterable[Path]) -> bool:
    return any(_folded(path).is_relative_to(_folded(place.resolve())) for place in places)


def _folded(path: Path) -> Path:
    """Some file systems take `Tools` for `tools`."""
    return Path(str(path).casefold())
