"""Gaia's settings, from its environment."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from docker.errors import DockerException
from docker.utils import parse_bytes

from umwelten.infra.errors import ConfigError, one_line
from umwelten.infra.settings import switch


@dataclass(frozen=True)
class Options:
    image: str
    max_awake: int
    idle_seconds: float | None
    """None if habitats are put to sleep only to make room."""
    look_seconds: float
    start_seconds: float
    memory_bytes: int
    cpus: float
    processes: int
    network: str | None
    internal_url: str | None
    base_url: str | None
    base_domain: str | None
    jwks_url: str | None
    secret_write_prefixes: str | None
    registry_url: str | None
    registry_secret: str | None = field(repr=False)
    registry_workspace: str | None
    announces_key: bool
    announce_seconds: float

    @classmethod
    def read(cls, environ: Mapping[str, str]) -> "Options":
        def text(name: str) -> str | None:
            return environ.get(name, "").strip() or None

        def url(name: str) -> str | None:
            if (given := text(name)) and not re.fullmatch(r"https?://[^/\s]\S*", given):
                raise ConfigError(f"{name} must be an http or https URL")
            return given

        def number(name: str, default: float) -> float:
            try:
                if 0 < (found := float(text(name) or default)) < math.inf:
                    return found
            except ValueError:
                pass
            raise ConfigError(f'{name} must be a number above 0, not "{one_line(text(name), 40)}"')

        if text("GAIA_INGRESS_NETWORK") in ("host", "none", "bridge"):
            raise ConfigError("GAIA_INGRESS_NETWORK must be a network of your own, on which containers have names")
        return cls(
            image=text("GAIA_IMAGE") or "habitat",
            max_awake=math.ceil(number("GAIA_MAX_AWAKE", 10)),
            idle_seconds=number("GAIA_IDLE_REAP_MINUTES", 30) * 60 if switch(environ, "GAIA_IDLE_REAP", True) else None,
            look_seconds=min(number("GAIA_IDLE_REAP_INTERVAL_MINUTES", 5) * 60, 2),
            start_seconds=number("GAIA_START_SECONDS", 300),
            memory_bytes=_bytes("GAIA_MEMORY", text("GAIA_MEMORY") or "2g"),
            cpus=number("GAIA_CPUS", 2),
            processes=math.ceil(number("GAIA_PROCESSES", 1024)),
            network=text("GAIA_INGRESS_NETWORK"),
            internal_url=url("GAIA_INTERNAL_URL"),
            base_url=url("BASE_URL"),
            base_domain=text("GAIA_BASE_DOMAIN"),
            jwks_url=url("GAIA_JWKS_URL"),
            secret_write_prefixes=text("GAIA_SECRET_WRITE_PREFIXES"),
            registry_url=url("HABITATS_SAAS_REGISTRY_URL"),
            registry_secret=text("HABITATS_SAAS_REGISTRY_SECRET"),
            registry_workspace=text("HABITATS_SAAS_REGISTRY_WORKSPACE"),
            announces_key=switch(environ, "GAIA_ANNOUNCE_SHARED_KEY", False),
            announce_seconds=number("GAIA_ANNOUNCE_MINUTES", 60) * 60,
        )


def _bytes(name: str, given: str) -> int:
    try:
        if (size := int(parse_bytes(given.replace(" ", "")))) >= 2**23:
            return size
    except (DockerException, ValueError, IndexError, OverflowError):
        pass
    raise ConfigError(f'{name} must be a size such as 512m or 2g, not "{one_line(given, 40)}"')
