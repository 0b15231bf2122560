"""What a higher package gives a lower one, which may not import it."""

import importlib.metadata
from typing import Any

from umwelten.infra.errors import ConfigError


def provided(group: str, name: str) -> Any:
    """This imports it, and so blocks."""
    found = importlib.metadata.entry_points(group=group, name=name)
    if not found:
        raise ConfigError("Umwelten is on the path but not installed; run `pip install .` in its folder")
    return found[name].load()
