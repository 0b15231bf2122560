"""What litellm's tables, and the user's models.json, say of models. They are read as files, without litellm."""

import functools
import importlib.util
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, TypeAdapter
from pydantic.alias_generators import to_camel

from umwelten.core.models.prices import Facts, Price
from umwelten.core.models.runner import ModelDetails
from umwelten.core.response import MICRO_DOLLARS
from umwelten.infra.errors import ConfigError
from umwelten.infra.json_files import read_json_as
from umwelten.infra.settings import settings

_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")
_VARIANT = re.compile(r"-[\w-]*models$|_converse$|_chat$")
_RATES = (
    "input_cost_per_token",
    "output_cost_per_token",
    "cache_read_input_token_cost",
    "cache_creation_input_token_cost",
    "output_cost_per_reasoning_token",
)
_ABILITIES = {"vision": "vision", "pdf_input": "pdf", "function_calling": "tools", "reasoning": "reasoning"}


@dataclass(frozen=True)
class Listing:
    facts: Facts
    abilities: tuple[str, ...]


@functools.cache
def litellm_models() -> dict[str, dict[str, Listing]]:
    """Chat models, by litellm's name for their provider and then by their own."""
    table: dict[str, dict[str, Listing]] = {}
    for key, entry in json.loads(_litellm_file("model_prices_and_context_window_backup.json") or "{}").items():
        if entry.get("mode") in ("chat", "responses"):
            provider = _VARIANT.sub("", entry.get("litellm_provider", ""))
            abilities = tuple(name for flag, name in _ABILITIES.items() if entry.get(f"supports_{flag}"))
            table.setdefault(provider, {})[key.removeprefix(f"{provider}/")] = Listing(_facts(entry), abilities)
    return table


@functools.cache
def litellm_providers() -> frozenset[str]:
    """The names in `litellm.provider_list`, which a test compares with these."""
    members = re.search(r"^class LlmProviders\(.*?\n(?=\S)", _litellm_file("types/utils.py"), re.DOTALL | re.MULTILINE)
    described = json.loads(_litellm_file("llms/openai_like/providers.json") or "{}")
    return frozenset([*re.findall(r'= "([^"]+)"', members[0] if members else ""), *described])


def _litellm_file(name: str) -> str:
    package = importlib.util.find_spec("litellm")
    path = Path(package.origin).parent / name if package and package.origin else None
    return path.read_text("utf-8") if path and path.exists() else ""


def _facts(entry: Mapping[str, Any]) -> Facts:
    def price(suffix: str = "") -> Price | None:
        rates = [entry.get(name + suffix, entry.get(name)) for name in _RATES]
        prompt, completion, *rest = (round(r * MICRO_DOLLARS, 9) if isinstance(r, int | float) else None for r in rates)
        if suffix and _RATES[-1] + suffix not in entry:
            rest[-1] = None  # reasoning goes with the dearer output
        return None if prompt is None or completion is None else Price(prompt, completion, *rest)

    def count(name: str) -> int | None:
        return int(entry[name]) or None if isinstance(entry.get(name), int | float) else None

    steps = sorted(((int(tier[2]) * 1000, tier[1]) for tier in map(_TIER.fullmatch, entry) if tier), reverse=True)
    tiers = tuple((above, tier) for above, suffix in steps if (tier := price(suffix)))
    return Facts(price(), count("max_input_tokens"), count("max_output_tokens"), tiers)


_Rate = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class _Own(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, extra="forbid")

    prompt: _Rate | None = None
    completion: _Rate | None = None
    cache_read: _Rate | None = None
    cache_write: _Rate | None = None
    reasoning: _Rate | None = None
    context_window: PositiveInt | None = None
    max_output_tokens: PositiveInt | None = None


def models_file() -> Path:
    return settings().home / "models.json"


def own_models() -> Mapping[ModelDetails, _Own]:
    path = models_file()
    try:
        found = path.stat()
    except OSError:
        return {}
    return _read_own(path, found.st_mtime_ns, found.st_size)


@functools.lru_cache(1)
def _read_own(path: Path, *_stamp: int) -> dict[ModelDetails, _Own]:
    found = {}
    for name, own in read_json_as(path, TypeAdapter(dict[str, _Own])).items():
        if (own.prompt is None) != (own.completion is None):
            raise ConfigError(f"{path}: {name} needs both a prompt and a completion price, or neither")
        try:
            found[ModelDetails.parse(name)] = own
        except ConfigError as error:
            raise ConfigError(f"{path}: {error}") from None
    return found


def with_own(model: ModelDetails, facts: Facts) -> Facts:
    """`facts`, overruled by whatever models.json has for the model or else for `provider:*`."""
    known = own_models()
    for own in filter(None, [known.get(ModelDetails(model.provider, "*")), known.get(model)]):
        if own.prompt is not None and own.completion is not None:
            price = Price(own.prompt, own.completion, own.cache_read, own.cache_write, own.reasoning)
            facts = replace(facts, price=price, tiers=())
        facts = replace(facts, **own.model_dump(include={"context_window", "max_output_tokens"}, exclude_none=True))
    return facts
