"""The integrations that are installed only on request."""

import importlib.util

from umwelten.infra.errors import ConfigError

# Each extra of pyproject.toml, and the module that shows it to be installed.
EXTRAS = {"claude": "claude_agent_sdk", "discord": "discord", "postgres": "psycopg", "telegram": "aiogram"}


def has_extra(name: str) -> bool:
    return importlib.util.find_spec(EXTRAS[name]) is not None


def require_extra(name: str, user: str) -> None:
    """pip takes the extra's packages from the Umwelten that is installed, wherever that came from."""
    if not has_extra(name):
        raise ConfigError(f"{user} needs an extra: pip install 'umwelten[{name}]'")
