"""What a turn gives back: the answer, with its usage and cost."""

from datetime import datetime
from typing import Any, Generic, Literal, Self, TypeVar

from pydantic import computed_field, model_validator

from umwelten.core.messages import Frozen, Message

T = TypeVar("T")

MICRO_DOLLARS = 1_000_000


class TokenUsage(Frozen):
    prompt_tokens: int = 0
    completion_tokens: int = 0
    cached_tokens: int = 0
    """The part of `prompt_tokens` that was read from the provider's cache."""
    cache_write_tokens: int = 0
    """The part of `prompt_tokens` that was written to the provider's cache."""
    reasoning_tokens: int = 0
    """The part of `completion_tokens` that was spent on reasoning."""
    estimated: bool = False
    """True if the provider gave no figures for some request, so that ours stand in."""

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total(self) -> int:
        return self.prompt_tokens + self.completion_tokens

    def __add__(self, other: Self) -> "TokenUsage":
        return TokenUsage(
            prompt_tokens=self.prompt_tokens + other.prompt_tokens,
            completion_tokens=self.completion_tokens + other.completion_tokens,
            cached_tokens=self.cached_tokens + other.cached_tokens,
            cache_write_tokens=self.cache_write_tokens + other.cache_write_tokens,
            reasoning_tokens=self.reasoning_tokens + other.reasoning_tokens,
            estimated=self.estimated or other.estimated,
        )


class Cost(Frozen):
    """Money is counted in whole micro-dollars. The `_cost` properties give it in dollars."""

    prompt_micros: int = 0
    completion_micros: int = 0
    usage: TokenUsage = TokenUsage()
    """What was paid for."""

    @property
    def total_micros(self) -> int:
        return self.prompt_micros + self.completion_micros

    @computed_field  # type: ignore[prop-decorator]
    @property
    def prompt_cost(self) -> float:
        return self.prompt_micros / MICRO_DOLLARS

    @computed_field  # type: ignore[prop-decorator]
    @property
    def completion_cost(self) -> float:
        return self.completion_micros / MICRO_DOLLARS

    @computed_field  # type: ignore[prop-decorator]
    @property
    def total_cost(self) -> float:
        return self.total_micros / MICRO_DOLLARS


class Spend(Frozen):
    """What some requests used. A cost of None is unknown, and so is any sum that includes it."""

    usage: TokenUsage = TokenUsage()
    cost: Cost | None = Cost()

    @model_validator(mode="before")
    @classmethod
    def _unknown_stays_unknown(cls, given: Any) -> Any:
        """The store leaves out what is None, and usage without a cost must not be read as free."""
        return {"cost": None, **given} if isinstance(given, dict) and "usage" in given else given

    def __add__(self, other: Self) -> "Spend":
        usage, cost = self.usage + other.usage, None
        if self.cost is not None and other.cost is not None:
            cost = Cost(
                prompt_micros=self.cost.prompt_micros + other.cost.prompt_micros,
                completion_micros=self.cost.completion_micros + other.cost.completion_micros,
                usage=usage,
            )
        return Spend(usage=usage, cost=cost)


class Completion(Frozen):
    """What one request to a model gave. Stored as JSON: add fields only with defaults."""

    message: Message
    finish_reason: str
    spend: Spend
    seconds: float


class ResponseMetadata(Frozen):
    task_id: str
    session_id: str
    provider: str
    model: str
    start_time: datetime
    end_time: datetime
    token_usage: TokenUsage
    """Summed over every model call of the turn."""
    cost: Cost | None
    """None if the model's price is unknown."""
    finish_reason: str
    """`stop`, `length`, `content_filter` or `max_tool_steps`."""


class ReasoningDetail(Frozen):
    """One block of reasoning: `text` with perhaps a `signature`, or `data` that the provider has redacted."""

    type: Literal["text", "redacted"]
    text: str | None = None
    data: str | None = None
    signature: str | None = None


class ModelResponse(Frozen):
    content: str
    reasoning: str | None = None
    reasoning_details: tuple[ReasoningDetail, ...] = ()
    metadata: ResponseMetadata
    object: Any = None
    """What `content` holds, if an object was asked for."""

    def __str__(self) -> str:
        return self.content


class ObjectResponse(ModelResponse, Generic[T]):
    object: T
