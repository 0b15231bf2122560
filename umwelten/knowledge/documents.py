"""Adding to Markdown files that people write too. Every byte of theirs stays."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from umwelten.infra.errors import ConfigError
from umwelten.infra.files import MAX_CONFIG_BYTES, decode_text

START, END = "<!-- umwelten:reflections:start -->", "<!-- umwelten:reflections:end -->"

_BULLET = re.compile(r"([-*+•]|\d{1,3}[.)])\s+(?=\S)")
_FENCE = re.compile(r" {0,3}(`{3,}|~{3,})")
_MARKS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True)
class Page:
    """A file as it is now."""

    path: Path
    data: bytes | None

    @classmethod
    def at(cls, path: Path) -> "Page":
        try:
            if path.exists() and (not path.is_file() or path.stat().st_size > MAX_CONFIG_BYTES):
                raise ConfigError(f"{path} is not a file of at most {MAX_CONFIG_BYTES // 2**20} MB")
            return cls(path, path.read_bytes() if path.exists() else None)
        except OSError as error:
            raise ConfigError(f"{path} cannot be read: {error.strerror}") from None

    @property
    def text(self) -> str:
        return decode_text(self.data or b"")

    def with_lines(self, place: int | None, added: str) -> bytes:
        """With text put in before that line, or at the end, in the file's own encoding and line ending."""
        data = self.data or b""
        wide = _MARKS.get(data[:2])
        codec, errors = (wide, "surrogatepass") if wide else ("utf-8", "surrogateescape")
        try:
            text = data.decode(codec, errors)
        except UnicodeDecodeError:
            raise ConfigError(f"{self.path} begins as UTF-16, and is not; save it as UTF-8") from None
        if not wide and re.search("[\udc80-\udcff]", text) and not re.search("[\x80-\ud7ff\ue000-\U0010ffff]", text):
            try:
                added = added.encode("cp1252").decode("ascii", "surrogateescape")
            except UnicodeEncodeError:
                raise ConfigError(
                    f"{self.path} is in Windows-1252, which cannot hold this text; save it as UTF-8"
                ) from None
        mark, text = text[: text.startswith("\ufeff")], text.removeprefix("\ufeff")
        ending = found[0] if (found := re.search(r"\r\n?|\n", text)) else "\n"
        lines = re.findall(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text)
        before, after = "".join(lines[:place]), "".join(lines[len(lines) if place is None else place :])
        before += ending if before and before[-1] not in "\r\n" else ""
        return f"{mark}{before}{added.replace(chr(10), ending)}{after}".encode(codec, errors)

    def with_section(self, section: str) -> bytes:
        """After a blank line, and outside any code block that was left open."""
        text, fence = self.text, _fences(self.text.split("\n"))[-1]
        gap = "\n" if text.strip() and not text.endswith("\n\n") else ""
        return self.with_lines(None, f"{fence}\n" * bool(fence) + gap + section)

    def marked_lines(self) -> tuple[int, int] | None:
        """Where the two markers are. One in a code block is only an example."""
        lines = self.text.split("\n")
        outside = [line.strip() if not fence else "" for line, fence in zip(lines, _fences(lines), strict=True)]
        starts, ends = ([place for place, line in enumerate(outside) if line == mark] for mark in (START, END))
        if not starts and not ends:
            return None
        if starts and (end := next((place for place in ends if place > starts[0]), None)):
            return starts[0], end
        line, lacking = (starts[0], f"{END} after it") if starts else (ends[0], f"{START} before it")
        raise ConfigError(f"{self.path} line {line + 1}: this marker has no {lacking}, on a line of its own")


def _fences(lines: Sequence[str]) -> list[str]:
    """For each line, the fence of the code block that is open after it."""
    found, fence = [], ""
    for line in lines:
        if mark := _FENCE.match(line):
            is_closing = fence and mark[1].startswith(fence) and not line[mark.end() :].strip()
            fence = "" if is_closing else fence or ("" if "`" in line[mark.end() :] else mark[1])
        found.append(fence)
    return found


def entries_of(text: str) -> list[str]:
    """The items of a text that is only a list, or else the whole text as one."""
    lines = text.strip().split("\n")
    if not all(_BULLET.match(line) or not line[:1].strip() for line in lines) or lines[0][0].isdigit():
        return [text.strip()]
    items = re.split(r"(?m)^[-*+•]\s+", text.strip())[1:]
    return [re.sub(r"(?m)^ {1,2}", "", each).strip() for each in items if each.strip()]


def new_bullets(page: Page, text: str) -> str:
    """Those of the text's entries that the page does not have yet, however they are wrapped or bulleted there."""
    known, bullets = essence(re.sub(r"(?ms)^<!--(?! umwelten).*?-->", "", page.text)), []
    for entry in entries_of(text.replace("<!-- umwelten:", "<!-- umwelten ")):
        if essence(entry) not in known:
            known += essence(entry)
            first, *rest = entry.split("\n")
            fence = _fences([first, *rest])[-1]
            first, rest = ("", [first, *rest]) if _FENCE.match(first) else (first, rest)
            lines = [f"- {first}".rstrip(), *(f"  {line}".rstrip() for line in [*rest, *filter(None, [fence])])]
            bullets.append("\n".join(lines) + "\n")
    return "".join(bullets)


def essence(text: str) -> str:
    """One line for each paragraph or item, so that a sentence is not taken for a longer one that holds it."""
    blocks, margin = [""], -1
    for line in text.split("\n"):
        position = indent = len(line) - len(line.lstrip())
        is_new = indent <= margin or not line.strip()
        margin = -1 if is_new else margin
        while bullet := _BULLET.match(line, position):
            margin, position, is_new = position, bullet.end(), True
        stands_alone = line.startswith(("#", ">", "<!--", "---", "```", "~~~"), position)
        blocks += [""] * (is_new or stands_alone)
        blocks[-1] += f" {line[position:]}"
        blocks += [""] * stands_alone
    sentences = filter(None, (" ".join(each.split()).rstrip(".") for each in blocks))
    return "\n" + "".join(f"{each[0].lower()}{each[1:]}\n" for each in sentences)
