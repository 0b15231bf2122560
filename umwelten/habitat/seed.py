"""The seed that Gaia leaves on a habitat's volume before each start. It holds no secret."""

import contextlib
import sqlite3
from pathlib import Path
from typing import Any

from pydantic import JsonValue, TypeAdapter

from umwelten.core.store.opening import FILE_NAME
from umwelten.habitat.config import Section
from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_files import editing_json, read_json_as

FOLDER, FILE = ".umwelten/seed", "seed.json"
_PLANTED = "planted.json"


class Seed(Section):
    config: dict[str, JsonValue] = {}
    """These keys of config.json are Gaia's. The habitat's own other keys, and its own agents, stay."""
    forget: list[str] = []
    """Secrets that Gaia gives or has taken back, of which secrets.json must keep no copy."""
    bundles: dict[str, str] = {}
    """For a repository on Gaia's machine, the file beside the seed from which it is cloned."""
    bridge: str | None = None
    """The agent that answers, in a Bridge agent's container."""
    is_copy: bool = False


_SEED = TypeAdapter(Seed)


def folder_of(directory: WorkDirectory) -> Path:
    return directory.root / FOLDER


def plant(directory: WorkDirectory) -> Seed:
    """Apply the seed, if there is a new one. Doing that twice changes nothing."""
    file, planted = folder_of(directory) / FILE, folder_of(directory) / _PLANTED
    last = read_json_as(planted, _SEED)
    if not file.exists():
        return last.model_copy(update={"bundles": {}})
    seed = read_json_as(file, _SEED)
    try:
        _configure(directory, seed, last)
    except ConfigError:  # nobody can open a shell in a container that does not start
        directory.config_file.replace(directory.config_file.with_suffix(".broken.json"))
        _configure(directory, seed, last)
    for name in set(seed.forget) & set(directory.vault.names()):
        directory.vault.remove(name)
    if seed.bridge:
        with editing_json(directory.root / "routing.json") as routing:
            routing["defaultAgentId"] = seed.bridge
    if seed.is_copy and (directory.store_folder / FILE_NAME).exists():
        # Every volume is at /data, so the store could not tell by its path that it has been copied.
        with contextlib.closing(sqlite3.connect(directory.store_folder / FILE_NAME)) as store, store:
            store.execute("UPDATE store SET path = 'elsewhere'")
    file.replace(planted)
    return seed


def clear_bundles(directory: WorkDirectory) -> None:
    for each in folder_of(directory).glob("*.bundle"):
        each.unlink()


def _configure(directory: WorkDirectory, seed: Seed, last: Seed) -> None:
    with editing_json(directory.config_file) as config:
        gaias = {each["id"] for each in (*_agents(seed.config), *_agents(last.config))}
        own = [each for each in _agents(config) if each["id"] not in gaias]
        for key in last.config.keys() - seed.config.keys():
            config.pop(key, None)
        config |= seed.config | {"agents": [*_agents(seed.config), *own]}
    directory.config()


def _agents(config: dict[str, Any]) -> list[dict[str, Any]]:
    listed = config.get("agents")
    return [each for each in listed if isinstance(each, dict) and "id" in each] if isinstance(listed, list) else []
