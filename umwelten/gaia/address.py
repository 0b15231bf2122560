"""How a command finds the Gaia that runs in a data directory, and is let in. This imports nothing slow."""

import random
from pathlib import Path

from umwelten.habitat.work_directory import WorkDirectory
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_files import read_json_object
from umwelten.infra.services import PORTS
from umwelten.infra.tokens import OwnKey

DATA_DIR, PORT = "./gaia-data", 7420


def file_of(directory: WorkDirectory) -> Path:
    return directory.store_folder / "gaia.json"


def lock_of(directory: WorkDirectory) -> Path:
    return directory.store_folder / "gaia.lock"


def url_in(directory: WorkDirectory) -> str:
    if url := read_json_object(file_of(directory)).get("url"):
        return str(url)
    raise not_running(directory)


def not_running(directory: WorkDirectory) -> ConfigError:
    return ConfigError(
        f"No Gaia runs in {directory.root}; start one with `umwelten habitat gaia`, or give --data-dir or --url"
    )


def token_for(directory: WorkDirectory, user_id: str, is_operator: bool, seconds: float) -> str:
    """Whoever can read Gaia's key is its operator."""
    return OwnKey(directory.token_key).issue(user_id, seconds, {"operator": True} if is_operator else {})


def reachable(url: str) -> str:
    return url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")


def spare_ports() -> list[int]:
    return random.SystemRandom().sample(PORTS, 10)
