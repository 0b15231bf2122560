""".env files."""

import io
import os
from pathlib import Path

import dotenv

from umwelten.infra.files import read_config_text


def read_env_file(path: Path) -> dict[str, str]:
    """Values are taken literally: a `$` in a key is not a variable."""
    if not path.is_file():
        return {}
    values = dotenv.dotenv_values(stream=io.StringIO(read_config_text(path)), interpolate=False)
    return {name: value for name, value in values.items() if value}


def load_nearest_env_file() -> None:
    """Fill unset variables from the first .env in the current folder or above it."""
    folders = (Path.cwd(), *Path.cwd().parents)
    nearest = next((folder / ".env" for folder in folders if (folder / ".env").is_file()), None)
    for name, value in read_env_file(nearest).items() if nearest else ():
        if not os.environ.get(name) and "\0" not in name + value:
            os.environ[name] = value
