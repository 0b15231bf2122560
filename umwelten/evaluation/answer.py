"""An Answer: all that a model or a Habitat did for one Case."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from umwelten.core.context import parse_arguments
from umwelten.core.messages import Frozen, Message
from umwelten.core.response import Cost, Spend, TokenUsage
from umwelten.evaluation.cases import Case


class Work(Frozen):
    """What is kept of it. Stored as JSON: add fields only with defaults."""

    system: str
    messages: tuple[Message, ...]
    spend: Spend
    seconds: float
    finish_reason: str = "stop"
    files: dict[str, str] = {}


@dataclass(frozen=True)
class MadeCall:
    name: str
    arguments: Mapping[str, Any]
    result: str
    is_error: bool


@dataclass(frozen=True)
class Answer:
    """What a scorer is given."""

    case: Case
    model: str
    _work: Work
    is_partial: bool = False
    """The time ran out, and this is as much as had come."""
    is_cached: bool = False

    @property
    def text(self) -> str:
        """The reply to the case's last message."""
        last = self._work.messages[-1]
        return last.content if last.role == "assistant" else ""

    @property
    def expected(self) -> str | None:
        return self.case.expected

    @property
    def messages(self) -> tuple[Message, ...]:
        """The whole conversation, the case's history included."""
        return self._work.messages

    @property
    def tool_calls(self) -> list[MadeCall]:
        """Of all its turns, in order."""
        own = self.messages[len(self.case.history) :]
        results = {each.tool_call_id: each for each in own if each.role == "tool"}
        made = ((call, results.get(call.id)) for message in own for call in message.tool_calls)
        return [
            MadeCall(it.name, parse_arguments(it.arguments) or {}, got.content if got else "", not got or got.is_error)
            for it, got in made
        ]

    @property
    def files(self) -> Mapping[str, str]:
        """The text files that a Habitat made or changed in its scratch copy, by path."""
        return self._work.files

    @property
    def token_usage(self) -> TokenUsage:
        return self._work.spend.usage

    @property
    def cost(self) -> Cost | None:
        """What it cost when it was first given. None if the price is unknown."""
        return self._work.spend.cost

    @property
    def seconds(self) -> float:
        """How long its model and its tools took when it was first given, without any wait for a slot."""
        return self._work.seconds
