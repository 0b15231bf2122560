"""An Outlet: what can be done in a platform's chats, in words that fit them all."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from umwelten.core.reply import ChatAddress
from umwelten.infra.errors import ServiceError, one_line
from umwelten.infra.masking import masked

WAITING = "\N{EYES}"


class NotSent(ServiceError):
    """A library's own errors may quote a URL with the token in it, so only these leave an Outlet."""

    def __init__(self, cause: object) -> None:
        super().__init__(one_line(masked(str(cause)), 200))


class Refused(NotSent):
    """Trying again would not help."""


class Busy(NotSent):
    """It may work later: after `seconds`, if the platform has named a time."""

    def __init__(self, cause: object, seconds: float | None = None) -> None:
        super().__init__(cause)
        self.seconds = seconds


class BadToken(Busy):
    """The platform does not know the token. What is owed waits for a good one."""


@dataclass(frozen=True)
class Part:
    """As much of a text as fits in one message."""

    marked_up: str
    plain: str
    """What is sent if the platform does not take the markup."""


@dataclass(frozen=True)
class Button:
    label: str
    data: str
    """At most 64 bytes."""
    tone: Literal["yes", "no", "neutral"] = "neutral"


@dataclass(frozen=True)
class Document:
    name: str
    media_type: str
    source: Path | bytes


class Outlet(ABC):
    """It belongs to one event loop. Nothing that it sends pings anybody or unfolds a link.

    A `key` names a message, for a platform that can tell a repeat by it.
    """

    most_bytes_in: int
    most_bytes_out: int

    @abstractmethod
    async def open(self) -> None: ...

    @abstractmethod
    async def aclose(self) -> None: ...

    @abstractmethod
    def parts(self, text: str, *, is_markdown: bool = True) -> list[Part]: ...

    @abstractmethod
    async def post(
        self, to: ChatAddress, part: Part, key: str, buttons: Sequence[Button] = (), *, is_silent: bool = False
    ) -> str:
        """Gives the message's id. In a group it is shown as an answer to `to.message`, if that still exists."""

    @abstractmethod
    async def upload(self, to: ChatAddress, document: Document, key: str) -> None: ...

    @abstractmethod
    async def edit(self, to: ChatAddress, message: str, part: Part, buttons: Sequence[Button] = ()) -> None: ...

    @abstractmethod
    async def delete(self, to: ChatAddress, message: str) -> None: ...

    @abstractmethod
    async def show_typing(self, to: ChatAddress) -> None:
        """For about five seconds."""

    @abstractmethod
    async def mark(self, to: ChatAddress, *, is_waiting: bool) -> None:
        """Put the reaction WAITING on `to.message`, or take it off."""

    def has_room(self, to: ChatAddress) -> bool:
        """Whether a message that is not needed would leave enough of the rate limit for those that are."""
        return True
