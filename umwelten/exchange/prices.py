"""Prices, and what a request comes to at them."""

import math
from dataclasses import dataclass

MILLION = 1_000_000
MOST_MICROS = 10**15
"""A billion dollars, of which the books can add up thousands."""


@dataclass(frozen=True)
class Prices:
    """Micro-dollars for a million tokens."""

    wholesale_prompt: int = 0
    wholesale_completion: int = 0
    retail_prompt: int = 100_000
    retail_completion: int = 400_000

    def charge(self, prompt_tokens: int, completion_tokens: int) -> int:
        return max(1, _rounded(self.retail_prompt, prompt_tokens) + _rounded(self.retail_completion, completion_tokens))

    def cost(self, prompt_tokens: int, completion_tokens: int) -> int:
        return _rounded(self.wholesale_prompt, prompt_tokens) + _rounded(self.wholesale_completion, completion_tokens)

    def tokens_within(self, micros: int, prompt_tokens: int) -> float:
        """The most completion tokens that leave the Charge within an amount which covers the prompt."""
        left = micros - _rounded(self.retail_prompt, prompt_tokens)
        return (left * MILLION + MILLION // 2 - 1) // self.retail_completion if self.retail_completion else math.inf


def dollars(micros: int) -> str:
    """Exactly, with at least two decimals."""
    whole, fraction = divmod(abs(micros), MILLION)
    return f"{'-' * (micros < 0)}${whole:,}.{f'{fraction:06}'.rstrip('0'):0<2}"


def _rounded(rate: int, tokens: int) -> int:
    return (rate * tokens + MILLION // 2) // MILLION
