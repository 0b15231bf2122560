"""What every way of calling a model has in common: a request in, OpenAI-format chunks out."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from umwelten.core.context import Caps
from umwelten.core.messages import Message
from umwelten.core.models.failures import ProviderError
from umwelten.core.task import ModelOptions
from umwelten.core.tools import AnyTool
from umwelten.infra.errors import ConfigError

Chunk = Mapping[str, Any]
"""One `chat.completion.chunk`, as parsed JSON. Only the assembler looks inside."""


@dataclass(frozen=True)
class ModelDetails:
    provider: str
    name: str

    @classmethod
    def parse(cls, model: str) -> "ModelDetails":
        """Read `provider:name` or `provider/name`. The name may hold either sign."""
        cut = min((model.index(sign) for sign in ":/" if sign in model), default=len(model))
        provider, name = model[:cut].strip(), model[cut + 1 :].strip()
        if not provider or not name:
            raise ConfigError(f'A model is written provider:name, such as ollama:qwen3:4b, not "{model}"')
        return cls(provider.lower(), name)

    def __str__(self) -> str:
        return f"{self.provider}:{self.name}"


@dataclass(frozen=True)
class ModelRequest:
    system: str
    messages: Sequence[Message]
    tools: Sequence[AnyTool]
    options: ModelOptions
    may_call_tools: bool = True


@dataclass(frozen=True)
class Rates:
    """Dollars a token."""

    prompt: float
    completion: float
    cache_read: float
    cache_write: float


class ModelRunner(ABC):
    """Makes one request to one model, and never a second: only Temporal retries."""

    details: ModelDetails
    base_url: str | None = None
    """Kept on the Task, so that a process which adopts it calls the same place. It holds no secret."""
    caps = Caps()

    @abstractmethod
    def stream(self, request: ModelRequest) -> AsyncGenerator[Chunk, None]:
        """The reply's chunks. A failure is raised as `ProviderError`."""

    async def rates(self, prompt_tokens: int) -> Rates | None:
        """The price of a request of this size, or None if it is unknown."""
        return None

    def explain(self, error: ProviderError) -> str:
        """The failure as one line for a person."""
        place = f" at {self.base_url}" if self.base_url else ""
        what = f"answered HTTP {error.status}" if error.status else "gave no answer"
        return f"{self.details}{place} {what}: {error}"
