"""All that a habitat's container is started with. There is no other way to make one."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from umwelten.core.models import embedded
from umwelten.core.models.providers import EMBEDDED, Provider, known_provider
from umwelten.gaia import tree
from umwelten.gaia.github import Kind, NotGranted, NotSetUp
from umwelten.gaia.member import Member
from umwelten.gaia.passes import derived_from_key, key_of
from umwelten.gaia.problems import Problem
from umwelten.infra.errors import ServiceError, UmweltenError
from umwelten.infra.routes import is_loopback

if TYPE_CHECKING:
    from umwelten.gaia.grounds import Grounds

log = logging.getLogger(__name__)

# A model that is reached through Gaia is away while Gaia restarts, which must not use up a turn's attempts.
RELAYED_ATTEMPTS = "20"
_GITHUB_TOKENS: dict[str, Kind] = {"GITHUB_TOKEN": "read", "GITHUB_WRITE_TOKEN": "write"}
_PASSED_ON = ("TZ", "UMWELTEN_GRACE_SECONDS", "UMWELTEN_MODEL_TIMEOUT_SECONDS")


@dataclass(frozen=True)
class Launch:
    image: str
    config: dict[str, Any]
    settings: dict[str, str]
    secrets: dict[str, str] = field(repr=False)
    labels: dict[str, str]
    digest: str
    """Differs when a running container has to be replaced."""


def intended(grounds: "Grounds", member: Member) -> Launch:
    """Without what takes time or does not last: fnox's secrets and GitHub's tokens."""
    entry, options, site = member.entry, grounds.options, grounds.site
    config = {"name": entry.name, **entry.config, "agents": tree.agents_for(grounds.registry.members, entry)}
    config |= {} if config.get("defaultProvider") else _gaias_model(grounds)
    settings, keys = _models(grounds, member, config)
    secrets = keys | grounds.vaults.at_hand(entry)
    settings = {name: value for name, value in settings.items() if name not in secrets} | _settings(grounds, member)
    labels = site.labels_of(member.id)
    if hostname := site.hostname_of(member):
        labels |= {"caddy": hostname, "caddy.reverse_proxy": "{{upstreams 8080}}"}
    image, limits = entry.image or options.image, (options.memory_bytes, options.cpus, options.processes)
    whole = [image, limits, config, settings, secrets, entry.as_json(), member.refreshes]
    return Launch(image, config, settings, secrets, labels, derived_from_key(member, json.dumps(whole, sort_keys=True)))


def environment(grounds: "Grounds", member: Member, launch: Launch, secrets: Mapping[str, str]) -> dict[str, str]:
    """Secrets travel as variables, so none lies on the volume of a habitat that sleeps."""
    given = {**_github_tokens(grounds, member), **secrets}
    return (
        given | launch.settings | {"HABITAT_API_KEY": key_of(member), "HABITAT_SECRET_NAMES": ",".join(sorted(given))}
    )


def with_a_model(config: dict[str, Any]) -> dict[str, Any]:
    """The embedded model is downloaded once, by Gaia, and runs there for all."""
    if config.get("defaultProvider") != EMBEDDED:
        return config
    try:
        embedded.install(name := config.get("defaultModel") or embedded.install_default())
    except ServiceError as error:
        raise Problem("no-model", str(error)) from None
    return config | {"defaultModel": name}


def providers_of(config: Mapping[str, Any]) -> list[Provider]:
    names = [
        config.get("defaultProvider") or "",
        *(each.partition(":")[0] for each in config.get("fallbackModels", ())),
    ]
    return [provider for name in dict.fromkeys(names) if (provider := known_provider(name))]


def loopback_url_of(provider: Provider, environ: Mapping[str, str]) -> str | None:
    url = provider.configured_url(environ) or provider.default_url
    return url if url and is_loopback(url) else None


def _gaias_model(grounds: "Grounds") -> dict[str, str]:
    try:
        return grounds.model()
    except UmweltenError as error:
        raise Problem("no-model", str(error)) from None


def _models(grounds: "Grounds", member: Member, config: Mapping[str, Any]) -> tuple[dict[str, str], dict[str, str]]:
    """The addresses and the keys of its own models. A container cannot reach our loopback, so Gaia relays to that."""
    environ, settings, keys = grounds.directory.environ(), dict[str, str](), dict[str, str]()
    named = (grounds.directory.config().model_extra or {}).get("modelCredentials")
    for provider in providers_of(config):
        relay = f"{grounds.site.gaia_url()}/models/{member.id}/{derived_from_key(member, 'models')}/{provider.name}"
        if provider.name == EMBEDDED or loopback_url_of(provider, environ):
            settings |= {provider.url_variable or "UMWELTEN_EMBEDDED_URL": relay}
            settings |= {"UMWELTEN_MODEL_ATTEMPTS": RELAYED_ATTEMPTS}
        elif url := provider.configured_url(environ):
            settings[str(provider.url_variable)] = url
        chosen = named.get(provider.name) if isinstance(named, dict) else None
        names = [str(chosen)] if chosen else provider.key_variables
        if provider.key_variables and (key := next(filter(None, map(grounds.vaults.shared, names)), None)):
            keys[provider.key_variables[0]] = key
    return settings, keys


def _settings(grounds: "Grounds", member: Member) -> dict[str, str]:
    options, site, environ = grounds.options, grounds.site, grounds.directory.environ()
    base = (hostname := site.hostname_of(member)) and f"https://{hostname}"
    found = {
        "HABITAT_ID": member.id,
        "GAIA_URL": site.gaia_url(),
        "HABITAT_GAIA_PUBLIC_KEY": grounds.passes.public_pem.replace("\n", "\\n"),
        "HABITAT_GAIA_AUDIENCE": grounds.passes.audience_of(member),
        "HABITAT_ALLOWED_HOSTS": site.name_of(member.id),
        "HABITAT_ALLOWED_ORIGINS": options.base_url and urlsplit(options.base_url)._replace(path="").geturl(),
        "HABITAT_SECRET_WRITE_PREFIXES": options.secret_write_prefixes,
        "BASE_URL": base,
        "HABITAT_AUTH_JWKS_URL": base and options.jwks_url,
        "HABITAT_AUTH_AUDIENCE": options.jwks_url and base,
        **{name: environ.get(name) for name in _PASSED_ON},
    }
    return {name: value for name, value in found.items() if value}


def _github_tokens(grounds: "Grounds", member: Member) -> dict[str, str]:
    found = {}
    for name, kind in _GITHUB_TOKENS.items():
        try:
            found[name] = grounds.github.token_for(member.entry, kind).value
        except (NotGranted, NotSetUp):
            continue
        except ServiceError as error:
            log.warning("%s starts without %s: %s", member.id, name, error)
    return found
