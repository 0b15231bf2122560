"""Reasoning that a server leaves in the text, between `<think>` tags at the start of a reply."""

from collections.abc import Iterator
from typing import Literal

Part = Literal["text", "reasoning"]

OPENING, CLOSING = "<think>", "</think>"


class ThinkTags:
    """Splits a stream, holding back only what might be the beginning of a tag."""

    def __init__(self) -> None:
        self.were_found = False
        self._place: Literal["start", "inside", "after", "text"] = "start"
        self._held = ""

    def feed(self, text: str) -> Iterator[tuple[Part, str]]:
        text, self._held = self._held + text, ""
        if self._place == "start":
            if text.lstrip().startswith(OPENING):
                self._place, self.were_found, text = "inside", True, text.lstrip().removeprefix(OPENING)
            elif OPENING.startswith(text.lstrip()):
                self._held = text
                return
            else:
                self._place = "text"
        if self._place == "inside":
            thought, closing, text = text.partition(CLOSING)
            if closing:
                self._place = "after"
            elif (cut := thought.rfind("<")) >= 0 and CLOSING.startswith(thought[cut:]):
                thought, self._held = thought[:cut], thought[cut:]
            yield "reasoning", thought
        if self._place == "after" and (text := text.lstrip()):
            self._place = "text"
        yield "text", text

    def rest(self) -> tuple[Part, str]:
        held, self._held = self._held, ""
        return "reasoning" if self._place == "inside" else "text", held
