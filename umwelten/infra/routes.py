"""How a URL is reached from this machine."""

import functools
import ipaddress
import ssl
import urllib.request
from typing import Any
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback or ipaddress.ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost"


def route_to(url: str) -> dict[str, Any]:
    """aiohttp's options for the system's certificates and proxy. A proxy is never used for this machine."""
    parts = urlsplit(url)
    direct = is_loopback(url) or urllib.request.proxy_bypass(parts.hostname or "")
    proxy = None if direct else urllib.request.getproxies().get(parts.scheme)
    return {"proxy": proxy, "ssl": _certificates() if parts.scheme == "https" else True}


def client_options(url: str, seconds: float = 30) -> dict[str, Any]:
    """The same for an httpx2 client, to a place that the operator has configured."""
    route = route_to(url)
    return {"proxy": route["proxy"], "verify": _certificates(), "trust_env": False, "timeout": seconds}


@functools.cache
def _certificates() -> ssl.SSLContext:
    import httpx2  # a turn with a local model is spared it

    return httpx2.create_ssl_context()
