"""Putting other people's text, and figures, on a terminal."""

import json
import re
from datetime import timedelta
from typing import TYPE_CHECKING

from umwelten.core.response import Cost, TokenUsage

if TYPE_CHECKING:
    from umwelten.knowledge.reader import Estimate

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202d\u202e]")
_CUT_SHORT = {
    "length": "The answer was cut off at the model's output limit.",
    "content_filter": "The provider's content filter ended the answer.",
    "max_tool_steps": "The turn used all of its tool steps (maxToolSteps).",
}


def harmless(text: str) -> str:
    """Text without control characters, with which a file or a model could drive the terminal."""
    return _CONTROLS.sub("", text)


def escaped(text: str) -> str:
    """Whatever could hide or rearrange text on a terminal is written as an escape, so that nothing goes unseen."""
    return "".join(sign if sign.isprintable() or sign == "\n" else json.dumps(sign)[1:-1] for sign in text)


def spend_line(usage: TokenUsage, cost: Cost | None) -> str:
    about = "about " if usage.estimated else ""
    return f"{about}{usage.prompt_tokens:,} tokens in, {usage.completion_tokens:,} out · {dollars(cost)}"


def turn_line(usage: TokenUsage, cost: Cost | None, taken: timedelta) -> str:
    return f"{spend_line(usage, cost)} · {taken.total_seconds():.1f} s"


def shortcoming(finish_reason: str | None, answer: str) -> str | None:
    """What a person should know about an answer that is not whole."""
    return _CUT_SHORT.get(finish_reason or "", None if answer.strip() else "The model's answer was empty.")


def dollars(cost: Cost | None) -> str:
    if cost is None:
        return "cost unknown"
    return (
        f"${cost.total_cost:.2f}"
        if cost.total_cost >= 1 or not cost.total_micros
        else f"${cost.total_cost:.6f}".rstrip("0")
    )


def estimate_line(estimate: "Estimate") -> str:
    price = "its price is unknown" if estimate.dollars is None else f"about ${estimate.dollars:,.2f}"
    price = f"about ${estimate.dollars:.4f}" if estimate.dollars and estimate.dollars < 0.1 else price
    tokens = f"about {estimate.usage.prompt_tokens:,} tokens in and {estimate.usage.completion_tokens:,} out"
    return f"{counted(estimate.calls, 'call')} to {estimate.model}, {tokens}; {price}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"
