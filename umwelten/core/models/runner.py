"""ModelRunner: what every way of calling a model has in common. A request goes in, and pieces of a reply come out."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

from umwelten.core.context import Caps, tokens_in, tokens_of
from umwelten.core.draft import Draft
from umwelten.core.messages import Message, ToolCall
from umwelten.core.models.failures import ProviderError
from umwelten.core.models.prices import Facts, Price
from umwelten.core.response import TokenUsage
from umwelten.core.spec import ModelOptions, OutputSpec
from umwelten.core.tools import AnyTool
from umwelten.infra.errors import ConfigError

Chunk = Mapping[str, Any]
"""One `chat.completion.chunk`, as parsed JSON. Only the assembler looks inside."""

Piece = str | ToolCall | TokenUsage | Message | Chunk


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
    tools: Sequence[AnyTool] = ()
    options: ModelOptions = field(default_factory=ModelOptions)
    may_call_tools: bool = True
    output: OutputSpec | None = None
    """The reply is to be JSON that fits `output.json_schema`. The system prompt says so too."""
    user_id: str | None = None
    """Who is speaking."""
    _draft: Draft = field(default_factory=Draft, repr=False, compare=False)

    def estimate_tokens(self) -> int:
        described = sum(tokens_in(tool.description + json.dumps(tool.parameters)) for tool in self.tools)
        said = self._draft.tokens.over(self.messages, lambda total, more: sum(map(tokens_of, more), total))
        return math.ceil(tokens_in(self.system) + described + said)


class ModelRunner(ABC):
    """Makes one request to one model, and never a second: Umwelten does the retrying.

    Subclass it and write `stream`, which runs on Umwelten's own event loop and must not block.
    """

    details: ModelDetails
    """Its name in responses, reports and the store. By default `custom:` and the class's name."""
    price: Price | None = None
    context_window: int | None = None

    base_url: str | None = None
    """Kept on the Task, so that a process which adopts it calls the same place. It holds no secret."""
    caps = Caps()

    def __new__(cls, *_: object, **__: object) -> Self:
        runner = super().__new__(cls)
        if not hasattr(cls, "details"):
            runner.details = ModelDetails("custom", cls.__name__)
        return runner

    @abstractmethod
    def stream(self, request: ModelRequest) -> AsyncGenerator[Piece, None]:
        """Yield text, ToolCalls and a TokenUsage, or chunks in the OpenAI format. Raise ProviderError to fail."""

    async def facts(self) -> Facts:
        return Facts(self.price, self.context_window)

    def explain(self, error: ProviderError) -> str:
        """The failure as one line for a person."""
        place = f" at {self.base_url}" if self.base_url else ""
        what = f"answered HTTP {error.status}" if error.status else "gave no answer"
        return f"{self.details}{place} {what}: {error}"
