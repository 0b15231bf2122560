"""What a model costs and how much it holds, and from that what a request cost."""

from dataclasses import dataclass
from typing import TypeGuard

from umwelten.core.response import MICRO_DOLLARS, Cost, TokenUsage

# No request comes near these, and the store's sums would overflow not far above them.
_MOST_TOKENS, _MOST_DOLLARS = 10**10, 10**6


@dataclass(frozen=True)
class Price:
    """Dollars a million tokens, which is micro-dollars a token. The last three default to the first two."""

    prompt: float
    completion: float
    cache_read: float | None = None
    cache_write: float | None = None
    reasoning: float | None = None

    @property
    def dearest_prompt(self) -> float:
        return max(self.prompt, self.cache_write or 0)

    @property
    def dearest_completion(self) -> float:
        return max(self.completion, self.reasoning or 0)


@dataclass(frozen=True)
class Facts:
    """What is known of a model. None is unknown."""

    price: Price | None = None
    context_window: int | None = None
    max_output_tokens: int | None = None
    tiers: tuple[tuple[int, Price], ...] = ()
    """Prices for prompts above so many tokens, largest first."""

    def price_at(self, prompt_tokens: int) -> Price | None:
        return next((price for above, price in self.tiers if prompt_tokens > above), self.price)


def is_credible(usage: TokenUsage) -> bool:
    """Some servers fill the field with zeros, or with -1 for what they do not know."""
    parts = (usage.cached_tokens, usage.cache_write_tokens, usage.reasoning_tokens)
    counts = (usage.prompt_tokens, usage.completion_tokens, *parts)
    return usage.total > 0 and all(0 <= count < _MOST_TOKENS for count in counts)


def is_an_amount(dollars: object) -> TypeGuard[float]:
    return isinstance(dollars, int | float) and 0 <= dollars < _MOST_DOLLARS


def cost_of(usage: TokenUsage, price: Price | None, reported_dollars: float | None = None) -> Cost | None:
    """The provider's own figure if it gave one, else usage times price, else unknown."""
    if price is None and reported_dollars is None:
        return None
    price = price or Price(1, 1)  # only to divide the reported total by token counts
    parts = ((usage.cached_tokens, price.cache_read), (usage.cache_write_tokens, price.cache_write))
    prompt = _priced(usage.prompt_tokens, price.prompt, *parts)
    total = prompt + _priced(usage.completion_tokens, price.completion, (usage.reasoning_tokens, price.reasoning))
    if reported_dollars is not None:
        reported = reported_dollars * MICRO_DOLLARS
        prompt, total = (reported * prompt / total if total else 0), reported
    return Cost(prompt_micros=round(prompt), completion_micros=round(total) - round(prompt), usage=usage)


def _priced(tokens: int, rate: float, *parts: tuple[int, float | None]) -> float:
    """`tokens` at `rate`, except for parts of them that have a rate of their own."""
    plain = max(tokens - sum(count for count, _ in parts), 0)
    return plain * rate + sum(count * (rate if own is None else own) for count, own in parts)
