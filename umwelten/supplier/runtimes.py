"""The runtimes on this machine, the models that they have, and the one path by which those are called."""

import asyncio
import contextlib
import hashlib
import json
import os
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from importlib.metadata import version
from typing import Any

import aiohttp

from umwelten.core.models.providers import PROVIDERS, Provider
from umwelten.infra.errors import InputError, one_line
from umwelten.infra.json_types import Json
from umwelten.infra.routes import route_to
from umwelten.supplier.state import Mode, Options

KNOWN = ("ollama", "lmstudio", "llamabarn", "llamaswap", "vllm")
CHAT, EMBEDDINGS = "/chat/completions", "/embeddings"
LOOK_SECONDS = 5
_AGENT = version("umwelten")


class RuntimeFailure(Exception):
    """A runtime could not be reached, or broke off."""


@dataclass(frozen=True)
class Runtime:
    name: str
    url: str
    key: str | None = field(default=None, repr=False)

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}"} if self.key else {}


@dataclass(frozen=True)
class Served:
    """A model at a runtime. Only a managed one commits to its context and its quantization."""

    model: str
    runtime: Runtime
    runtime_version: str = ""
    weights: str = ""
    mode: Mode = "adapted"
    context_tokens: int | None = None
    quantization: str | None = None
    slots: int | None = None

    @property
    def fingerprint(self) -> str:
        where = self.runtime.name if self.mode == "managed" else self.runtime.url
        parts = _AGENT, where, self.runtime_version, self.weights, self.mode, self.context_tokens, self.slots
        return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:16]


def check_providers(names: list[str]) -> None:
    if unknown := [each for each in names if each not in KNOWN]:
        raise InputError(
            f'--provider takes {", ".join(KNOWN)}, not "{one_line(unknown[0], 40)}"; --runtime takes any URL'
        )


def runtimes_for(options: Options, runtime_key: str | None) -> list[Runtime]:
    """At their usual ports on this machine, unless their variables say otherwise."""
    if options.runtime:
        url = Provider("runtime", "-", "--runtime").configured_url({"--runtime": options.runtime})
        return [Runtime("runtime", str(url), runtime_key)]
    check_providers(options.providers)
    known = (PROVIDERS[name] for name in options.providers or KNOWN)
    return [Runtime(it.name, str(it.configured_url(os.environ) or it.default_url), it.key(os.environ)) for it in known]


class Backend:
    """Buyers' requests and probes both go through `forward`, so a probe sees what a buyer would."""

    async def __aenter__(self) -> "Backend":
        connector = aiohttp.TCPConnector(limit=0, keepalive_timeout=4)
        self.session = aiohttp.ClientSession(
            connector=connector, timeout=aiohttp.ClientTimeout(sock_connect=LOOK_SECONDS)
        )
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.session.close()

    async def forward(self, served: Served, path: str, body: Json) -> AsyncGenerator[int | bytes, None]:
        """The status, and then the body as it comes. Closing this closes the connection, which stops the model."""
        url, headers = served.runtime.url + path, served.runtime.headers
        if limit := body.get("max_completion_tokens"):  # Ollama knows only the older name
            body = body | {"max_tokens": min(limit, body.get("max_tokens") or limit)}
        try:
            async with self.session.post(
                url, json=body, headers=headers, allow_redirects=False, **route_to(url)
            ) as response:
                yield response.status
                async for data in response.content.iter_any():
                    yield data
        except (aiohttp.ClientError, TimeoutError) as error:
            raise RuntimeFailure(f"{served.runtime.name} does not answer ({type(error).__name__})") from None

    async def discover(self, runtimes: Sequence[Runtime]) -> list[Served]:
        return [each for found in await asyncio.gather(*map(self._models_at, runtimes)) for each in found]

    async def look(self, runtime: Runtime, route: str, body: Json | None = None) -> Json:
        """Empty if it does not answer with an object. `route` starts above /v1."""
        url, patience = runtime.url.removesuffix("/v1") + route, aiohttp.ClientTimeout(LOOK_SECONDS)
        with contextlib.suppress(aiohttp.ClientError, TimeoutError, ValueError):
            options = {"json": body, "headers": runtime.headers, "timeout": patience, **route_to(url)}
            async with self.session.request("POST" if body else "GET", url, **options) as response:
                if response.ok and isinstance(found := await response.json(content_type=None), dict):
                    return found
        return {}

    async def _models_at(self, runtime: Runtime) -> list[Served]:
        listed = _objects((await self.look(runtime, "/v1" * runtime.url.endswith("/v1") + "/models")).get("data"))
        if not listed:
            return []
        routes = ("/api/tags", "/api/version", "/version", "/props")
        tags, *abouts = await asyncio.gather(*(self.look(runtime, route) for route in routes))
        own = {each.get("name"): each for each in _objects(tags.get("models"))}
        release = next((str(it[key]) for it in abouts for key in ("version", "build_info") if key in it), "")
        found = []
        for each in (each for each in listed if isinstance(each.get("id"), str)):
            tag = own.get(each["id"], {})
            weights = json.dumps([tag.get("digest"), *(each.get(key) for key in ("root", "max_model_len", "meta"))])
            if not tag.get("remote_host"):  # Ollama lists its cloud's models too, and they are not this machine's
                found.append(Served(each["id"], runtime, release, weights))
        return found


def _objects(given: Any) -> list[Json]:
    return [each for each in given if isinstance(each, dict)] if isinstance(given, list) else []
