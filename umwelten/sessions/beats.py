"""Beats: a user's message, and all that follows until the next."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from umwelten.sessions.records import SourceMessage

_PLEASANTRY = re.compile(r"(ok(ay)?|thanks?( you)?|thx|great|cool|nice|hi|hello|hey|bye|exit|quit)?[\s.!]*", re.I)
_SHORT_REPLY_CHARS = 200


@dataclass(frozen=True)
class Beat:
    index: int
    messages: list[SourceMessage]
    """The first is the user's."""

    @property
    def prompt(self) -> str:
        return self.messages[0].text

    @property
    def answer(self) -> str:
        return next((each.text for each in reversed(self.messages) if each.role == "assistant" and each.text), "")

    @property
    def tools(self) -> list[str]:
        return [call.name for each in self.messages for call in each.calls]

    @property
    def is_noise(self) -> bool:
        """A pleasantry or a bare command, of which nothing came."""
        is_empty = bool(_PLEASANTRY.fullmatch(self.prompt) or re.fullmatch(r"/[\w:-]+", self.prompt))
        return is_empty and not self.tools and len(self.answer) < _SHORT_REPLY_CHARS


def beats_of(messages: Iterable[SourceMessage]) -> list[Beat]:
    beats: list[Beat] = []
    for message in messages:
        if message.role == "user":
            beats.append(Beat(len(beats), [message]))
        elif beats:
            beats[-1].messages.append(message)
    return beats
