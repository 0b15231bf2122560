"""Where the person writes: several lines, pasted text, earlier messages and the completion of commands."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass

from rich.text import Text
from textual import events
from textual.message import Message
from textual.widgets import TextArea

from umwelten.channels.terminal.text import harmless
from umwelten.channels.tui.passages import plain

MOST_SUGGESTIONS = 6
LONGEST_PASTE_CHARS = 20_000


class Composer(TextArea):
    @dataclass
    class Sent(Message):
        text: str

    def __init__(self) -> None:
        super().__init__(highlight_cursor_line=False)
        self.cursor_blink = False
        self.commands: Mapping[str, tuple[str, str]] = {}
        """The argument and the meaning of each."""
        self._earlier: list[str] = []
        self._back = 0
        self._unsent = ""
        self._pastes: dict[str, str] = {}

    def put(self, text: str) -> None:
        self.load_text(self._editable(text))
        self.move_cursor(self.document.end)

    def give_back(self, text: str) -> None:
        """A message that was not accepted, in front of whatever has been written since."""
        self.put(f"{text}\n{self.text}" if self.text else text)

    def set_aside(self) -> None:
        """Empty the box. Up brings the text back."""
        if self.text.strip() and self._earlier[-1:] != [self.text]:
            self._earlier.append(self.text)
        self._back = 0
        self.load_text("")

    def suggestions(self) -> Text:
        names = self._matches()
        usage = {name: f"{name} {self.commands[name][0]}".strip() for name in names[:MOST_SUGGESTIONS]}
        width = max(map(len, usage.values()), default=0) + 2
        lines = [
            Text.assemble(plain(usage[name].ljust(width), "cyan"), plain(self.commands[name][1], "dim"))
            for name in usage
        ]
        if more := len(names) - len(usage):
            lines.append(Text(f"and {more} more", "dim"))
        return Text("\n", no_wrap=True, overflow="ellipsis").join(lines)

    async def _on_key(self, event: events.Key) -> None:
        """Not bindings: those are looked up later, by when the next keys of a fast typist have been taken."""
        if event.key == "enter":
            self._send()
        elif event.key in ("ctrl+j", "shift+enter", "alt+enter", "ctrl+enter"):
            self._write("\n")
        elif event.key == "ctrl+c" and self.text and not (self.selected_text or self.screen.selections):
            self.set_aside()
        elif event.key == "ctrl+d" and not self.text:
            self.post_message(self.Sent("/exit"))
        elif event.key == "tab" and (names := self._matches()):
            self.put(f"{names[0]} " if len(names) == 1 else os.path.commonprefix(names))  # noqa: RUF071 (no paths)
        elif event.key == "up" and self.navigator.is_first_wrapped_line(self.cursor_location) and self._earlier:
            self._recall(min(self._back + 1, len(self._earlier)))
        elif event.key == "down" and self.navigator.is_last_wrapped_line(self.cursor_location) and self._back:
            self._recall(self._back - 1)
        else:
            return
        event.stop()
        event.prevent_default()

    async def _on_paste(self, event: events.Paste) -> None:
        event.stop()
        event.prevent_default()
        self._write(self._editable(event.text))

    def _editable(self, text: str) -> str:
        """Terminals paste a line's end as CR. A text that would make editing slow is stood for by a label."""
        text = harmless(re.sub(r"\r\n?", "\n", text))
        if len(text) <= LONGEST_PASTE_CHARS:
            return text
        label = f"[paste {len(self._pastes) + 1}: {len(text):,} characters]"
        self._pastes[label] = text
        return label

    def _write(self, text: str) -> None:
        self.replace(text, *self.selection, maintain_selection_offset=False)

    def _send(self) -> None:
        text = re.sub(
            r"\[paste \d+: [\d,]+ characters\]", lambda label: self._pastes.get(label[0], label[0]), self.text
        )
        self.set_aside()
        if text.strip():
            self.post_message(self.Sent(text.rstrip().lstrip("\n")))

    def _recall(self, back: int) -> None:
        if not self._back:
            self._unsent = self.text
        if back != self._back:
            self._back = back
            self.put(self._earlier[-back] if back else self._unsent)

    def _matches(self) -> list[str]:
        typed = self.text.lower()
        return sorted(name for name in self.commands if name.startswith(typed)) if typed.startswith("/") else []
