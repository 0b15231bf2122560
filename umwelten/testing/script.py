"""What a scripted model is asked, and what it can be told to reply."""

import json
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from umwelten.core.models.runner import Chunk


@dataclass(frozen=True)
class Request:
    """One request, in the OpenAI chat format in which it went over the wire."""

    body: Mapping[str, Any]

    @property
    def messages(self) -> list[dict[str, Any]]:
        return list(self.body["messages"])

    @property
    def system(self) -> str:
        return "".join(each["content"] for each in self.messages if each["role"] == "system")

    @property
    def tools(self) -> list[str]:
        """The names of the tools on offer."""
        return [each["function"]["name"] for each in self.body.get("tools", ())]

    @property
    def prompt(self) -> str:
        """The text of the user's latest message."""
        content = next(each["content"] for each in reversed(self.messages) if each["role"] == "user")
        return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)

    @property
    def results(self) -> list[str]:
        """The tool results since the user's latest message."""
        since = max(index for index, each in enumerate(self.messages) if each["role"] == "user")
        return [each["content"] for each in self.messages[since:] if each["role"] == "tool"]


@dataclass(frozen=True)
class Call:
    """A tool call. Give `arguments` as a string to send something that is not valid JSON."""

    name: str
    arguments: Mapping[str, Any] | str = field(default_factory=dict)


@dataclass(frozen=True)
class Reply:
    text: str = ""
    calls: Sequence[Call] = ()
    reasoning: str = ""
    usage: tuple[int, int] | None = (10, 5)
    """Prompt and completion tokens to report, or None to report nothing."""
    seconds_per_chunk: float = 0
    status: int = 200
    """Another status fails the request, with `text` as the provider's message."""
    retry_after: float | None = None
    drop: bool = False
    """Break the stream off after its text, before it has finished."""
    chunks: Sequence[Chunk] | None = None
    """Send exactly these chunks instead."""

    def as_chunks(self) -> Iterator[Chunk]:
        if self.chunks is not None:
            yield from self.chunks
            return
        for name, text in (("reasoning_content", self.reasoning), ("content", self.text)):
            for word in re.findall(r"\s*\S+|\s+", text):
                yield _chunk({name: word})
        if self.drop:
            return
        for index, call in enumerate(self.calls):
            arguments = call.arguments if isinstance(call.arguments, str) else json.dumps(call.arguments)
            function = {"name": call.name, "arguments": arguments}
            sent = {
                "index": index,
                "id": f"call_{secrets.token_hex(6)}",
                "type": "function",
                "function": function,
            }
            yield _chunk({"tool_calls": [sent]})
        yield _chunk({}, "tool_calls" if self.calls else "stop")
        if self.usage:
            prompt, completion = self.usage
            usage = {
                "prompt_tokens": prompt,
                "completion_tokens": completion,
                "total_tokens": prompt + completion,
            }
            yield {"choices": [], "usage": usage}

    @property
    def error_headers(self) -> dict[str, str]:
        return {} if self.retry_after is None else {"retry-after": f"{self.retry_after:g}"}


def _chunk(delta: Mapping[str, Any], finish_reason: str | None = None) -> Chunk:
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}
