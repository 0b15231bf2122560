"""What is kept of a session's last request. The next is the same with more at its end, and only that costs time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from umwelten.core.messages import Message

T = TypeVar("T")


@dataclass
class Prepared:
    """The messages at `positions` of a history, as they are sent on these terms."""

    terms: object = None
    positions: Sequence[int] = ()
    messages: list[Message] = field(default_factory=list)
    used_ids: set[str] = field(default_factory=set)
    is_shortened: bool = False

    def copy(self) -> "Prepared":
        return Prepared(self.terms, self.positions, list(self.messages), set(self.used_ids), self.is_shortened)


class Total(Generic[T]):
    """Something added up over messages, which goes on from the last ones if these begin with them."""

    def __init__(self, nothing: T) -> None:
        self._nothing = nothing
        self._last: tuple[list[Message], T] = [], nothing

    def over(self, messages: Sequence[Message], add: Callable[[T, Sequence[Message]], T]) -> T:
        (counted, total), now = self._last, list(messages)
        if now[: len(counted)] != counted:  # quick, since nearly all are the very same objects
            counted, total = [], self._nothing
        if rest := now[len(counted) :]:
            total = add(total, rest)
        self._last = now, total
        return total


@dataclass
class Draft:
    settled: Prepared = field(default_factory=Prepared)
    """Up to the model's last reply. No later message can change what those before that become."""
    tokens: Total[float] = field(default_factory=lambda: Total(0.0))
    encoded: Total[tuple[bytes, ...]] = field(default_factory=lambda: Total(()))
