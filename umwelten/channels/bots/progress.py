"""What a chat is shown of a Task while it works: its latest tool calls, and its text so far."""

from dataclasses import dataclass

from umwelten.core.context import parse_arguments
from umwelten.core.events import Event, ProgressEvent, RetryEvent, TextEvent, ToolCallEvent, ToolResultEvent
from umwelten.habitat.registry import RUNTIME_TOOL
from umwelten.infra.errors import one_line

SHOWN_CALLS = 4
SHOWN_CHARS = 1200
_RUNNING, _DONE, _FAILED = "\N{HOURGLASS WITH FLOWING SAND}", "\N{CHECK MARK}", "\N{BALLOT X}"


@dataclass
class _Call:
    name: str
    detail: str = ""
    sign: str = _RUNNING


class Progress:
    def __init__(self) -> None:
        self._calls: dict[int, _Call] = {}
        self._text, self._step = "", 0

    def note(self, event: Event) -> None:
        match event:
            case TextEvent():
                self._text, self._step = (self._text if event.step == self._step else "") + event.text, event.step
            case RetryEvent():
                self._text = ""
            case ToolCallEvent():
                texts = (each for each in (parse_arguments(event.arguments) or {}).values() if isinstance(each, str))
                self._calls[event.step] = _Call(event.name, next(texts, ""))
            case ProgressEvent():
                self._calls.setdefault(event.step, _Call(RUNTIME_TOOL)).detail = event.text
            case ToolResultEvent() if event.step in self._calls:
                self._calls[event.step].sign = _FAILED if event.is_error else _DONE

    def markdown(self) -> str:
        """Empty while there is nothing to show."""
        calls = list(self._calls.values())
        lines = [f"{len(calls) - SHOWN_CALLS} earlier calls"] if len(calls) > SHOWN_CALLS + 1 else []
        for call in calls[-SHOWN_CALLS:] if lines else calls:
            words = call.detail if call.name == RUNTIME_TOOL else f"{call.name} {call.detail}"
            shown = one_line(words, 80).replace("`", "'")
            lines.append(f"{call.sign} `{shown}`")
        return "\n\n".join(filter(None, ["\n".join(lines), self._tail()]))

    def _tail(self) -> str:
        earlier, shown = self._text[:-SHOWN_CHARS], self._text[-SHOWN_CHARS:]
        if not earlier:
            return shown.strip()
        return ("…\n```\n" if earlier.count("```") % 2 else "…") + shown.rstrip()
