"""Keeping under Telegram's rate limits, which it publishes but does not report in its replies."""

import asyncio
import time
from collections import deque

# So many messages in so many seconds, with a margin for the time that a request takes to arrive.
IN_A_CHAT = (3, 3.1)
IN_A_GROUP = (20, 61)
IN_ALL = (25, 1.1)


class Pace:
    def __init__(self) -> None:
        self._sent: deque[tuple[float, int]] = deque()
        self._held: dict[int, float] = {}

    async def wait(self, chat: int) -> None:
        """Until a message may be sent to that chat. It is then counted."""
        while (seconds := self._delay(chat, 1)) > 0:
            await asyncio.sleep(seconds)
        self._sent.append((time.monotonic(), chat))

    def has_room(self, chat: int) -> bool:
        return self._delay(chat, 0.7) <= 0

    def hold(self, chat: int, seconds: float) -> None:
        """Telegram has asked for a pause."""
        self._held[chat] = time.monotonic() + seconds

    def is_held(self, chat: int) -> bool:
        return self._held.get(chat, 0) > time.monotonic()

    def _delay(self, chat: int, share: float) -> float:
        now = time.monotonic()
        while self._sent and self._sent[0][0] < now - IN_A_GROUP[1]:
            self._sent.popleft()
        there = [when for when, each in self._sent if each == chat]
        counted = [(there, IN_A_CHAT), ([when for when, _ in self._sent], IN_ALL)]
        free = self._held.get(chat, now)
        for times, (most, seconds) in counted + ([(there, IN_A_GROUP)] if chat < 0 else []):
            if len(times) >= (allowed := int(most * share)):
                free = max(free, times[-allowed] + seconds)
        return free - now
