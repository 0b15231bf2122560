"""Putting other people's text, and figures, on a terminal."""

import re

from umwelten.core.response import Cost, TokenUsage

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def harmless(text: str) -> str:
    """Text without control characters, with which a file or a model could drive the terminal."""
    return _CONTROLS.sub("", text)


def spend_line(usage: TokenUsage, cost: Cost | None) -> str:
    about = "about " if usage.estimated else ""
    return f"{about}{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out · {dollars(cost)}"


def dollars(cost: Cost | None) -> str:
    if cost is None:
        return "cost unknown"
    return (
        f"${cost.total_cost:.2f}"
        if cost.total_cost >= 1 or not cost.total_micros
        else f"${cost.total_cost:.6f}".rstrip("0")
    )
