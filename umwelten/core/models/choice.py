"""Choosing a model when the user named part of one, or none."""

import contextlib
import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import httpx2

from umwelten.core.models import embedded
from umwelten.core.models.providers import EMBEDDED, PROVIDERS, Provider, find_provider, known_provider
from umwelten.core.models.runner import ModelDetails
from umwelten.infra.errors import ConfigError, ServiceError
from umwelten.infra.routes import is_loopback

log = logging.getLogger(__name__)

PROBE_SECONDS = 3


@dataclass(frozen=True)
class Wish:
    """What one source, such as the flags or config.json, says about the model. Either part may be missing."""

    source: str
    provider: str | None
    model: str | None


@dataclass(frozen=True)
class Choice:
    provider: str
    name: str | None
    """None for the embedded default, which is settled only by what can be downloaded."""
    reason: str
    is_guess: bool = False


def choose_model(wishes: Sequence[Wish], environ: Mapping[str, str]) -> Choice:
    """The first wish, else a provider whose key is set, else a running local runtime, else the embedded one."""
    alone = not any(wish.provider for wish in wishes)
    if wished := _from_wishes(
        [_split(wish, environ, alone) for wish in wishes if wish.provider or wish.model], environ
    ):
        return wished
    for provider in PROVIDERS.values():
        if provider.default_model and provider.key(environ):
            return Choice(provider.name, provider.default_model, f"{provider.key_variables[0]} is set", True)
    for provider in PROVIDERS.values():
        if provider.local and provider.thinking and (name := _running_model(provider, environ)):
            return Choice(provider.name, name, f"{provider.name} is running", True)
    return Choice(EMBEDDED, None, "no model is configured, no key is set and no local runtime is running", True)


def settle(choice: Choice) -> str:
    """The chosen model as `provider:name`. An embedded one is downloaded now, where progress can be shown."""
    if choice.provider == EMBEDDED and choice.name:
        embedded.install(choice.name)
    model = f"{choice.provider}:{choice.name or embedded.install_default()}"
    if choice.is_guess and choice.name:
        log.warning("Using %s, because %s. Choose another with -m.", model, choice.reason)
    return model


def model_for(provider: str | None = None, model: str | None = None) -> str:
    """Outside a Habitat: that of the flags, else the environment's, else one that can be found. This may block."""
    named = Wish("the environment", os.environ.get("HABITAT_PROVIDER"), os.environ.get("HABITAT_MODEL"))
    return settle(choose_model([Wish("the command", provider, model), named], os.environ))


def _split(wish: Wish, environ: Mapping[str, str], alone: bool) -> Wish:
    """`mistral:7b` is Ollama's model where a provider is named elsewhere, unless Mistral's key is set."""
    if wish.model and not wish.provider:
        with contextlib.suppress(ConfigError):
            details = ModelDetails.parse(wish.model)
            provider = known_provider(details.provider)
            if provider and (provider.name in PROVIDERS or alone or provider.key(environ)):
                return Wish(wish.source, details.provider, details.name)
    return wish


def _from_wishes(wishes: Sequence[Wish], environ: Mapping[str, str]) -> Choice | None:
    """The first wish wins, and later ones fill in what it leaves out."""
    if not wishes:
        return None
    first = wishes[0]
    named = next((wish.provider for wish in wishes if wish.provider), None)
    if named is None:
        if {":", "/"} & set(str(first.model)):
            find_provider(ModelDetails.parse(str(first.model)).provider)  # says that it is unknown
        raise ConfigError(f'The model "{first.model}" from {first.source} has no provider; write it as provider:name')
    provider = find_provider(named)
    fitting = (wish.model for wish in wishes if (wish.provider or named).strip().lower() == provider.name)
    name = next(filter(None, fitting), provider.default_model)
    if name is None and provider.local:
        name = _running_model(provider, environ, insist=True)
    if name is None and provider.name != EMBEDDED:
        raise ConfigError(f"The provider {provider.name} from {first.source} needs a model; name one with -m")
    return Choice(provider.name, name, f"from {first.source}")


def list_models(provider: Provider, environ: Mapping[str, str]) -> list[str]:
    """What a local runtime offers now. Raises ServiceError if nothing answers there."""
    listing = ask_provider(provider, environ, "/models")
    try:
        return [str(each["id"]) for each in listing["data"]]
    except (KeyError, TypeError):
        return []  # some other program has that port


def _running_model(provider: Provider, environ: Mapping[str, str], *, insist: bool = False) -> str | None:
    try:
        return next((name for name in list_models(provider, environ) if _is_usable(provider, environ, name)), None)
    except ServiceError:
        # Somebody who set an address wants that server, not a download. OLLAMA_HOST is set for servers too.
        if insist or (provider.configured_url(environ) and provider.name != "ollama"):
            raise
        return None


def _is_usable(provider: Provider, environ: Mapping[str, str], name: str) -> bool:
    if provider.name != "ollama":
        return "embed" not in name.lower()
    shown = ask_provider(provider, environ, "/../api/show", {"model": name})
    # A cloud model is listed like a local one, and nobody has asked for their words to leave the machine.
    return "tools" in shown.get("capabilities", ["tools"]) and not shown.get("remote_host")


def ask_provider(
    provider: Provider, environ: Mapping[str, str], route: str, body: object = None, seconds: float | None = None
) -> dict[str, Any]:
    url, key = f"{provider.configured_url(environ) or provider.default_url}{route}", provider.key(environ)
    try:
        found = httpx2.request(
            "POST" if body else "GET",
            url,
            json=body,
            headers={"authorization": f"Bearer {key}"} if key else {},
            timeout=seconds or PROBE_SECONDS,
            trust_env=not is_loopback(url),
        ).json()
    except httpx2.HTTPError:
        remedy = f"; is it running? {provider.url_variable} sets the address" if provider.url_variable else ""
        raise ServiceError(f"{provider.name} does not answer{remedy}") from None
    except ValueError:
        return {}
    return found if isinstance(found, dict) else {}
