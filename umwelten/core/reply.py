"""What the store keeps of a Task's reply to a chat. Stored as JSON: add fields only with defaults."""

from umwelten.core.messages import Frozen
from umwelten.core.task import Approval


class ChatAddress(Frozen):
    channel: str
    """Such as `telegram:42`, `telegram:-1007:3` for a topic, or `discord:42`."""
    message: str | None = None
    """The platform's id of the message there that is being answered."""
    is_private: bool = False
    is_attended: bool = True
    """Whether somebody there is waiting, and is shown the work."""

    @property
    def platform(self) -> str:
        return self.channel.partition(":")[0]


class Card(Frozen):
    """A message whose buttons decide an approval."""

    approval: Approval
    message: str


class Told(Frozen):
    """What a chat has been sent so far."""

    posts: tuple[str, ...] = ()
    """The keys of those that stay."""
    cards: tuple[Card, ...] = ()
    """Those that still have their buttons."""
    cards_count: int = 0
    progress: str | None = None
    """The message that shows the work, and is deleted after it."""
    progress_count: int = 0
    is_marked: bool = False
    """Whether the person's message bears the sign that it waits for its turn."""
