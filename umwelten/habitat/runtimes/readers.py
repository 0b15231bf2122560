"""Reading what each coding agent prints, a line at a time."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from umwelten.core.messages import well_formed_json
from umwelten.core.models.prices import is_an_amount, is_credible
from umwelten.core.response import MICRO_DOLLARS, Cost, Spend, TokenUsage

# What a line of another shape raises. It costs only itself, since a run is never repeated.
UNREADABLE = (ValueError, TypeError, AttributeError, RecursionError)


@dataclass
class Report:
    """What a run has come to so far."""

    progress: Callable[[str], None]
    on_session: Callable[[str], None]
    answer: str = ""
    error: str | None = None
    has_begun: bool = False
    spend: Spend = field(default_factory=Spend)

    def session(self, session_id: str) -> None:
        self.has_begun = True
        self.on_session(session_id)

    def say(self, text: str) -> None:
        """Only the last thing said is the answer."""
        if self.answer and text.strip():
            self.progress(self.answer)
        self.answer = text if text.strip() else self.answer

    def call(self, name: str, arguments: object) -> None:
        if self.answer:
            self.progress(self.answer)
        self.answer = ""
        self.progress(
            f"{name} {arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)}"
        )

    def pay(self, prompt: int, completion: int, cached: int, dollars: float | None) -> None:
        usage = TokenUsage(prompt_tokens=prompt, completion_tokens=completion, cached_tokens=cached)
        # Only a total is reported, and none for a model whose price the tool does not know.
        cost = (
            Cost(completion_micros=round(dollars * MICRO_DOLLARS), usage=usage)
            if dollars and is_an_amount(dollars)
            else None
        )
        self.spend += Spend(usage=usage, cost=cost) if is_credible(usage) else Spend()


Reader = Callable[[Report, Any], None]


def event_in(line: bytes | bytearray) -> Any:
    return well_formed_json(json.loads(line))


def read_claude(report: Report, event: Any) -> None:
    match event:
        case {"session": str(session_id)}:
            report.session(session_id)
        case {"text": str(text)}:
            report.say(text)
        case {"tool": str(name), "input": arguments}:
            report.call(name, arguments)
        case {"usage": dict(usage), "dollars": dollars}:
            cached = usage.get("cache_read_input_tokens") or 0
            prompt = (usage.get("input_tokens") or 0) + (usage.get("cache_creation_input_tokens") or 0) + cached
            report.pay(prompt, usage.get("output_tokens") or 0, cached, dollars)
        case {"error": str(error)}:
            report.error = report.error or error


def read_pi(report: Report, event: Any) -> None:
    match event:
        case {"type": "session", "id": str(session_id)}:
            report.session(session_id)
        case {"type": "tool_execution_start", "toolName": str(name)}:
            report.call(name, event.get("args"))
        case {"type": "message_end", "message": {"role": "assistant", "content": list(blocks)} as message}:
            report.say("".join(each.get("text", "") for each in blocks if each.get("type") == "text"))
            has_failed = event["message"].get("stopReason") in ("error", "aborted")
            report.error = str(message.get("errorMessage") or "its model failed") if has_failed else None
            usage = event["message"].get("usage") or {}
            prompt = sum(usage.get(name) or 0 for name in ("input", "cacheRead", "cacheWrite"))
            dollars = (usage.get("cost") or {}).get("total")
            report.pay(prompt, usage.get("output") or 0, usage.get("cacheRead") or 0, dollars)


def read_codex(report: Report, event: Any) -> None:
    match event:
        case {"type": "thread.started", "thread_id": str(session_id)}:
            report.session(session_id)
        case {"type": "item.completed", "item": {"type": "agent_message", "text": str(text)}}:
            report.say(text)
        case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
            report.call("command", command)
        case {"type": "item.started", "item": {"type": "mcp_tool_call", "tool": str(name)}}:
            report.call(name, event["item"].get("arguments"))
        case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
            report.call("file_change", changes)
        case {"type": "turn.completed", "usage": dict(usage)}:
            report.error = None  # what it reported on the way, it has got over
            prompt, completion, cached = (usage.get(f"{it}_tokens") or 0 for it in ("input", "output", "cached_input"))
            report.pay(prompt, completion, cached, None)
        case {"type": "turn.failed", "error": {"message": str(error)}} | {"type": "error", "message": str(error)}:
            report.error = error


def session_file(parser: str, session_id: str, home: Path) -> Path | None:
    """Where the tool keeps that session, if it is in the usual place."""
    patterns = {
        "claude": f".claude/projects/*/{session_id}.jsonl",
        "pi": f".pi/agent/sessions/*/*_{session_id}.jsonl",
        "codex-json": f".codex/sessions/*/*/*/*-{session_id}.jsonl",
    }
    return next(home.glob(patterns[parser]), None) if session_id.replace("-", "").isalnum() else None


READERS: dict[str, Reader] = {"claude": read_claude, "pi": read_pi, "codex-json": read_codex}
