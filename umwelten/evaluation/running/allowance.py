"""What a run has spent, and what its budget leaves for the next request."""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterable

from umwelten.core.budget import Budget
from umwelten.core.models.prices import Price
from umwelten.core.response import MICRO_DOLLARS, Spend
from umwelten.core.store.budgets import tokens_for


class Stopped(Exception):
    """The run makes no further call. The message says why."""


class Allowance:
    """Like a Task's budget, it sets aside the most that each request in flight can come to. For one event loop."""

    def __init__(self, budget: Budget | None, earlier: Iterable[Spend]) -> None:
        self.budget = budget or Budget()
        self.spend, self.calls, self._micros = Spend(), 0, 0
        self._held_tokens = self._held_micros = 0.0
        self._in_flight = 0
        self._released = asyncio.Event()
        for spend in earlier:
            self.add(spend)

    def add(self, spend: Spend) -> None:
        self.spend, self.calls = self.spend + spend, self.calls + 1
        self._micros += spend.cost.total_micros if spend.cost else 0

    @property
    def reason(self) -> str:
        dollars, tokens, steps = self.budget.dollars, self.budget.tokens, self.budget.steps
        limits = [f"${dollars:g}" if dollars is not None else "", f"{tokens:,} tokens" if tokens is not None else ""]
        limits.append(f"{steps:,} calls" if steps is not None else "")
        return f"its budget of {' and '.join(filter(None, limits))} is reached"

    @contextlib.asynccontextmanager
    async def room(self, prompt_tokens: int, most_output: float, price: Price | None) -> AsyncIterator[float]:
        """How many tokens the reply may have. It is less than was asked for only if waiting would bring no more."""
        price = price or Price(0, 0)
        while (tokens := self._tokens_left(prompt_tokens, price)) < most_output and self._in_flight:
            self._released.clear()
            await self._released.wait()
        if (tokens := min(tokens, most_output)) < 1:
            raise Stopped(self.reason)
        micros = prompt_tokens * price.dearest_prompt + tokens * price.dearest_completion
        self._hold(1, prompt_tokens + tokens, micros)
        try:
            yield tokens
        finally:
            self._hold(-1, prompt_tokens + tokens, micros)
            self._released.set()

    def _hold(self, sign: int, tokens: float, micros: float) -> None:
        self._in_flight += sign
        self._held_tokens += sign * tokens
        self._held_micros += sign * micros

    def _tokens_left(self, prompt_tokens: int, price: Price) -> float:
        budget, rooms = self.budget, [math.inf]
        if budget.steps is not None and self.calls + self._in_flight >= budget.steps:
            rooms.append(0)
        if budget.tokens is not None:
            rooms.append(budget.tokens - self.spend.usage.total - self._held_tokens - prompt_tokens)
        if budget.dollars is not None:
            spare = budget.dollars * MICRO_DOLLARS - self._micros - self._held_micros
            rooms.append(tokens_for(spare - prompt_tokens * price.dearest_prompt, price.dearest_completion))
        return min(rooms)
