"""From a model's name to something that can call it."""

import os
from collections.abc import Mapping

from umwelten.core.models import mycel
from umwelten.core.models.direct import DirectRunner
from umwelten.core.models.embedded import EmbeddedRunner
from umwelten.core.models.providers import EMBEDDED, find_provider
from umwelten.core.models.runner import ModelDetails, ModelRunner
from umwelten.core.models.through_litellm import LitellmRunner
from umwelten.infra.errors import ConfigError, InputError

Model = str | ModelDetails | Mapping[str, str] | ModelRunner


def details_of(model: Model) -> ModelDetails:
    """The provider and name of a model, however it was given. An unknown provider is refused."""
    if isinstance(model, ModelRunner):
        return ModelDetails.parse(str(model.details))
    if isinstance(model, Mapping) and {"provider", "name"} <= model.keys():
        model = ModelDetails(model["provider"], model["name"])
    if not isinstance(model, str | ModelDetails):
        raise InputError(f'A model is a string such as "ollama:qwen3:4b", not a {type(model).__name__}')
    details = ModelDetails.parse(str(model))
    find_provider(details.provider)
    return details


def model_runner(model: Model) -> ModelRunner:
    """The built-in runner for a model, for a runner of your own to hand requests on to."""
    return runner_for(model, os.environ)


def runner_for(model: Model, environ: Mapping[str, str], recorded_url: str | None = None) -> ModelRunner:
    """A runner with its key and address. `recorded_url` serves where the environment names none."""
    if isinstance(model, ModelRunner):
        return model
    details = details_of(model)
    provider = find_provider(details.provider)
    if provider.name == EMBEDDED:
        return EmbeddedRunner(provider, details, None, None)
    key = provider.key(environ)
    if key is None and not (provider.local or provider.finds_own_key):
        raise ConfigError(f"{details} needs a key: set {provider.key_variables[0]} in the environment or in .env")
    url = provider.configured_url(environ) or recorded_url or provider.default_url
    if provider.name == mycel.NAME:
        return mycel.MycelRunner(provider, details, url, key)
    return (DirectRunner if provider.default_url else LitellmRunner)(provider, details, url, key)
