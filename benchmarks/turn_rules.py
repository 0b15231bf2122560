"""The standard turn: five model calls with four trivial tool calls between them, after some earlier messages."""

from collections.abc import Awaitable, Callable

TOOL_CALLS = 4
MESSAGE_BYTES = 500
MODEL = "gpt-4o-mini"
PROMPT = "Count to four with the tool."

Turn = Callable[[], Awaitable[str]]
Prepare = Callable[[list[tuple[str, str]]], Awaitable[Turn]]
"""Sets up a new conversation with these (role, text) messages, untimed, and gives the turn to be timed."""


def earlier_messages(count: int) -> list[tuple[str, str]]:
    return [(("user", "assistant")[index % 2], f"{index} ".ljust(MESSAGE_BYTES, "x")) for index in range(count)]


def expected_answer(earlier: int) -> str:
    """The model builds its answer from what it was sent, so a contestant cannot win by sending less."""
    return f"{earlier} earlier messages; results 1 2 3 4"


async def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b
