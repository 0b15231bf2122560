"""What a request cost, by litellm's price table. The table is read as a file, without importing litellm."""

import functools
import importlib.util
import json
import re
from pathlib import Path

from umwelten.core.models.runner import Rates
from umwelten.core.response import MICRO_DOLLARS, Cost, TokenUsage

_TABLE_FILE = "model_prices_and_context_window_backup.json"
_TIER = re.compile(r"input_cost_per_token(_above_(\d+)k_tokens)")


def listed_rates(prefix: str, model: str, prompt_tokens: int) -> Rates | None:
    """The rates of `model` at the provider that litellm calls `prefix`. Long prompts may cost more."""
    prices = _table().get((prefix, model))
    if prices is None:
        return None
    tiers = [(int(tier[2]) * 1000, tier[1]) for tier in map(_TIER.fullmatch, prices) if tier]
    suffix = max((tier for tier in tiers if prompt_tokens > tier[0]), default=(0, ""))[1]

    def rate(name: str, otherwise: float = 0) -> float:
        return prices.get(name + suffix, prices.get(name, otherwise))

    prompt = rate("input_cost_per_token")
    return Rates(
        prompt=prompt,
        completion=rate("output_cost_per_token"),
        cache_read=rate("cache_read_input_token_cost", prompt),
        cache_write=rate("cache_creation_input_token_cost", prompt),
    )


def cost_of(usage: TokenUsage, rates: Rates | None, reported_dollars: float | None = None) -> Cost | None:
    """The provider's own figure if it gave one, else usage times rates, else unknown."""
    if rates is None and reported_dollars is None:
        return None
    rates = rates or Rates(1, 1, 1, 1)  # only to divide the reported total by token counts
    fresh = max(usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens, 0)
    prompt = fresh * rates.prompt + usage.cached_tokens * rates.cache_read
    prompt += usage.cache_write_tokens * rates.cache_write
    total = prompt + usage.completion_tokens * rates.completion
    if reported_dollars is not None:
        prompt, total = (reported_dollars * prompt / total if total else 0), reported_dollars
    prompt_micros = round(prompt * MICRO_DOLLARS)
    return Cost(prompt_micros=prompt_micros, completion_micros=round(total * MICRO_DOLLARS) - prompt_micros)


@functools.cache
def _table() -> dict[tuple[str, str], dict[str, float]]:
    package = importlib.util.find_spec("litellm")
    if package is None or package.origin is None:
        return {}
    table = {}
    for key, entry in json.loads(Path(package.origin).with_name(_TABLE_FILE).read_bytes()).items():
        prices = {name: value for name, value in entry.items() if "cost" in name and isinstance(value, int | float)}
        if {"input_cost_per_token", "output_cost_per_token"} <= prices.keys():
            provider = entry.get("litellm_provider", "")
            table[provider, key.removeprefix(f"{provider}/")] = prices
    return table
