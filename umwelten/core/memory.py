"""A user's facts, in a Markdown file that is theirs to edit: a line a fact, under a heading for its type."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from umwelten.infra.errors import one_line
from umwelten.infra.files import file_name_for, lock_file, read_config_text, write_atomically

FactType = Literal["preference", "memory", "plan", "activity", "health", "professional", "miscellaneous"]
FACT_CHARS = 500

_MARKER = re.compile(r"^\s*(?:[-*+\u2022\u2013](?:\s+|$)|\d+[.)]\s+)?")
_NEW_FILE = "# Facts\n\n<!-- One fact a line. Edit, add or delete as you like. -->"


class Change(BaseModel):
    action: Literal["add", "update", "delete"]
    number: int | None
    type: FactType
    text: str


class Changes(BaseModel):
    changes: list[Change]


def memory_file(folder: Path, user_id: str | None) -> Path:
    """The file of conversations without a user has a name that no user's can have."""
    return folder / ("%anonymous.md" if user_id is None else f"{file_name_for(user_id)}.md")


def read_facts(path: Path) -> list[str]:
    return list(_facts(_lines(path)))


def apply(path: Path, shown: Sequence[str], changes: Sequence[Change]) -> list[str]:
    """Change the file as it is now, and give the facts that were written. Doing it twice changes nothing more.

    A change names a fact by its number in `shown`. If that line has been edited since, it is left alone.
    """
    with lock_file(path.with_name(".lock")):
        before = _lines(path)
        lines, written = list(before) or _NEW_FILE.split("\n"), []
        # A fact that one change states is not another's to remove, as when two are merged into the second.
        stated = {_key(change.text) for change in changes if change.action != "delete"}
        for change in changes:
            facts, text = _facts(lines), one_line(change.text, FACT_CHARS).replace("<!--", "")
            is_new = bool(_key(text)) and _key(text) not in map(_key, facts)
            named = shown[change.number - 1] if change.number and 0 < change.number <= len(shown) else None
            place = facts.get(named) if named and change.action != "add" and _key(named) not in stated else None
            if change.action != "delete" and is_new:
                written.append(text)
                if place is None:
                    _insert(lines, change.type, text)
                else:
                    lines[place] = f"- {text}"
            elif place is not None and (change.action == "delete" or _key(text)):
                del lines[place]  # it is untrue, or was merged into a fact that is there
        if _facts(lines).keys() != _facts(before).keys():
            write_atomically(path.resolve(), "\n".join(lines) + "\n")
    return written


def _lines(path: Path) -> list[str]:
    text = read_config_text(path).rstrip() if path.exists() else ""
    return text.split("\n") if text else []


def _facts(lines: Sequence[str]) -> dict[str, int]:
    """Every line that is no heading or comment, with its index."""
    found: dict[str, int] = {}
    in_comment = False
    for index, line in enumerate(lines):
        in_comment |= line.lstrip().startswith("<!--")
        text = " ".join(_MARKER.sub("", line, count=1).split())
        if _key(text) and not in_comment and not line.lstrip().startswith("#"):
            found.setdefault(text, index)
        in_comment &= "-->" not in line
    return found


def _key(fact: str) -> str:
    return " ".join(re.findall(r"[\w+#]+", fact.casefold()))


def _insert(lines: list[str], kind: str, text: str) -> None:
    headings = [index for index, line in enumerate(lines) if line.startswith("#")]
    start = next((index for index in headings if _key(lines[index].lstrip("#")) == kind), None)
    if start is None:
        lines += ["", f"## {kind.capitalize()}", "", f"- {text}"]
        return
    end = next((index for index in headings if index > start), len(lines))
    last = max(index for index in range(start, end) if lines[index].strip())
    lines.insert(last + 1, f"- {text}")
