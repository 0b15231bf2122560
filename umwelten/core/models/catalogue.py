"""Which models there are: those in litellm's table, and those that a provider lists when it is asked."""

import contextlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from typing import Any

from umwelten.core.models.choice import ask_provider
from umwelten.core.models.listed import litellm_models, own_models, with_own
from umwelten.core.models.prices import Facts, Price
from umwelten.core.models.providers import Provider
from umwelten.core.models.runner import ModelDetails
from umwelten.core.response import MICRO_DOLLARS
from umwelten.infra.errors import ServiceError

ASK_SECONDS = 10

_INPUTS = {"vision": "image", "pdf": "file"}


@dataclass(frozen=True)
class Entry:
    model: ModelDetails
    facts: Facts
    abilities: tuple[str, ...] = ()
    added: date | None = None

    @property
    def architecture(self) -> str:
        """What goes in and what comes out, such as `text+image->text`."""
        return "+".join(["text", *(kind for name, kind in _INPUTS.items() if name in self.abilities)]) + "->text"


def models_of(provider: Provider, environ: Mapping[str, str]) -> tuple[list[Entry], ServiceError | None]:
    """A provider's own list wins, where it is local or its key is set. Also gives why that could not be had."""
    listed = litellm_models().get(provider.litellm_name or "", {})
    known = {
        name: Entry(ModelDetails(provider.name, name), each.facts, each.abilities) for name, each in listed.items()
    }
    known |= {
        own.name: Entry(own, Facts())
        for own in own_models()
        if own.provider == provider.name and own.name not in (*known, "*")
    }
    problem = None
    if provider.default_url and (provider.local or provider.key(environ)):
        try:
            answer = ask_provider(provider, environ, "/models", seconds=None if provider.local else ASK_SECONDS)
            offered = [each for each in answer.get("data") or () if isinstance(each, dict) and each.get("id")]
            blank = Entry(ModelDetails(provider.name, ""), Facts())
            known = {str(each["id"]): _as_offered(known.get(str(each["id"]), blank), each) for each in offered} or known
        except ServiceError as error:
            problem = error
    return [replace(entry, facts=with_own(entry.model, entry.facts)) for entry in known.values()], problem


def _as_offered(entry: Entry, offered: Mapping[str, Any]) -> Entry:
    """OpenRouter and others add prices and windows to OpenAI's format. What cannot be read stays unknown."""
    facts, abilities, added = entry.facts, entry.abilities, None
    unreadable = contextlib.suppress(KeyError, TypeError, ValueError, OverflowError, OSError)
    with unreadable:
        rates = [round(float(offered["pricing"][part]) * MICRO_DOLLARS, 9) for part in ("prompt", "completion")]
        facts = replace(facts, price=Price(*rates) if min(rates) >= 0 else None)
    with unreadable:
        facts = replace(facts, context_window=int(offered.get("context_length") or offered["max_model_len"]))
    with unreadable:
        inputs = offered["architecture"]["input_modalities"]
        abilities = tuple(dict.fromkeys([*(name for name, kind in _INPUTS.items() if kind in inputs), *abilities]))
    with unreadable:
        added = datetime.fromtimestamp(offered["created"], UTC).date() if offered["created"] else None
    return Entry(ModelDetails(entry.model.provider, str(offered["id"])), facts, abilities, added)
