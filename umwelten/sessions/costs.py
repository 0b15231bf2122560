"""What a Source Session cost, with each model at its own price."""

import re

from umwelten.core.models.listed import litellm_models, with_own
from umwelten.core.models.prices import Facts, Price, cost_of
from umwelten.core.models.runner import ModelDetails
from umwelten.core.response import MICRO_DOLLARS
from umwelten.sessions.records import SourceSession

# A history names a model without its provider. By Umwelten's name for each maker, litellm's.
_MAKERS = {"anthropic": "anthropic", "openai": "openai", "google": "gemini", "xai": "xai", "deepseek": "deepseek"}


def dollars_of(session: SourceSession) -> float | None:
    """The tool's own figure, else the tokens at list prices. None if there are no tokens or some price is unknown."""
    if session.reported_dollars is not None:
        return round(session.reported_dollars, 6)
    costs = [cost_of(usage, price_of(model)) for model, usage in session.usage.items()]
    if not costs or None in costs:
        return None
    return sum(cost.total_micros for cost in costs if cost) / MICRO_DOLLARS


def price_of(model: str) -> Price | None:
    name = re.sub(r"^(anthropic|openai|google)[:/]|\[1m\]$", "", model)
    for provider, listed in _MAKERS.items():
        listing = litellm_models().get(listed, {}).get(name)
        if price := with_own(ModelDetails(provider, name), listing.facts if listing else Facts()).price:
            return price
    return None
