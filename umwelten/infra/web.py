"""Fetching a URL that somebody else chose. Private addresses are refused, at every redirect."""

import asyncio
import ipaddress
import re
import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from urllib.parse import urljoin

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from umwelten.infra.errors import UmweltenError, one_line
from umwelten.infra.routes import route_to

MAX_BYTES = 20 * 2**20
MAX_REDIRECTS = 10
SECONDS = 60

_ANYWHERE = ("0.0.0.0/0", "::/0")
_NAT64 = ipaddress.ip_network("64:ff9b::/96")


class FetchError(UmweltenError):
    """The URL was refused, or gave no whole answer."""


@dataclass(frozen=True)
class Page:
    url: URL
    status: int
    media_type: str
    charset: str | None
    data: bytes


async def fetch(
    given: str,
    allowed: Sequence[str],
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: str | None = None,
    *,
    follows_redirects: bool = True,
) -> Page:
    """`allowed` names the private places that may be reached: `host`, `host:port` or a network such as `10.0.0.0/8`."""
    try:
        async with asyncio.timeout(SECONDS):
            url, cookies = _as_written(given), aiohttp.CookieJar(unsafe=True)
            for _ in range(MAX_REDIRECTS + 1):
                page, location = await _request(url, allowed, method, headers or {}, body, cookies)
                if location is None or not follows_redirects:
                    return page
                url = _as_written(urljoin(str(url), location))
                if not url.absolute or url.origin() != page.url.origin():
                    headers = None  # they may hold a key that was meant for the first host
                if (page.status == 303 and method != "HEAD") or (page.status < 303 and method == "POST"):
                    method, body = "GET", None
    except TimeoutError:
        raise FetchError(f"{one_line(given, 200)} gave no whole answer in {SECONDS} seconds") from None
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(f"{one_line(given, 200)} could not be fetched: {one_line(error, 200)}") from None
    raise FetchError(f"{one_line(given, 200)} redirects more than {MAX_REDIRECTS} times")


async def redirect_of(given: str) -> str | None:
    """Where a URL that the operator chose sends a browser, if anywhere. It may be private, and is not followed."""
    try:
        async with asyncio.timeout(SECONDS):
            _, location = await _request(_as_written(given), _ANYWHERE, "GET", {}, None, aiohttp.CookieJar())
            return location and urljoin(given, location)
    except (aiohttp.ClientError, OSError, ValueError) as error:
        raise FetchError(f"{one_line(given, 200)} could not be fetched: {one_line(error, 200)}") from None


async def check_address(given: str, allowed: Sequence[str]) -> None:
    """Refuse now what `fetch` would refuse later. A name that does not resolve yet may do so by then."""
    try:
        await _addresses(_as_written(given), allowed)
    except ValueError as error:
        raise FetchError(f"{one_line(given, 200)} is not a URL: {one_line(error, 200)}") from None
    except OSError:
        return


async def _addresses(url: URL, allowed: Sequence[str]) -> list[ResolveResult]:
    if url.scheme not in ("http", "https") or not url.raw_host:
        raise FetchError(f"{one_line(url, 200)} is not an http or https URL")
    try:
        addresses = await aiohttp.ThreadedResolver().resolve(url.raw_host, url.port or 0, socket.AF_UNSPEC)
    except OSError:
        if not route_to(str(url))["proxy"]:
            raise
        addresses = []  # behind a proxy, outside names often resolve only there
    if not all(is_public(each["host"]) or _is_allowed(url, each["host"], allowed) for each in addresses):
        raise FetchError(f"{url.host} is a private address, which is fetched only if allowedHosts names it")
    return addresses


def _as_written(text: str) -> URL:
    """A signed link breaks if its escapes are tidied, so a path and query that need none added stay as they are."""
    url, written = URL(text.strip()), URL(text.strip(), encoded=True)
    if not (url.absolute and re.fullmatch(r"[!-~]*", written.raw_path_qs)):
        return url
    return URL(
        f"{str(url.with_path('').with_query(None).with_fragment(None)).rstrip('/')}{written.raw_path_qs}", encoded=True
    )


def is_public(address: str) -> bool:
    ip = ipaddress.ip_address(address.partition("%")[0])
    if isinstance(ip, ipaddress.IPv6Address):
        inside = ipaddress.IPv4Address(int(ip) & 0xFFFFFFFF) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or inside or ip
    return ip.is_global and not ip.is_multicast and not ip.is_reserved


async def _request(
    url: URL,
    allowed: Sequence[str],
    method: str,
    headers: Mapping[str, str],
    body: str | None,
    cookies: aiohttp.CookieJar,
) -> tuple[Page, str | None]:
    addresses, route = await _addresses(url, allowed), route_to(str(url))
    connector = aiohttp.TCPConnector(resolver=None if route["proxy"] else _Pinned(addresses))
    async with (
        aiohttp.ClientSession(connector=connector, cookie_jar=cookies, headers={"user-agent": "umwelten"}) as session,
        session.request(method, url, headers=headers, data=body, allow_redirects=False, **route) as response,
    ):
        location = response.headers.get("location") if response.status in (301, 302, 303, 307, 308) else None
        data = bytearray()
        while location is None and (piece := await response.content.read(2**16)):
            data += piece
            if len(data) > MAX_BYTES:
                raise FetchError(f"{one_line(url, 200)} is larger than the limit of {MAX_BYTES // 2**20} MB")
        return Page(url, response.status, response.content_type, response.charset, bytes(data)), location


def _is_allowed(url: URL, address: str, allowed: Sequence[str]) -> bool:
    def covers(entry: str) -> bool:
        try:
            return ipaddress.ip_address(address) in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return entry.lower() in (url.host, f"{url.host_subcomponent}:{url.port}")

    return any(map(covers, allowed))


class _Pinned(AbstractResolver):
    """The addresses that were checked are the ones that are dialled, whatever the name resolves to by then."""

    def __init__(self, addresses: list[ResolveResult]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return self._addresses

    async def close(self) -> None:
        """It holds nothing."""
